"""What lies between two integer matrix products, each in one pass over the rows."""
