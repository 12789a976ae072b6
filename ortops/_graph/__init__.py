"""Writing nodes, and walking, reading and saving models. Nothing here knows our ops."""
