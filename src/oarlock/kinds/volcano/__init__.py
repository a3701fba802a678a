"""The batch.volcano.sh/v1alpha1 Job."""
