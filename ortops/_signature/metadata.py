"""Every key that ortops keeps in a model's metadata, and its format."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Iterator

import onnx_ir as ir

from ortops._signature.inputs import Input, Polarity, Role, Signature
from ortops._signature.pieces import TOKENS

LABELS = "ortops.labels"
ENTITY_TYPES = "ortops.entity_types"
_SIGNATURE = "ortops.signature"
_TOKENIZER = "ortops.tokenizer"
_TEXT = "ortops.text"
_TOKENIZER_OF_VERSION_1 = "tokenizer"


@dataclasses.dataclass(frozen=True)
class TextSettings:
    """What the Tagger needs to know, besides the graph, the signature and the labels."""

    tokenizer: str  # As JSON.
    max_pieces: int | None = None  # That the model takes at once, with its special tokens.
    scheme: str | None = None
    outside: tuple[str, ...] = ()
    # Set where the file decodes words, from its output `emission`: the pieces that it labels.
    tokens: str | None = None
    window: int | None = None  # That suits the model, with its special tokens.
    batch_pieces: int | None = None  # That it needs at once to be fast, if more than most models.
    adds_letters: bool = True  # As in word_decoder.py. A file without it keeps to one label's.


@contextlib.contextmanager
def _reading(key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, AttributeError, TypeError, LookupError) as error:
        raise ValueError(f"the model's {key} metadata is damaged: {error}") from None


def store_json(model: ir.Model, key: str, value: object) -> None:
    model.metadata_props[key] = json.dumps(value, ensure_ascii=False)


def stored_labels(model: ir.Model) -> list[str] | None:
    if LABELS not in model.metadata_props:
        return None
    with _reading(LABELS):
        labels = json.loads(model.metadata_props[LABELS])
        if not isinstance(labels, list) or not all(isinstance(each, str) for each in labels):
            raise TypeError("it is no list of strings")
    return labels


def store_text_settings(model: ir.Model, settings: TextSettings) -> None:
    rest = dataclasses.asdict(settings)
    model.metadata_props[_TOKENIZER] = rest.pop("tokenizer")
    store_json(model, _TEXT, rest)


def stored_text_settings(model: ir.Model) -> TextSettings | None:
    metadata = model.metadata_props
    tokenizer = metadata.get(_TOKENIZER)
    if tokenizer is None and LABELS in metadata:
        tokenizer = metadata.get(_TOKENIZER_OF_VERSION_1)
    if tokenizer is None:
        return None
    with _reading(_TEXT):
        rest = json.loads(metadata.get(_TEXT, "{}"))
        outside = tuple(rest.get("outside", ()))
        if rest.get("tokens") not in (None, *TOKENS):
            raise ValueError(f"tokens is {rest['tokens']!r}")
        keys = ("max_pieces", "scheme", "tokens", "window", "batch_pieces")
        others = {key: rest.get(key) for key in keys}
        adds_letters = bool(rest.get("adds_letters"))
        return TextSettings(tokenizer, outside=outside, adds_letters=adds_letters, **others)


def forget_decoder(model: ir.Model) -> None:
    for key in (LABELS, ENTITY_TYPES, _TEXT, _TOKENIZER):
        model.metadata_props.pop(key, None)


def store_signature(model: ir.Model, signature: Signature) -> None:
    names = {value.name for value in model.graph.inputs}
    inputs = {each.name: _as_entry(each) for each in signature if each.name in names}
    store_json(model, _SIGNATURE, {"inputs": inputs, "order_assumed": signature.is_order_assumed})


def _as_entry(each: Input) -> dict[str, object]:
    entry = {
        "role": each.role.value,
        "axes": each.axes,
        "polarity": each.polarity and each.polarity.value,
        "pad_id": each.pad_id,
        "first_position": each.first_position,
    }
    return {key: value for key, value in entry.items() if value is not None}


def with_stored_meanings(signature: Signature, model: ir.Model) -> Signature:
    """Another tool may have added or reshaped inputs since. Those keep the reading given."""
    if _SIGNATURE not in model.metadata_props:
        return signature
    with _reading(_SIGNATURE):
        stored = json.loads(model.metadata_props[_SIGNATURE])
        for each in signature:
            entry = stored["inputs"].get(each.name)
            if entry is not None and len(entry["axes"]) == len(each.shape):
                signature = signature.replacing(_from_entry(each, entry))
        return dataclasses.replace(signature, is_order_assumed=stored["order_assumed"])


def _from_entry(each: Input, entry: dict) -> Input:
    numbers = {
        key: int(entry[key]) if key in entry else None for key in ("pad_id", "first_position")
    }
    polarity = Polarity(entry["polarity"]) if "polarity" in entry else None
    return each.but(
        role=Role(entry["role"]), axes=tuple(entry["axes"]), polarity=polarity, **numbers
    )
