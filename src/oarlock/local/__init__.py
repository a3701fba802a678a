"""A small kubelet: runs a job's pods as processes on this machine."""
