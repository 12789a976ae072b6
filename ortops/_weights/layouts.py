"""The table of known CRF layers: what their arrays are called, and how they are laid out."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ortops._weights import packing
from ortops._weights.arrays import as_square, as_transition, as_weights
from ortops._weights.end_tags import EndTags, closed_tags, find_end_tags, named_end_tags

Arrays = Mapping[str, ArrayLike]  # Those of one layer, by their names within it.


@dataclasses.dataclass(frozen=True)
class CrfLayout:
    name: str
    summary: str
    required: tuple[str, ...]  # The matrix first.
    pack: Callable[..., np.ndarray]  # Takes the required arrays, then the optional ones or None.
    optional: tuple[str, ...] = ()
    has_end_tags: bool = False  # Then `pack` takes START's and STOP's numbers too.
    is_to_from: bool = False

    def transition(self, arrays: Arrays, labels: Sequence[str] | None = None) -> np.ndarray:
        given = [arrays.get(name) for name in (*self.required, *self.optional)]
        if ends := self.end_tags(arrays, labels):
            return self.pack(*given, ends.start, ends.stop)
        return self.pack(*given)

    def end_tags(self, arrays: Arrays, labels: Sequence[str] | None = None) -> EndTags | None:
        """None unless START and STOP are tags."""
        if not self.has_end_tags:
            return None
        name = self.required[0]
        moves = as_square(arrays[name], name)
        return find_end_tags(moves.T if self.is_to_from else moves, labels)


def _from_to_with_end_tags(transitions: ArrayLike, start: int, stop: int) -> np.ndarray:
    return packing.from_flair(as_square(transitions, "transitions").T, start, stop)


def _to_from(matrix: ArrayLike, start: ArrayLike | None, end: ArrayLike | None) -> np.ndarray:
    return packing.pack(as_square(matrix, "transitions").T, start, end)


def _from_allennlp(
    matrix: ArrayLike, mask: ArrayLike, start: ArrayLike | None, end: ArrayLike | None
) -> np.ndarray:
    return packing.from_allennlp(matrix, start, end, mask)


def _from_fastnlp(
    matrix: ArrayLike, constrain: ArrayLike, start: ArrayLike | None, end: ArrayLike | None
) -> np.ndarray:
    """`constrain` is added to the scores. It is [K+2,K+2], with START and END last."""
    packed = packing.pack(matrix, start, end)
    tags = packed.shape[1]
    added = as_weights(constrain, "_constrain", (tags + 2, tags + 2))
    packed += packing.pack(added[:tags, :tags], added[tags, :tags], added[:tags, tags + 1])
    return packed


_ENDS = ("start_transitions", "end_transitions")
# Of those that fit the same arrays, the likeliest comes first.
LAYOUTS = {
    layout.name: layout
    for layout in (
        CrfLayout(
            "ortops", "[K+2,K]: start, stop, then [from, to]", ("transition",), as_transition
        ),
        CrfLayout(
            "pytorch-crf", "[from, to], with start and end", ("transitions", *_ENDS), packing.pack
        ),
        CrfLayout(
            "torchcrf",
            "[from, to], with start and end",
            ("trans_matrix", "start_trans", "end_trans"),
            packing.pack,
        ),
        CrfLayout(
            "allennlp",
            "[from, to], with its constraints",
            ("transitions", "_constraint_mask"),
            _from_allennlp,
            _ENDS,
        ),
        CrfLayout(
            "fastnlp",
            "[from, to], with its constraints",
            ("trans_m", "_constrain"),
            _from_fastnlp,
            ("start_scores", "end_scores"),
        ),
        CrfLayout("stanza", "[from, to]", ("_transitions",), packing.pack),
        CrfLayout(
            "tensorflow-addons",
            "[from, to], with any boundaries",
            ("chain_kernel",),
            packing.from_tensorflow_addons,
            ("left_boundary", "right_boundary"),
        ),
        CrfLayout(
            "start-stop",
            "[from, to], with start and stop",
            ("transitions", "start_transitions", "stop_transitions"),
            packing.pack,
        ),
        CrfLayout(
            "from-to", "[from, to], with any start and end", ("transitions",), packing.pack, _ENDS
        ),
        CrfLayout(
            "to-from", "[to, from], with any start and end", ("transitions",), _to_from, _ENDS
        ),
        CrfLayout(
            "flair",
            "[to, from]; START and STOP are tags",
            ("transitions",),
            packing.from_flair,
            has_end_tags=True,
            is_to_from=True,
        ),
        CrfLayout(
            "from-to-tags",
            "[from, to]; START and STOP are tags",
            ("transitions",),
            _from_to_with_end_tags,
            has_end_tags=True,
        ),
        CrfLayout(
            "paddle",
            "[from, to]; the last row starts, and the one before it stops",
            ("transitions",),
            packing.from_paddle_viterbi,
        ),
    )
}
MATRIX_NAMES = frozenset(layout.required[0] for layout in LAYOUTS.values())


def tell_layout(matrix: ArrayLike, labels: Sequence[str] | None) -> CrfLayout | None:
    """The layout of a lone square matrix, if its values leave no doubt."""
    # Nothing leads to START or leaves STOP. Transposing it only swaps the two, so that shows the
    # way it is read only if it is known which is which.
    moves = as_square(matrix, "transitions")
    if len(moves) <= 2:
        return None
    start, stop = named_end_tags(labels) or (len(moves) - 2, len(moves) - 1)
    for name, from_to in (("flair", moves.T), ("from-to-tags", moves)):
        unreached, unleft = closed_tags(from_to)
        if start in unreached and stop in unleft:
            return LAYOUTS[name]
    return None
