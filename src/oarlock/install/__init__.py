"""What installing the operator takes: its manifests, permissions and flags."""
