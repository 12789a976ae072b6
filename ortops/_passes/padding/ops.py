"""What the pass knows of ops by their kind, and how it reads a node."""

from __future__ import annotations

import onnx_ir as ir

from ortops._graph.walk import nested
from ortops._passes.experts import DRAFT_DOMAIN

CONTRIB = "com.microsoft"
_KNOWN = ("", CONTRIB, DRAFT_DOMAIN)

ELEMENTWISE = frozenset(
    """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh BiasGelu BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp FastGelu Floor Gelu Greater
    GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max
    Mean Min Mish Mod Mul Neg Not Or Pow PRelu QuickGelu Reciprocal Relu Round Selu Shrink Sigmoid
    Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor
    """.split()
)
RESHAPES = frozenset({"Reshape", "Squeeze", "Unsqueeze", "Flatten"})
# Each from its axis to the last.
NORMS = frozenset(
    """
    LayerNormalization RMSNormalization SimplifiedLayerNormalization SkipLayerNormalization
    SkipSimplifiedLayerNormalization
    """.split()
)
REDUCTIONS = frozenset(
    f"Reduce{kind}" for kind in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()
)
FUSED_EMBEDDINGS = ("EmbedLayerNormalization", "QEmbedLayerNormalization")
FUSED_PRODUCTS = ("DynamicQuantizeMatMul", "FusedMatMul", "MatMulIntegerToFloat", "MatMulNBits")
# Ops that work along the attribute `axis`, with its default.
DEFAULT_AXIS = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "TopK"), -1),
    **dict.fromkeys(("ArgMax", "ArgMin", "Concat", "Split", "Gather", "GatherElements"), 0),
}


def op_of(node: ir.Node | None) -> str:
    """Its type, unless it is of a stranger's domain, where a name promises nothing."""
    return node.op_type if node is not None and node.domain in _KNOWN else ""


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    node = None if value is None else value.producer()
    return node if op_of(node) in op_types else None


def given(node: ir.Node) -> list[ir.Value]:
    """The inputs that are not left out."""
    return [value for value in node.inputs if value is not None]


def input_of(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def reads(node: ir.Node) -> list[ir.Value]:
    """Its inputs, and those of the nodes in its subgraphs."""
    return [value for inner in nested(node) for value in given(inner)]


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def transposes_data(node: ir.Node) -> bool:
    """Of a matrix product."""
    return any(node.attributes.get_int(name) for name in ("transA", "transBatchA", "transBatchB"))
