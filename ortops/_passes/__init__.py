"""Passes over whole models."""
