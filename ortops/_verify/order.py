"""Refutes an order of the axes that was only assumed."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from ortops._runtime.hosting import open_session, quiet_options
from ortops._signature.inputs import BATCH
from ortops._signature.reading import signature_of
from ortops._verify.batch import made_up
from ortops._verify.compare import difference, precision_of

_SIZE = 5  # Of both axes, so that the model runs whichever is which.


def mixes_rows(model: ir.Model, score: ir.Value) -> bool:
    """Whether reordering the rows does more to their scores [B] than to reorder them.

    A model that takes no made-up batch shows nothing.
    """
    order = [2, 4, 0, 0, 1]
    try:
        batch = made_up(signature_of(model), np.ones((_SIZE, _SIZE), bool))
        session = open_session(model, quiet_options(), None)
        (before,) = session.run([score.name], batch.feed())
        (after,) = session.run([score.name], batch.take(BATCH, order).feed())
    except Exception:  # ONNX Runtime's errors have no narrower base class.
        return False
    return difference(after, before[order], precision_of(model)) is not None
