"""Kubeflow Trainer: a TrainJob and its runtime make replicated jobs."""
