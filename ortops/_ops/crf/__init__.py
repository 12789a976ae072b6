"""Decoding a linear-chain CRF, and reading entities off its paths."""
