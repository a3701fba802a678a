"""Turns a log or the ranks' stacks into data."""
