"""Made-up batches, the one way to compare two results, and the laws that a model must keep."""
