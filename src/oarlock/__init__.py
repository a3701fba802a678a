"""Run distributed training jobs on a laptop or on Kubernetes."""
