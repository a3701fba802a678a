"""What Oarlock adds to a pod, and what it reads from one. The same for every kind, and pure."""
