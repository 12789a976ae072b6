"""Other libraries' CRF layers: their layouts and their weight files."""
