"""Labels: their files, their schemes, and the constraints that follow from those."""
