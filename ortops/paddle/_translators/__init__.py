"""A function for each Paddle op. Importing a module registers its functions."""

from ortops.paddle._translators import (  # noqa: F401
    activations,
    constants,
    convolution,
    elementwise,
    indexing,
    logic,
    padded_recurrent,
    products,
    recurrent,
    reductions,
    sequences,
    shapes,
)
