"""Labels, tagging schemes, and the transitions that follow from them."""
