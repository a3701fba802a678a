"""The one pass that drives a job."""
