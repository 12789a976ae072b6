"""When the meaning of an op changed, from one release of Paddle to the next."""

from __future__ import annotations

from typing import NamedTuple

from ortops.paddle._program import Release


class Change(NamedTuple):
    """A release between the two may have either meaning."""

    old_before: Release
    new_from: Release


# The previews of 2.0 carry the number 2.0.0, and the first of them still works as 1.8 does.
PADDLE_2 = Change((2, 0, 0), (2, 0, 1))
PADDLE_3 = Change((3, 0, 0), (3, 0, 0))
SOFTMAX_SHIFTS_ALONG_ITS_AXIS = Change((1, 6, 0), (1, 6, 0))
FLOAT_REMAINDER_TAKES_DIVISORS_SIGN = Change((1, 6, 2), (1, 6, 2))
ORDERINGS_KEEP_THEIR_OPERANDS = Change((2, 1, 0), (2, 1, 1))
BACKWARD_STRIDES_COUNT_FROM_START = Change((2, 1, 2), (2, 2, 0))
SUMS_ARE_INT64 = Change((2, 3, 0), (2, 4, 0))
INFINITY_EQUALS_ITSELF = Change((2, 3, 0), (2, 4, 0))
BATCH_FILL_READS_INFINITY = Change((2, 3, 0), (2, 4, 0))
POWER_KEEPS_ITS_OPERANDS = Change((2, 4, 0), (2, 5, 0))
FLOORDIV_ROUNDS_DOWN = Change((2, 5, 0), (2, 6, 0))
ACTIVATIONS_IGNORE_ATTRIBUTES = Change((2, 5, 0), (2, 6, 0))
