"""Manifest in, status out: the Kubeflow and Volcano APIs, with no I/O and no clock."""
