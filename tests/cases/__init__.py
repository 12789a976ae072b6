"""One table of good and bad cases for each op. Every back end runs them all.

The table of the op in ortops/_ops/crf/decoding.py is `CASES` in tests/cases/crf/decoding.py.
"""

import importlib

from ortops._ops import OPS


def _table(op):
    module = op.reference.__module__.replace("ortops._ops", __name__)
    return importlib.import_module(module).CASES


TABLES = {name: _table(op) for name, op in OPS.items()}
