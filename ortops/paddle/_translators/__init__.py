"""A function for each Paddle op. Importing a module registers its functions."""

from ortops.paddle._translators import (
    activations,
    elementwise,
    products,
    recurrent,
    sequences,
    shapes,
)

__all__ = ["activations", "elementwise", "products", "recurrent", "sequences", "shapes"]
