"""One table of good and bad cases for each op. Every back end runs them all."""

import importlib

from ortops._ops import OPS

TABLES = {
    name: importlib.import_module(f"cases.{op.reference.__module__.rpartition('.')[2]}").CASES
    for name, op in OPS.items()
}
