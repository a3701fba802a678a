"""JobSet, and the replicated jobs that a TrainJob shares with it."""
