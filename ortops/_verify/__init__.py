"""Looks for what a bad export leaves behind."""
