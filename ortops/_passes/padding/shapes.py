"""Follows every tensor's shape through the graph, in terms of B and T.

A size that cannot be derived gets an unknown of its own, which equals no other. What a file
declares for its inner tensors counts only where nothing can be inferred, as for a stranger's op.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from ortops._graph.idioms import guard_flags
from ortops._graph.node_types import INFERENCE_ERRORS
from ortops._graph.shapes import Dim, shape_of
from ortops._passes.experts import EXPERTS
from ortops._passes.padding import ops
from ortops._passes.padding.contents import MOST_ELEMENTS, evaluate, settled
from ortops._passes.padding.ops import given, input_of, op_of
from ortops._passes.padding.sizes import Product, Size, Sizes, parts, product, quotient

_TO_THE_END = 2**31 - 1
_Found = Sequence[Size | None] | None


def constant_of(value: ir.Value | None) -> ir.TensorProtocol | None:
    """An initializer that is also an input is only a default."""
    if value is None or value.is_graph_input():
        return None
    return ir.convenience.get_const_tensor(value)


class Shapes:
    def __init__(self, opsets: dict[str, int]) -> None:
        self._opsets = opsets
        self._shapes: dict[ir.Value, Sizes] = {}
        self._contents: dict[ir.Value, np.ndarray] = {}
        self.named: dict[Dim, Size] = {}  # By the names that the inputs give their sizes.
        self.origins: dict[str, ir.Value] = {}  # Where each unknown first appears.

    def __call__(self, value: ir.Value | None) -> Sizes | None:
        """None if even the rank is unknown."""
        if value in self._shapes:
            return self._shapes[value]
        tensor = constant_of(value)
        return None if tensor is None else tuple(tensor.shape.numpy())

    def content(self, value: ir.Value | None) -> np.ndarray | None:
        if value in self._contents:
            return self._contents[value]
        tensor = constant_of(value)
        if tensor is None or tensor.size > MOST_ELEMENTS or tensor.dtype == ir.DataType.STRING:
            return None
        return tensor.numpy()

    def listed(self, value: ir.Value | None) -> list | None:
        content = self.content(value)
        return None if content is None else content.ravel().tolist()

    def number(self, value: ir.Value | None) -> float | None:
        """What a constant of one element holds."""
        content = self.content(value)
        is_number = content is not None and content.size == 1 and content.dtype != object
        return content.item() if content is not None and is_number else None

    def is_fixed(self, value: ir.Value | None) -> bool:
        shape = self(value)
        return shape is not None and all(isinstance(size, int) for size in shape)

    def axes(self, node: ir.Node) -> list[int] | None:
        """Those of its first input along which the node works. None if that is not known."""
        kind = op_of(node)
        rank = len(self(input_of(node, 0)) or ())
        found: Sequence[int] | None = None
        if not rank:
            return None
        if kind in ops.DEFAULT_AXIS:
            found = [node.attributes.get_int("axis", ops.DEFAULT_AXIS[kind])]
        elif kind in ops.NORMS:
            found = range(node.attributes.get_int("axis", -1) % rank, rank)
        elif kind == "CumSum" or (kind in ops.REDUCTIONS and input_of(node, 1)):
            found = self.listed(node.inputs[1])
        elif kind in ops.REDUCTIONS:
            found = node.attributes.get_ints("axes")
        elif kind == "Slice" and input_of(node, 3):
            found = self.listed(node.inputs[3])
        elif kind == "Slice":
            found = range(len(self.listed(node.inputs[1]) or ()))
        if not found or not all(isinstance(axis, int) and -rank <= axis < rank for axis in found):
            return None
        return [axis % rank for axis in found]

    def unknown(self, origin: ir.Value) -> Product:
        symbol = f"?{len(self.origins)}"
        self.origins[symbol] = origin
        return Product(1, (symbol,))

    def record(self, value: ir.Value, shape: _Found, content: np.ndarray | None = None) -> None:
        if shape is not None:
            sizes = [None if size is None or parts(size)[0] < 0 else size for size in shape]
            self._shapes[value] = tuple(self.unknown(value) if x is None else x for x in sizes)
        if content is not None:
            self._contents[value] = content

    def follow(self, node: ir.Node) -> None:
        """Records the node's outputs. All that it reads has been recorded."""
        found = self._by_onnx(node)
        if all(self(value) is not None for value in given(node)[:1]):
            found |= dict(zip(node.outputs, self._by_own_rule(node), strict=False))
        for value in node.outputs:
            shape = found.get(value)
            self.record(value, self._declared(value) if shape is None else shape)
        if node.outputs and self.is_fixed(node.outputs[0]):
            self.record(node.outputs[0], None, self._content(node))

    def _declared(self, value: ir.Value) -> _Found:
        dims = None if value.is_graph_output() else shape_of(value)
        if dims is None:
            return None
        return [dim if isinstance(dim, int) else self.named.get(dim) for dim in dims]

    def _content(self, node: ir.Node) -> np.ndarray | None:
        result = node.outputs[0]
        shape: tuple = self(result) or ()
        if result.dtype is None or np.prod(shape, dtype=float) > MOST_ELEMENTS:
            return None
        sizes = self(input_of(node, 0))
        if op_of(node) == "Shape" and sizes is not None:
            cut = slice(node.attributes.get_int("start"), node.attributes.get_int("end"))
            return settled(np.array(sizes[cut], object), result.dtype)
        if op_of(node) == "Size" and sizes is not None:
            return settled(product(sizes), result.dtype)
        inputs = [x for x in map(self.content, node.inputs) if x is not None]
        is_known = len(inputs) == len(node.inputs)
        return evaluate(node, inputs, result.dtype, shape) if is_known else None

    def _by_onnx(self, node: ir.Node) -> dict[ir.Value, _Found]:
        """onnx's own inference, with our sizes as the names of dimensions."""
        has_subgraph = any(x.type == ir.AttributeType.GRAPH for x in node.attributes.values())
        if op_of(node) == "Constant" and (tensor := constant_of(node.outputs[0])) is not None:
            node.outputs[0].dtype = tensor.dtype
            return {node.outputs[0]: tensor.shape.numpy()}
        if has_subgraph or not all(isinstance(x.type, ir.TensorType) for x in given(node)):
            return {}
        named = {str(size): size for value in given(node) for size in self(value) or ()}
        types = {"": onnx.TypeProto()}
        data = {}
        for value in given(node):
            sizes = self(value)
            dims = None if sizes is None else [x if isinstance(x, int) else str(x) for x in sizes]
            types[str(value.name)] = onnx.helper.make_tensor_type_proto(value.dtype or 0, dims)
            if (content := self.content(value)) is not None and content.dtype != object:
                data[str(value.name)] = ir.serde.serialize_tensor(ir.tensor(content))
        try:
            schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
            proto = ir.serde.serialize_node(node)
            inferred = onnx.shape_inference.infer_node_outputs(schema, proto, types, data)
        except (*INFERENCE_ERRORS, KeyError, ValueError):
            return {}
        found: dict[ir.Value, _Found] = {}
        for value in node.outputs:
            tensor_type = inferred.get(str(value.name), onnx.TypeProto()).tensor_type
            if tensor_type.elem_type:
                value.dtype = ir.DataType(tensor_type.elem_type)
            if tensor_type.HasField("shape"):
                found[value] = [
                    dim.dim_value if dim.HasField("dim_value") else named.get(dim.dim_param)
                    for dim in tensor_type.shape.dim
                ]
        return found

    def _by_own_rule(self, node: ir.Node) -> Sequence[_Found]:
        """For the ops whose shapes are computed, and those that onnx does not know."""
        kind = op_of(node)
        shape = self(input_of(node, 0)) or ()
        if kind == "Reshape" and guard_flags(node) is not None:
            return [shape]
        operands = [self(value) for value in given(node)]
        if kind in ops.ELEMENTWISE and not node.domain and None not in operands:
            return [broadcast(*(each or () for each in operands))]
        if kind == "TopK" and len(shape) == 1:
            return [self.listed(node.inputs[1])] * 2
        if kind in _COMPUTED and (found := _COMPUTED[kind](self, node, shape)) is not None:
            return [found]
        if node.domain != ops.CONTRIB and kind not in ops.NORMS:
            return []
        types = [x.dtype for x in given(node) if x.dtype and x.dtype.is_floating_point()]
        fused = self._of_fused_op(node, shape)
        for value, _ in zip(node.outputs, fused, strict=False):
            if types and value.dtype is None:
                value.dtype = types[0]
        return fused

    def _of_fused_op(self, node: ir.Node, shape: Sizes) -> Sequence[_Found]:
        kind = node.op_type
        second, third = (self(input_of(node, index)) or (None,) for index in (1, 2))
        if kind in ops.ELEMENTWISE or kind in ops.NORMS:
            return [shape, None, None, shape]
        if kind in ops.FUSED_EMBEDDINGS:
            node.outputs[1].dtype = ir.DataType.INT32
            return [(*shape, third[-1]), shape[:1], (*shape, third[-1])]
        if kind == "DynamicQuantizeLSTM" and len(shape) == 3:
            state = (second[0], shape[1], node.attributes.get_int("hidden_size"))
            return [(shape[0], *state), state, state]
        width: Size | None = None
        if kind in ("Attention", "QAttention") and second[-1] is not None:
            stated = node.attributes.get_ints("qkv_hidden_sizes")
            width = stated[-1] if stated else quotient(second[-1], 3)
        elif kind == "MultiHeadAttention" and len(third) == 3:
            width = third[-1]
        elif kind == "MatMulNBits":
            width = node.attributes.get_int("N")
        elif kind in ops.FUSED_PRODUCTS and len(second) == 2 and not ops.transposes_data(node):
            width = second[0 if node.attributes.get_int("transB") else 1]
        return [] if width is None else [(*shape[:-1], width)]


def broadcast(*shapes: Sequence[Size]) -> list[Size | None]:
    result: list[Size | None] = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        others = set(sizes) - {1}
        numbers = {size for size in others if isinstance(size, int)}
        result.append((numbers or others or {1}).pop() if numbers or len(others) < 2 else None)
    return result[::-1]


def _reshape(shapes: Shapes, node: ir.Node, shape: Sizes) -> _Found:
    target = shapes.listed(node.inputs[1])
    if target is None or 0 in target[len(shape) :]:
        return None
    if not node.attributes.get_int("allowzero"):
        target = [shape[at] if size == 0 else size for at, size in enumerate(target)]
    rest = quotient(product(shape), product(size for size in target if size != -1))
    return [rest if size == -1 else size for size in target]


def _flatten(shapes: Shapes, node: ir.Node, shape: Sizes) -> _Found:
    axis = node.attributes.get_int("axis", 1)
    return product(shape[:axis]), product(shape[axis:])


def _expand(shapes: Shapes, node: ir.Node, shape: Sizes) -> _Found:
    target = shapes.listed(node.inputs[1])
    return None if target is None else broadcast(shape, target)


def _tile(shapes: Shapes, node: ir.Node, shape: Sizes) -> _Found:
    repeats = shapes.listed(node.inputs[1])
    return repeats and [size * count for size, count in zip(shape, repeats, strict=False)]


def _range(shapes: Shapes, node: ir.Node, shape: Sizes) -> _Found:
    start, limit, step = map(shapes.listed, node.inputs)
    return (
        limit if start == [0] and step == [1] and isinstance((limit or [0])[0], Product) else None
    )


def _slice(shapes: Shapes, node: ir.Node, shape: Sizes) -> _Found:
    axes = shapes.axes(node)
    if axes is None:
        return None
    starts, ends = (shapes.listed(x) or [None] * len(axes) for x in node.inputs[1:3])
    steps = shapes.listed(node.inputs[4]) if input_of(node, 4) else [1] * len(axes)
    result: list[Size | None] = list(shape)
    for axis, start, end, step in zip(axes, starts, ends, steps or [0] * len(axes), strict=False):
        size = shape[axis]
        takes_the_rest = end == size or (isinstance(end, int) and end >= _TO_THE_END)
        if isinstance(size, int) and step and all(isinstance(x, int) for x in (start, end, step)):
            result[axis] = len(range(size)[start:end:step])
        elif not (start in (0, size * -1) and step == 1 and takes_the_rest):
            result[axis] = None
    return result


def _convolution(shapes: Shapes, node: ir.Node, shape: Sizes) -> _Found:
    """Only if it keeps its input's sizes."""
    kernel = shapes(node.inputs[1])
    if kernel is None or convolution_reach(shapes, node) is None:
        return None
    return shape[0], kernel[0], *shape[2:]


def convolution_reach(shapes: Shapes, node: ir.Node) -> list[int] | None:
    """How far it reads to either side, for each of the last axes. None unless it keeps them."""
    if not shapes.is_fixed(node.inputs[1]) or set(node.attributes.get_ints("strides") or ()) - {1}:
        return None
    kernel: tuple = (shapes(node.inputs[1]) or ())[2:]
    dilations = node.attributes.get_ints("dilations") or [1] * len(kernel)
    spans = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=False)]
    if node.attributes.get_string("auto_pad", "").startswith("SAME"):
        return [(span + 1) // 2 for span in spans]
    pads = node.attributes.get_ints("pads") or [0] * 2 * len(kernel)
    sides = list(zip(pads[: len(kernel)], pads[len(kernel) :], strict=False))
    return list(map(max, sides)) if list(map(sum, sides)) == spans else None


_COMPUTED = {
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Expand": _expand,
    "Tile": _tile,
    "Range": _range,
    "Slice": _slice,
    "Conv": _convolution,
    EXPERTS: lambda shapes, node, shape: shape,
    "ConstantOfShape": lambda shapes, node, shape: shapes.listed(node.inputs[0]),
}
