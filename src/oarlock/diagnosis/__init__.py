"""Turns a log or an agent's report into data, once, when it arrives."""
