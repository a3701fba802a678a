"""Oarlock, another operator and the floor under both, measured side by side."""
