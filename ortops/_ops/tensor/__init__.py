"""Ops on plain tensors."""
