"""Random faults against the real operator and a real API server. It imports nothing of Oarlock."""
