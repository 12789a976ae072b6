"""Turns one of transformers' token classifiers into a file for the Tagger."""

from __future__ import annotations

import dataclasses
import inspect
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from torch.nn.utils.rnn import pad_sequence

from ortops._graph.save import to_proto
from ortops._labels.constraints import allowed_moves
from ortops._labels.reading import Labels, read_labels
from ortops._labels.schemes import labels_as_runs, parse_labels, require_real_labels
from ortops._passes.experts import write_experts
from ortops._passes.padding import remove_padding
from ortops._passes.report import Report
from ortops._passes.word_decoder import Rules
from ortops._passes.word_outputs import add_word_decoder, drop_decoder
from ortops._quantize import quantize
from ortops._signature.metadata import TextSettings
from ortops._signature.names import USUAL_MASK
from ortops._signature.pieces import TOKENS
from ortops._signature.tokenizer import read_tokenizer
from ortops._tagger.feeding import Row
from ortops._tagger.pieces import Splitter
from ortops._tagger.sample_text import SAMPLE_TEXT
from ortops._tagger.windows import checked_window
from ortops.torch import _export
from ortops.torch._pretrained.experts import experts_as_nodes
from ortops.torch._pretrained.habits import Habits
from ortops.torch._pretrained.loading import load_pretrained
from ortops.torch._pretrained.longformer import BandedLongformer

_TYPES = "token_type_ids"
_BATCH_FOR_EXPERTS = 4096  # Pieces. Each expert gets few of them, but all its weights are read.
_LOCAL_WINDOW = 4096  # A mask has an entry for each pair of steps, so more would cost memory.
# Boxes on a page, paths in a document, and characters' glyphs. transformers makes these up when
# they are left out, and the tags are then not those that the model was trained to give.
_BEYOND_TEXT = re.compile("bbox|boxes|xpath|shape_ids|pronunciation_ids")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices:
    """The arguments of `export_pretrained`."""

    int8: bool = False
    labels: Labels | None = None
    scheme: str | None = None
    outside: Sequence[str] = ()
    tokens: str | None = None
    window: int | None = None
    sample: Sequence[str] | None = None
    revision: str | None = None


def export_pretrained(
    source: str | os.PathLike,
    *,
    int8: bool = False,
    labels: Labels | None = None,
    scheme: str | None = None,
    outside: Sequence[str] = (),
    tokens: str | None = None,
    window: int | None = None,
    sample: Sequence[str] | None = None,
    revision: str | None = None,
) -> onnx.ModelProto:
    """One model with the encoder, without padding, the decoder, the labels and the tokenizer.

    `source` is a hub name, at `revision`, or a folder. `labels` replaces those of its config.
    `scheme` and `outside` are as in `ortops.attach_crf`. `int8` applies `ortops.quantize`.

    `tokens` is "first" or "all": the pieces of each word that the model labels. Left out, it, the
    scheme and the `window` are found from the model's tags for `sample`, or for built-in texts.
    """
    choices = Choices(
        int8=int8,
        labels=labels,
        scheme=scheme,
        outside=(outside,) if isinstance(outside, str) else outside,
        tokens=tokens,
        window=window,
        sample=sample,
        revision=revision,
    )
    exported, report = export_with_report(source, choices, lambda stage: None)
    report.log()
    return to_proto(exported)


def export_with_report(
    source: str | os.PathLike, choices: Choices, announce: Callable[[str], object]
) -> tuple[ir.Model, Report]:
    """`announce` is told of each long stage as it begins."""
    _check(choices)
    announce(f"loading {source}")
    model, tokenizer = load_pretrained(source, choices.revision)
    settings = read_tokenizer(tokenizer)
    labels = read_labels(model.config.id2label if choices.labels is None else choices.labels)
    if len(labels) != model.config.num_labels:
        raise ValueError(
            f"there are {len(labels)} labels, but {source} scores {model.config.num_labels} tags"
        )
    require_real_labels(labels, choices.outside)
    sample = _sample(model, tokenizer)
    if model.config.model_type == "longformer":
        model = BandedLongformer(model).eval()
        sample.pop(_TYPES, None)
    report = Report()
    report.add("labels", ", ".join(labels))

    announce("finding out how it labels")
    splitter = Splitter(settings.tokenizer)
    rules, settings = _rules(model, sample, splitter, labels, settings, choices, report)

    announce("tracing it, and checking the trace")
    free = np.zeros((len(labels) + 2, len(labels)), np.float32)
    with experts_as_nodes(model) as experts:
        exported, _ = _export.export_with_report(
            model,
            sample,
            free,
            shares_weights=True,
            experts=experts,
            keep_outputs=True,
            mask=USUAL_MASK,
        )
    drop_decoder(exported)

    announce("removing the padding")
    padded = exported.clone()
    try:
        # The Tagger makes its own blocks.
        report.extend(remove_padding(exported, mask=USUAL_MASK, in_blocks=False).report)
    except ValueError as error:
        # The Tagger then batches only windows of one length, and still does no work on padding.
        report.warnings.append(f"the model still works on padding: {error}")
        exported = padded
    if experts:
        settings = dataclasses.replace(settings, batch_pieces=_BATCH_FOR_EXPERTS)
    add_word_decoder(exported, rules, splitter.kinds, labels, settings)
    if experts:
        announce("writing its experts")
        write_experts(exported, experts)
    if choices.int8:
        exported, of_int8 = quantize(exported, choices.sample, announce=announce)
        report.extend(of_int8)
    return exported, report


def _check(choices: Choices) -> None:
    if choices.tokens not in (None, *TOKENS):
        raise ValueError(f"tokens is {choices.tokens!r}, but must be 'first' or 'all'")
    if isinstance(choices.sample, str):
        raise TypeError("sample is one string, but must be a list of texts: pass [text]")
    if choices.sample is not None and not any(text.strip() for text in choices.sample):
        raise ValueError("the sample holds no text")


def _rules(
    model: Any,
    sample: dict[str, torch.Tensor],
    splitter: Splitter,
    labels: list[str],
    settings: TextSettings,
    choices: Choices,
    report: Report,
) -> tuple[Rules, TextSettings]:
    """What the user has not chosen is found from the model's tags."""

    def score(rows: list[Row]) -> np.ndarray:
        def padded(parts: Iterable[np.ndarray], filler: int = 0) -> torch.Tensor:
            return pad_sequence(list(map(torch.tensor, parts)), True, filler)

        inputs = {
            "input_ids": padded((row.ids for row in rows), splitter.pad_id),
            USUAL_MASK: padded(np.ones_like(row.ids) for row in rows),
            _TYPES: padded(row.types for row in rows),
        }
        with torch.no_grad():
            result = model(**{name: inputs[name] for name in sample})
        return getattr(result, "logits", result).numpy()

    runs = None if choices.scheme else labels_as_runs(labels, choices.outside)
    tagging = parse_labels(runs or labels, choices.scheme, choices.outside)
    limit = settings.max_pieces
    habits = Habits(score, splitter, tagging, choices.sample or SAMPLE_TEXT, limit)
    opened_by_i: set[int] = set()
    if choices.scheme is None and habits.is_iob1():
        tagging = parse_labels(labels, "IOB1", choices.outside)
    elif choices.scheme is None:
        opened_by_i = habits.types_that_start_with_i()
    moves = allowed_moves(tagging, opened_by_i)
    tokens = choices.tokens or ("all" if habits.labels_all_pieces(moves) else "first")
    window, why = choices.window, ""
    if window is None and _sees_only_nearby(model):
        window, why = min(_LOCAL_WINDOW, limit or _LOCAL_WINDOW), ", since its attention is local"
    elif window is None:
        window, why = habits.window(), ", by its tags"
    checked_window(window, splitter.frame.size, limit)

    scheme = "none, so each run of one label is an entity" if runs else tagging.describe()
    if opened_by_i:
        names = ", ".join(tagging.entity_types[kind] for kind in sorted(opened_by_i))
        scheme += f", but {names} may start with I"
    report.add("scheme", scheme)
    report.add("tokens", f"{tokens}{'' if choices.tokens else ', by its tags'}")
    report.add("window", f"{window} pieces{why}")
    evidence = (
        f"{habits.entity_count} entities in {'the sample' if choices.sample else 'built-in text'}"
    )
    if not habits.has_evidence:
        evidence += ", too few to tell by; give texts of its own kind with sample= (--sample)"
    report.add("found", evidence)

    transition = np.where(moves, 0, -np.inf).astype(np.float32)
    settings = dataclasses.replace(
        settings,
        scheme=tagging.scheme,
        outside=tuple(choices.outside),
        tokens=tokens,
        window=window,
    )
    return Rules(tagging, transition, tokens), settings


def _sees_only_nearby(model: Any) -> bool:
    """Then it cannot tell how long a text is, and a long window only saves overlaps."""
    config = getattr(model, "config", None)
    reach = getattr(config, "sliding_window", None)
    kinds = set(getattr(config, "layer_types", None) or ())
    return reach is not None and reach <= _LOCAL_WINDOW // 8 and kinds <= {"sliding_attention"}


def _sample(model: Any, tokenizer: Any) -> dict[str, torch.Tensor]:
    """All that the model is trained to be given. Left out, token types are zeros."""
    parameters = inspect.signature(model.forward).parameters
    if beyond_text := list(filter(_BEYOND_TEXT.search, parameters)):
        raise ValueError(
            f"{type(model).__name__} reads {beyond_text[0]} beside the text, which a tokenizer "
            "does not give. Export it with ortops.torch.export, on a sample that has that input"
        )
    encoded = tokenizer(list(SAMPLE_TEXT[:2]), padding=True, return_tensors="pt")
    sample = {name: encoded[name] for name in ("input_ids", USUAL_MASK)}
    if _TYPES in parameters and _TYPES in encoded and (encoded[_TYPES] * sample[USUAL_MASK]).any():
        sample[_TYPES] = encoded[_TYPES]
    return sample
