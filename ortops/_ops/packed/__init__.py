"""Attention and recurrence on packed rows, with no work on padding."""
