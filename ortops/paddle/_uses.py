"""What becomes of each tensor, which decides whether its tiniest numbers must be Paddle's."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from ortops.paddle._program import Operation

_PRODUCTS = {"matmul", "matmul_v2", "bmm", "einsum"}
_BEFORE_A_PRODUCT = {"dropout", "assign", "reshape2", "transpose2", "elementwise_mul", "cast"}
# After these, a tiny difference is lost in rounding.
_NORMALISERS = {"layer_norm", "softmax", "log_softmax", "rnn", "crf_decoding", "viterbi_decode"}
_MAGNIFIERS = {
    *"log rsqrt pow elementwise_pow elementwise_floordiv elementwise_mod".split(),
    *"less_than less_equal greater_than greater_equal".split(),
    *"logical_and logical_or logical_xor logical_not reduce_any reduce_all".split(),
}
_BOOL = 0


class Use(enum.IntEnum):
    WEIGHTS = 0  # It only weighs other tensors in a product, as in attention.
    PLAIN = 1
    MAGNIFIED = 2  # A later op can tell its tiny numbers from 0.


def uses(operations: Sequence[Operation]) -> dict[str, Use]:
    """A tensor that is left out has no reader but products."""
    magnified: set[str] = set()
    used_otherwise: set[str] = set()
    for operation in reversed(operations):
        if operation.type == "shape":
            continue
        magnified.update(_magnified_inputs(operation, magnified))
        is_on_the_way = operation.type in _BEFORE_A_PRODUCT
        leads_to_product = is_on_the_way and used_otherwise.isdisjoint(operation.writes)
        if operation.type not in _PRODUCTS and not leads_to_product:
            used_otherwise.update(operation.reads)
    return dict.fromkeys(used_otherwise, Use.PLAIN) | dict.fromkeys(magnified, Use.MAGNIFIED)


def _magnified_inputs(operation: Operation, magnified: set[str]) -> list[str]:
    if operation.type in _NORMALISERS:
        return []
    makes_flags = operation.attributes.get("out_dtype") == _BOOL
    if operation.type in _MAGNIFIERS or makes_flags or magnified.intersection(operation.writes):
        return operation.reads
    return operation.inputs.get("Y", []) if operation.type == "elementwise_div" else []
