"""Stores a tokenizer in a model, and tells what each input must be given from a text."""

from __future__ import annotations

import dataclasses
import enum
import re
from collections.abc import Iterable

import onnx_ir as ir

from ortops._graph.shapes import fits, listed, shape_of
from ortops._graph.walk import fed_inputs
from ortops._passes.attach.encoder import is_like_padding_mask
from ortops._passes.attach.options import AttachOptions
from ortops._signature.tokenizer import read_tokenizer


class Content(enum.Enum):
    IDS = "the pieces' ids"
    ZEROS = "zeros"
    POSITIONS = "the pieces' positions"
    MASK = "1 at each piece"
    FIRST_PIECES = "1 at each word's first piece"
    LENGTHS = "the numbers of pieces"


# The first that fits the whole name counts.
_BY_NAME = {
    Content.FIRST_PIECES: r"first_pieces|valid_ids|(first|valid|word|head|start|label)\w*masks?",
    Content.ZEROS: r"(token_type|segment|type)_?ids?",
    Content.POSITIONS: r"position_?ids",
    Content.MASK: r"\w*masks?",
    Content.LENGTHS: r"(\w*_)?(seq)?len(gth)?s?",
}


def content_of(value: ir.Value) -> Content:
    for content, pattern in _BY_NAME.items():
        if re.fullmatch(pattern, value.name or "", re.IGNORECASE):
            return content
    return Content.IDS


def input_contents(inputs: Iterable[ir.Value]) -> dict[ir.Value, Content]:
    contents = {value: content_of(value) for value in inputs}
    for value in contents:
        if is_like_padding_mask(value) and contents[value] is Content.MASK:
            raise ValueError(
                f"{value.name!r} may be true at the padding, but a tokenizer's mask is 1 at each "
                "piece; give the model such a mask, under a name like attention_mask"
            )
    others = [value for value, content in contents.items() if content is Content.IDS]
    is_integer = all(value.dtype is not None and value.dtype.is_integer() for value in others)
    if len(others) != 1 or not is_integer or not fits(shape_of(others[0]), (None, None)):
        raise ValueError(
            "a tokenizer gives one input of integer ids [B,T], and inputs named like "
            "attention_mask, token_type_ids, position_ids, lengths or first_pieces. "
            f"Besides those by name, this model has {listed(others)}"
        )
    return contents


def store_tokenizer(model: ir.Model, options: AttachOptions) -> str:
    """Returns what the inputs will be given, in words."""
    assert options.tokenizer is not None
    if options.invert_mask:
        raise ValueError("a tokenizer's mask is 1 at the steps to keep, so it cannot be inverted")
    in_use = [value for value in fed_inputs(model.graph) if value.uses()]
    contents = input_contents(in_use)
    outside = [options.outside] if isinstance(options.outside, str) else options.outside
    settings = read_tokenizer(options.tokenizer)
    settings = dataclasses.replace(settings, scheme=options.scheme, outside=tuple(outside))
    settings.store(model.metadata_props)
    return "; ".join(f"{value.name!r} gets {content.value}" for value, content in contents.items())
