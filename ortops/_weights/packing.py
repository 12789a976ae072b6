"""Turns the weights of other libraries' CRF layers into the [K+2,K] transition."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ortops._labels.constraints import allowed_moves
from ortops._labels.reading import Labels, read_labels
from ortops._labels.schemes import parse_labels
from ortops._weights.arrays import as_square, as_transition, as_weights
from ortops._weights.end_tags import closed_tags


def pack(
    matrix: ArrayLike, start: ArrayLike | None = None, end: ArrayLike | None = None
) -> np.ndarray:
    """`matrix` is [from, to]. `start` and `end` are 0 if left out."""
    moves = as_square(matrix, "matrix")
    tags = (len(moves),)
    starts = np.zeros(tags) if start is None else as_weights(start, "start", tags)
    stops = np.zeros(tags) if end is None else as_weights(end, "end", tags)
    return np.vstack([starts, stops, moves]).astype(moves.dtype)


def from_pytorch_crf(
    transitions: ArrayLike, start_transitions: ArrayLike, end_transitions: ArrayLike
) -> np.ndarray:
    """The three parameters of `torchcrf.CRF`."""
    return pack(transitions, start_transitions, end_transitions)


def from_allennlp(
    transitions: ArrayLike,
    start_transitions: ArrayLike | None = None,
    end_transitions: ArrayLike | None = None,
    constraint_mask: ArrayLike | None = None,
) -> np.ndarray:
    """`ConditionalRandomField`.

    Its [K+2,K+2] `_constraint_mask` has START and END last; a 0 there becomes -inf.
    """
    packed = pack(transitions, start_transitions, end_transitions)
    if constraint_mask is not None:
        tags = packed.shape[1]
        allowed = as_weights(constraint_mask, "constraint_mask", (tags + 2, tags + 2)) != 0
        starts = allowed[tags, :tags]
        stops = allowed[:tags, tags + 1]
        packed[~np.vstack([starts, stops, allowed[:tags, :tags]])] = -np.inf
    return packed


def from_flair(transitions: ArrayLike, start_tag: int = -2, stop_tag: int = -1) -> np.ndarray:
    """flair's [to, from] matrix.

    START and STOP keep their columns in the emission, but no path goes through them.
    """
    moves = as_square(transitions, "transitions").T
    tags = len(moves)
    are_tags = -tags <= start_tag < tags and -tags <= stop_tag < tags
    if not are_tags or start_tag % tags == stop_tag % tags:
        raise ValueError(
            f"start_tag is {start_tag} and stop_tag is {stop_tag}, "
            f"but must be two of the {tags} tags"
        )
    unreached, unleft = closed_tags(moves)
    is_shown = unreached - unleft and unleft - unreached
    if is_shown and not (start_tag % tags in unreached and stop_tag % tags in unleft):
        raise ValueError(
            f"start_tag is {start_tag} and stop_tag is {stop_tag}, but no move leads to tag "
            f"{min(unreached - unleft)}, and none leaves tag {min(unleft - unreached)}. Pass "
            "those, or transpose a matrix that is [from, to]"
        )
    packed = pack(moves, moves[start_tag], moves[:, stop_tag])
    packed[:, [start_tag, stop_tag]] = -np.inf
    return packed


def from_tensorflow_addons(
    chain_kernel: ArrayLike,
    left_boundary: ArrayLike | None = None,
    right_boundary: ArrayLike | None = None,
) -> np.ndarray:
    """`tfa.layers.CRF`. Decode the emission from before the layer adds the boundaries to it."""
    return pack(chain_kernel, left_boundary, right_boundary)


def from_paddle_viterbi(transitions: ArrayLike, include_bos_eos_tag: bool = True) -> np.ndarray:
    """`paddle.text.viterbi_decode`, which takes the last row for the start and the *row* before it
    for the stop.
    """
    moves = as_square(transitions, "transitions")
    if not include_bos_eos_tag:
        return pack(moves)
    if len(moves) < 2:
        raise ValueError("transitions has 1 tag, but include_bos_eos_tag needs at least 2")
    return pack(moves, moves[-1], moves[-2])


def _check_probabilities(values: np.ndarray, name: str) -> None:
    rule = f"{name} must hold probabilities whose rows sum to 1"
    if (values < 0).any():
        raise ValueError(f"{rule}, but has {values.min():g}; for logarithms use pack")
    sums = np.atleast_1d(values.sum(-1))
    is_off = ~np.isclose(sums, 1, atol=1e-3)
    if not is_off.any():
        return
    row = is_off.argmax()
    advice = "for other weights, give their logarithms to pack"
    if values.ndim == 2 and np.allclose(values.sum(0), 1, atol=1e-3):
        advice = "its columns do, so transpose it"
    raise ValueError(f"{rule}, but row {row} sums to {sums[row]:g}; {advice}")


def from_hmm(transmat: ArrayLike, startprob: ArrayLike | None = None) -> np.ndarray:
    """Probabilities, as in hmmlearn and librosa; the start is uniform if left out.

    Decode log-likelihoods with it.
    """
    moves = as_square(transmat, "transmat")
    tags = len(moves)
    start = (
        np.full(tags, 1 / tags)
        if startprob is None
        else as_weights(startprob, "startprob", (tags,))
    )
    _check_probabilities(moves, "transmat")
    _check_probabilities(start, "startprob")
    with np.errstate(divide="ignore"):
        return pack(np.log(moves), np.log(start))


def constrain(
    transition: ArrayLike | None,
    labels: Labels,
    *,
    scheme: str | None = None,
    outside: Iterable[str] = (),
) -> np.ndarray:
    """A copy with -inf for every start, move and stop that the tagging scheme forbids.

    None stands for all zeros. `scheme` is BIO, IOB1, BIOES, BILOU or BMES. Left out, each entity
    type follows the letters that it has, and B and I alone mean BIO. `outside` names further labels
    that are in no entity.
    """
    tagging = parse_labels(read_labels(labels), scheme, outside)
    tags = len(tagging.labels)
    if transition is None:
        transition = np.zeros((tags + 2, tags), np.float32)
    packed = as_transition(transition, tagging.labels)
    packed[~allowed_moves(tagging)] = -np.inf
    return packed
