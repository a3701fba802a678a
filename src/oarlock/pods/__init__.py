"""What a job needs on a cluster and not on a laptop."""
