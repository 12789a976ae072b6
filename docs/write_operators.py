"""Writes operators.md from the schemas that are registered with onnx."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.defs import OpSchema

import ortops
from ortops._ops import OPS

PAGE = Path(__file__).with_name("operators.md")
INTRODUCTION = f"""# Operators

<!-- Generated from the schemas by `make docs`. -->

Domain `{ortops.DOMAIN}`, version {ortops.OPSET_VERSION}.
B is the number of sequences, T of padded steps, N of packed rows and K of tags.
`?` marks what is optional. Empty batches and empty sequences are valid everywhere.
Type S is double if T is double, and float otherwise.
[serving.md](serving.md) has the errors and the limits.
"""


def _plain(type_string: str) -> str:
    return type_string.removeprefix("tensor(").removesuffix(")")


def _literal(value: object) -> str:
    """An attribute's value, as one would write it in Python."""
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, bytes):
        return f'`"{value.decode()}"`'
    if isinstance(value, float):
        return str(np.float32(value))  # As a double, 0.1 would show as 0.10000000149011612.
    return str(value)


def _row(kind: str, name: str, is_optional: bool, type_name: str, meaning: str) -> str:
    mark = "?" if is_optional else ""
    return f"| {kind} | `{name}`{mark} | {type_name} | {meaning} |"


def _port_row(kind: str, port: OpSchema.FormalParameter) -> str:
    is_optional = port.option == OpSchema.FormalParameterOption.Optional
    return _row(kind, port.name, is_optional, _plain(port.type_str), port.description)


def _attribute_row(attribute: OpSchema.Attribute) -> str:
    meaning = attribute.description
    if attribute.default_value.name:
        default = onnx.helper.get_attribute_value(attribute.default_value)
        meaning += f" Default: {_literal(default)}."
    type_name = attribute.type.name.lower()
    return _row("attribute", attribute.name, not attribute.required, type_name, meaning)


def _builder(op_name: str) -> str:
    """Its call, and what its docstring says that it returns."""
    builder = getattr(ortops.build, re.sub("(?<=.)(?=[A-Z])", "_", op_name).lower())
    parameters = inspect.signature(builder).parameters.values()
    spelt = [each.name + "=" * (each.kind == each.KEYWORD_ONLY) for each in parameters]
    summary = (inspect.getdoc(builder) or "").partition("\n\n")[0].replace("\n", " ")
    return f"Builder: `{builder.__name__}({', '.join(spelt)})`. {summary}".rstrip()


def _section(schema: OpSchema) -> Iterator[str]:
    yield f"\n## {schema.name}\n"
    yield f"Since version {schema.since_version}. {_builder(schema.name)}\n"
    yield f"{schema.doc}\n"
    yield "| | Name | Type | Meaning |"
    yield "|---|---|---|---|"
    for port in schema.inputs:
        yield _port_row("input", port)
    for port in schema.outputs:
        yield _port_row("output", port)
    for name in sorted(schema.attributes):
        yield _attribute_row(schema.attributes[name])
    for constraint in schema.type_constraints:
        allowed = ", ".join(map(_plain, constraint.allowed_type_strs))
        yield f"\n{constraint.type_param_str}: {allowed}."


def page() -> str:
    links = [f"[{name}](#{name.lower()})" for name in OPS]
    lines = [INTRODUCTION, ", ".join(links)]
    for op in OPS.values():
        lines += _section(onnx.defs.get_schema(op.name, op.since_version, ortops.DOMAIN))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    draft = PAGE.with_suffix(".draft")
    draft.write_text(page(), encoding="utf-8")
    os.replace(draft, PAGE)
