"""The operator's side of the agents: their endpoint, their credentials and their files."""
