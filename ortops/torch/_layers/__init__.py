"""Finds a model's CRF layer, and learns by probing what its own decoder does."""
