"""`oarlock dashboard`: a read-only page, on loopback, of cluster jobs and local runs."""
