"""What a model's inputs mean, and every key of its metadata."""
