"""Padding, unpadding and slicing ragged sequences."""
