"""Model in, model out. No pass opens a session."""
