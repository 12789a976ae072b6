"""Adds a CRF decoder to a model that stops at emissions."""
