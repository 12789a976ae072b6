"""The options of attaching a decoder, declared once for the functions and the command line."""

from __future__ import annotations

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from ortops._labels.reading import Labels
from ortops._signature.tokenizer import TokenizerLike

Function = TypeVar("Function", bound=Callable[..., Any])


def _option(default: object, doc: str, metavar: str | None = None) -> Any:
    """`metavar` names the value on the command line. An option without one is a switch."""
    return dataclasses.field(default=default, metadata={"doc": doc, "metavar": metavar})


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttachOptions:
    emission: str | None = _option(
        None, "The tensor of scores. Left out, the one output that fits.", "NAME"
    )
    mask: str | Literal[False] | None = _option(
        None,
        "The tensor that marks the steps to keep. Left out, the model's one mask or lengths. "
        "False (--no-mask) decodes every step.",
        "NAME",
    )
    invert_mask: bool | None = _option(
        None,
        "The mask is 0 at the steps to keep, as PyTorch's padding masks and additive masks are. "
        "Left out, the graph or the mask's name tells.",
    )
    lengths: str | None = _option(
        None, "The tensor of sequence lengths, instead of a mask.", "NAME"
    )
    time_major: bool | None = _option(
        None,
        "The emission is [T,B,K]. Left out, true only if the axes' names or a recurrence show it.",
    )
    allowed: str | None = _option(
        None, "A tensor like the emission that is 0 for each tag that a step must not have.", "NAME"
    )
    add_inputs: bool = _option(
        False, "If the model lacks the mask, lengths or allowed that is named, add it as an input."
    )
    labels: Labels | None = _option(  # noqa: RUF009  It makes a field.
        None,
        "The tags' labels: a config.json, a text file, or in Python a list. They are stored in the "
        "metadata as ortops.labels.",
        "FILE",
    )
    tokenizer: TokenizerLike | None = _option(  # noqa: RUF009
        None,
        "Store this tokenizer, for ortops.Tagger: a tokenizer.json, a model's folder, or in Python "
        "a fast tokenizer. It needs labels.",
        "FILE",
    )
    first_position: int | None = _option(
        None, "What an input of positions holds at the first step, if the graph does not tell.", "N"
    )
    scheme: str | None = _option(
        None, "BIO, IOB1, BIOES, BILOU or BMES. Left out, it is inferred from the labels.", "NAME"
    )
    outside: Sequence[str] = _option(
        (),
        "Labels that are in no entity, besides O and those in square or angle brackets.",
        "LABEL",
    )
    constrain: bool = _option(
        False, "Forbid what the scheme forbids. With no transition, that is all that is done."
    )
    marginals: bool = _option(
        False,
        "Add marginals [B,T,K], log_partition [B], and each decoded tag's marginal, "
        "confidence [B,T].",
    )
    n_best: int | None = _option(None, "Add n_best_paths [B,T,n] and n_best_scores [B,n].", "N")
    spans: bool = _option(
        False,
        "Add spans [M,4], and the names of their entity types in the metadata as "
        "ortops.entity_types.",
    )
    pad_value: int = _option(0, "The tag written where there is no step; 0 if left out.", "TAG")
    keep_outputs: bool = _option(
        True, "Keep the model's own outputs. False (--drop-outputs) drops them."
    )


def takes_attach_options(**other_defaults: object) -> Callable[[Function], Function]:
    """Shows the options in the signature and the docstring of a function that takes `**options`."""
    shared = [
        each.replace(default=other_defaults.get(name, each.default))
        for name, each in inspect.signature(AttachOptions).parameters.items()
    ]
    lines = ["", "Options:"]
    for field in dataclasses.fields(AttachOptions):
        entry = f"{field.name}: {field.metadata['doc']}"
        lines += textwrap.wrap(entry, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        signature = signature.replace(parameters=[*own, *shared])
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), *lines])
        return function

    return decorate
