"""Converts saved Paddle inference models, without Paddle.

docs/paddle.md lists what is supported.
"""

from ortops.paddle._convert import convert
from ortops.paddle._recurrent_weights import gru_weights
from ortops.paddle._weights import read_weight

__all__ = ["convert", "gru_weights", "read_weight"]
