"""What an op is, and below that a folder for each family of ops.

In a family, each module without an underscore is one op: its doc, its declaration `OP` with the
shape rule, the NumPy reference and the portable body, and its builder.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Iterator

import onnx_ir as ir

from ortops._ops.spec import DOMAIN, Op

_FAMILIES = ("crf", "int8", "packed", "ragged", "tensor")


def _declared() -> Iterator[Op]:
    for family in _FAMILIES:
        package = importlib.import_module(f"{__name__}.{family}")
        for module in pkgutil.iter_modules(package.__path__):
            if not module.name.startswith("_"):
                yield importlib.import_module(f"{package.__name__}.{module.name}").OP


OPS: dict[str, Op] = {op.name: op for op in _declared()}


def newest_version() -> int:
    """Of the domain. Each version holds all the ops of the ones before it, unchanged."""
    return max(op.since_version for op in OPS.values())


def our_nodes(*graphs: ir.Graph) -> list[ir.Node]:
    return [node for graph in graphs for node in graph.all_nodes() if node.domain == DOMAIN]


def version_for(nodes: Iterable[ir.Node]) -> int:
    """The oldest version that has their ops.

    Importing it lets a library that is deployed run them.
    """
    return max(
        (OPS[node.op_type].since_version for node in nodes if node.op_type in OPS), default=1
    )
