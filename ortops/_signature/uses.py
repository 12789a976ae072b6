"""What a graph does with an input: the ports that it reaches, and the tables that it looks up."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from ortops._graph.walk import RECURRENCES, SEQUENCE_LENS, stored_behind
from ortops._ops import OPS
from ortops._ops.spec import DOMAIN
from ortops._signature.inputs import Role

KEEP_NUMBERS = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_ROLES_OF_PORTS = {"lengths": Role.LENGTHS, "offsets": Role.OFFSETS, "mask": Role.MASK}
_TABLES_OF_FUSED_IDS = {0: 2, 1: 4, 8: 3}  # Among the inputs of EmbedLayerNormalization.
_RESERVED_POSITIONS = 2  # RoBERTa's table starts with two rows that no step has.


def uses_of(value: ir.Value) -> Iterator[tuple[ir.Node, int]]:
    """The nodes that read its numbers, in any order, shape or type, and at which input."""
    for node, index in value.uses():
        if node.op_type in (*KEEP_NUMBERS, "Gather", "TopK") and index == 0:
            yield from uses_of(node.outputs[0])
        elif node.op_type not in ("Shape", "Size"):
            yield node, index


def role_of_port(node: ir.Node, index: int) -> Role | None:
    if node.op_type in RECURRENCES:
        return Role.LENGTHS if index == SEQUENCE_LENS else None
    if node.domain != DOMAIN or node.op_type not in OPS:
        return None
    port = OPS[node.op_type].inputs[index]
    return Role.WEIGHT if port.is_weight else _ROLES_OF_PORTS.get(port.name)


def tables_of(ids: ir.Value) -> list[ir.TensorProtocol]:
    """The stored tables whose rows these pick."""
    tables = []
    for node, index in uses_of(ids):
        if node.op_type in ("Gather", "GatherBlockQuantized") and index == 1:
            if node.attributes.get_int("axis", 0) == 0:
                tables.append(node.inputs[0])
        elif node.op_type == "EmbedLayerNormalization" and index in _TABLES_OF_FUSED_IDS:
            tables.append(node.inputs[_TABLES_OF_FUSED_IDS[index]])
    stored = map(stored_behind, tables)
    return [table for table in stored if table is not None and len(table.shape) > 0]


def first_position(positions: ir.Value) -> int | None:
    """RoBERTa's family counts from just after a row for the padding, which training leaves blank.

    None for a table of such a size that has no blank row.
    """
    for table in tables_of(positions):
        if isinstance(table, ir.ExternalTensor) and not table.base_dir:
            return None  # Its file is not known.
        rows = table.numpy().reshape(table.shape.numpy()[0], -1)
        blank = np.flatnonzero((rows == rows[:, :1]).all(1))
        if len(blank) == 1 and blank[0] < _RESERVED_POSITIONS:
            return int(blank[0]) + 1
        if (len(rows) - _RESERVED_POSITIONS).bit_count() == 1:
            return None
    return 0
