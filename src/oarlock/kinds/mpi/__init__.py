"""MPI Operator's MPIJob, kubeflow.org/v2beta1. That of v1 is one of the Kubeflow kinds."""
