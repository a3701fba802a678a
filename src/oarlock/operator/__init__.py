"""The runtime that observes and acts on Kubernetes."""
