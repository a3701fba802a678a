"""The kubeflow.org/v1 kinds."""
