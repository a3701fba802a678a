"""Jobs on this machine, and the run folders that they leave."""
