"""transformers' mixture-of-experts layers loop over the experts in Python, which tracing freezes.

They all keep their weights and their gate in one way. So each is traced as a single node, and then
written from those.
"""

from __future__ import annotations

import contextlib
import functools
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import onnx
import onnx_ir as ir
import onnxscript.optimizer
import torch
from torch import Tensor, nn
from torch.onnx.symbolic_helper import _parse_arg

from ortops._graph.writer import DEFAULT_OPSET, Writer, as_tuple
from ortops._passes.experts import DRAFT_DOMAIN, EXPERTS, Experts, Projections
from ortops.torch._layers.patching import replaced

# What transformers' `use_experts_implementation` sets on a layer.
_MARKS = ("has_gate", "has_bias", "is_transposed")
_own_forwards: dict[int, Callable[..., Tensor]] = {}  # By the layer's id, while it is replaced.


@torch.library.custom_op("ortops::experts", mutates_args=())
def _experts(tokens: Tensor, chosen: Tensor, shares: Tensor, layer: int) -> Tensor:
    return _own_forwards[layer](tokens, chosen, shares)


def _as_draft(g: Any, tokens: Any, chosen: Any, shares: Any, layer: Any) -> Any:
    mixed = g.op(
        f"{DRAFT_DOMAIN}::{EXPERTS}", tokens, chosen, shares, layer_i=_parse_arg(layer, "i")
    )
    return mixed.setType(tokens.type().with_sizes([None, None]))


torch.onnx.register_custom_op_symbolic("ortops::experts", _as_draft, DEFAULT_OPSET)


@contextlib.contextmanager
def experts_as_nodes(model: nn.Module) -> Iterator[dict[int, Experts]]:
    """Gives the layers for `write_experts`. The model's results still come from its own code."""

    def forward(layer: int, tokens: Tensor, *routing: Tensor, **named: Tensor) -> Tensor:
        chosen, shares = sorted([*routing, *named.values()], key=torch.is_floating_point)
        return _experts(tokens, chosen, shares, layer)

    layers = {}
    with contextlib.ExitStack() as restore:
        for name, module in model.named_modules():
            if not all(hasattr(module, mark) for mark in _MARKS):
                continue
            layers[id(module)] = _described(name, module)
            _own_forwards[id(module)] = module.forward
            restore.callback(_own_forwards.pop, id(module))
            restore.enter_context(
                replaced(module, "forward", functools.partial(forward, id(module)))
            )
        yield layers


def _described(layer_name: str, layer: Any) -> Experts:
    if getattr(layer, "has_post_expert_norm", False):
        raise ValueError(
            f"{type(layer).__name__} norms each expert's result, which is not supported"
        )

    def projections(name: str) -> Projections:
        biases = getattr(layer, f"{name}_bias").detach().numpy() if layer.has_bias else None
        matrices = getattr(layer, name).detach().numpy()
        return Projections(f"{layer_name}.{name}", matrices, biases, not layer.is_transposed)

    up = projections("gate_up_proj" if layer.has_gate else "up_proj")
    activation = layer._apply_gate if layer.has_gate else layer.act_fn  # noqa: SLF001
    traced = _traced(activation, width=up.matrices.shape[1 if up.is_turned else 2])
    return Experts(up, functools.partial(_copy_into, traced), projections("down_proj"))


def _traced(activation: Callable[[Tensor], Tensor], width: int) -> ir.Graph:
    """With the cuts between its columns as constants."""

    class Activation(nn.Module):
        def forward(self, x: Tensor) -> Tensor:
            return activation(x)

    file: Any = io.BytesIO()
    options: dict[str, Any] = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sample = (torch.zeros(3, width),)
        torch.onnx.export(
            Activation(), sample, file, dynamo=False, opset_version=DEFAULT_OPSET, **options
        )
    model = ir.from_proto(onnx.load_from_string(file.getvalue()))
    return onnxscript.optimizer.optimize(model).graph


def _copy_into(graph: ir.Graph, g: Writer, x: ir.Value) -> ir.Value:
    copies: dict[ir.Value | None, Any] = {None: None, graph.inputs[0]: x}
    copies |= {x: x.const_value.numpy() for x in graph.initializers.values() if x.const_value}
    for node in graph:
        inputs = [copies[value] for value in node.inputs]
        made = g.op(node.op_type, *inputs, outputs=len(node.outputs), **node.attributes)
        copies.update(zip(node.outputs, as_tuple(made), strict=True))
    return copies[graph.outputs[0]]
