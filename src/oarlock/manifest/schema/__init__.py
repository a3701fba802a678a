"""Checks of a manifest's shape, and the CRD schemas that come from the same models."""
