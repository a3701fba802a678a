"""What can be read of a job, wherever it runs."""
