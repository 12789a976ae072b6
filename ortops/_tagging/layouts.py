"""The table of known CRF layers: what their arrays are called, and how they are laid out."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ortops._tagging import packing
from ortops._tagging.weights import as_square, as_transition

Arrays = Mapping[str, ArrayLike]  # Those of one layer, by their names within it.

_START_LABEL = re.compile(r"[<\[_]*(start|bos|sos)[>\]_]*", re.IGNORECASE)
_STOP_LABEL = re.compile(r"[<\[_]*(stop|eos|end)[>\]_]*", re.IGNORECASE)
_NEVER = -1000  # flair writes -10000 for a move that cannot happen, and training wears it down.


@dataclasses.dataclass(frozen=True)
class Layout:
    name: str
    summary: str
    required: tuple[str, ...]  # The matrix first.
    pack: Callable[..., np.ndarray]  # Takes the required arrays, then the optional ones or None.
    optional: tuple[str, ...] = ()
    has_end_tags: bool = False  # Then `pack` takes START's and STOP's numbers too.

    def fits(self, names: Sequence[str]) -> bool:
        """Whether it uses every one of these arrays, and needs no other."""
        return set(self.required) <= set(names) <= {*self.required, *self.optional}

    def transition(self, arrays: Arrays, labels: Sequence[str] | None = None) -> np.ndarray:
        given = [arrays.get(name) for name in (*self.required, *self.optional)]
        if self.has_end_tags:
            return self.pack(*given, *_end_tags(labels))
        return self.pack(*given)


def _end_tags(labels: Sequence[str] | None) -> tuple[int, int]:
    """START and STOP: where the labels have them, or else the last two tags."""
    starts = [tag for tag, label in enumerate(labels or ()) if _START_LABEL.fullmatch(label)]
    stops = [tag for tag, label in enumerate(labels or ()) if _STOP_LABEL.fullmatch(label)]
    if len(starts) == len(stops) == 1:
        return starts[0], stops[0]
    return -2, -1


def _from_to_with_end_tags(transitions: ArrayLike, start: int, stop: int) -> np.ndarray:
    return packing.from_flair(as_square(transitions, "transitions").T, start, stop)


def _from_allennlp(
    matrix: ArrayLike, mask: ArrayLike, start: ArrayLike | None, end: ArrayLike | None
) -> np.ndarray:
    return packing.from_allennlp(matrix, start, end, mask)


_ENDS = ("start_transitions", "end_transitions")
LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout("ortops", "[K+2,K]: start, stop, then [from, to]", ("transition",), as_transition),
        Layout(
            "pytorch-crf", "[from, to], with start and end", ("transitions", *_ENDS), packing.pack
        ),
        Layout(
            "torchcrf",
            "[from, to], with start and end",
            ("trans_matrix", "start_trans", "end_trans"),
            packing.pack,
        ),
        Layout(
            "allennlp",
            "[from, to], with its constraints",
            ("transitions", "_constraint_mask"),
            _from_allennlp,
            _ENDS,
        ),
        Layout("stanza", "[from, to]", ("_transitions",), packing.pack),
        Layout(
            "tensorflow-addons",
            "[from, to], with any boundaries",
            ("chain_kernel",),
            packing.from_tensorflow_addons,
            ("left_boundary", "right_boundary"),
        ),
        Layout(
            "start-stop",
            "[from, to], with start and stop",
            ("transitions", "start_transitions", "stop_transitions"),
            packing.pack,
        ),
        Layout(
            "from-to", "[from, to], with any start and end", ("transitions",), packing.pack, _ENDS
        ),
        Layout(
            "flair",
            "[to, from]; START and STOP are tags",
            ("transitions",),
            packing.from_flair,
            has_end_tags=True,
        ),
        Layout(
            "from-to-tags",
            "[from, to]; START and STOP are tags",
            ("transitions",),
            _from_to_with_end_tags,
            has_end_tags=True,
        ),
        Layout(
            "paddle",
            "[from, to]; the last row starts, and the one before it stops",
            ("transitions",),
            packing.from_paddle_viterbi,
        ),
    )
}
MATRIX_NAMES = frozenset(layout.required[0] for layout in LAYOUTS.values())


def fitting_layouts(names: Sequence[str]) -> list[Layout]:
    """The likeliest first."""
    return [layout for layout in LAYOUTS.values() if layout.fits(names)]


def tell_layout(arrays: Arrays, labels: Sequence[str] | None) -> Layout | None:
    """The layout of a layer's arrays, if their names or their values leave no doubt."""
    fitting = fitting_layouts(list(arrays))
    if len(arrays) > 1 or len(fitting) <= 1:
        return fitting[0] if fitting else None

    # A lone square matrix. Nothing leads to START or leaves STOP, which shows the way it is read.
    moves = as_square(arrays["transitions"], "transitions")
    start, stop = _end_tags(labels)
    if len(moves) <= max(2, start, stop):
        return None
    for name, from_to in (("flair", moves.T), ("from-to-tags", moves)):
        if (from_to[:, start] < _NEVER).all() and (from_to[stop] < _NEVER).all():
            return LAYOUTS[name]
    return None
