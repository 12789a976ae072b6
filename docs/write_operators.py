"""Writes operators.md from the schemas that are registered with onnx."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import onnx

import ortops
from ortops._ops import OPS

PAGE = Path(__file__).with_name("operators.md")
INTRODUCTION = """# Operators

<!-- Generated from the schemas by `make docs`. -->

Domain `ai.ortops`, version 1. B is the number of sequences, T of padded steps, N of packed rows and K of tags.
`?` marks what is optional. Empty batches and empty sequences are valid everywhere. Type S is double if T is double,
and float otherwise. [serving.md](serving.md) has the errors and the limits.
"""


def _plain(type_string: str) -> str:
    return type_string.removeprefix("tensor(").removesuffix(")")


def _section(schema: onnx.defs.OpSchema) -> Iterator[str]:
    yield f"\n## {schema.name}\n\n{schema.doc}\n"
    yield "| | Name | Type | Meaning |\n|---|---|---|---|"
    for kind, ports in (("input", schema.inputs), ("output", schema.outputs)):
        for port in ports:
            optional = "?" * (port.option == onnx.defs.OpSchema.FormalParameterOption.Optional)
            yield f"| {kind} | `{port.name}`{optional} | {_plain(port.type_str)} | {port.description} |"
    for name, attribute in sorted(schema.attributes.items()):
        default = f" Default: {attribute.default_value.i}." if attribute.default_value.name else ""
        kind = attribute.type.name.lower()
        yield f"| attribute | `{name}`{'?' * (not attribute.required)} | {kind} | {attribute.description}{default} |"
    for constraint in schema.type_constraints:
        yield f"\n{constraint.type_param_str}: {', '.join(map(_plain, constraint.allowed_type_strs))}."


def page() -> str:
    schemas = [onnx.defs.get_schema(name, ortops.OPSET_VERSION, ortops.DOMAIN) for name in OPS]
    contents = ", ".join(f"[{schema.name}](#{schema.name.lower()})" for schema in schemas)
    return "\n".join([INTRODUCTION, contents, *(line for schema in schemas for line in _section(schema))]) + "\n"


if __name__ == "__main__":
    draft = PAGE.with_suffix(".draft")
    draft.write_text(page(), encoding="utf-8")
    os.replace(draft, PAGE)
