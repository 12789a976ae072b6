"""Makes the [K+2,K] `transition` that the CRF ops take, from other libraries' weights and from tagging schemes.

Weights are anything that NumPy can read, or torch tensors. Double stays double; everything else becomes float.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ortops._labels import Labels, read_labels
from ortops._ops.operand import show
from ortops._schemes import Role, parse_labels

__all__ = [
    "constrain",
    "entity_types",
    "from_allennlp",
    "from_flair",
    "from_hmm",
    "from_paddle_viterbi",
    "from_pytorch_crf",
    "from_tensorflow_addons",
    "pack",
    "read_labels",
]


def _floats(values: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values if values.element_size() == 8 else values.float()
    array = np.asarray(values)
    if array.dtype.kind in "cOSU":
        raise ValueError(f"{name} has type {array.dtype}, but must hold real numbers")
    array = array.astype(np.float64 if array.dtype == np.float64 else np.float32)
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {show(array.shape)}, but must be {show(shape)}")
    for index in np.argwhere(~(array < np.inf))[:1]:
        raise ValueError(f"{name}{show(index)} is {array[tuple(index)]}, but must be finite or -inf")
    return array


def _square(values: Any, name: str) -> np.ndarray:
    array = _floats(values, name)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise ValueError(f"{name} has shape {show(array.shape)}, but must be [K,K]")
    return array


def _packed(transition: Any) -> np.ndarray:
    array = _floats(transition, "transition")
    if array.ndim != 2 or array.shape[0] != array.shape[1] + 2:
        raise ValueError(f"transition has shape {show(array.shape)}, but must be [K+2,K]; see ortops.transitions.pack")
    return array


def pack(matrix: Any, start: Any = None, end: Any = None) -> np.ndarray:
    """`matrix` is [from, to]. `start` and `end` are 0 if left out."""
    moves = _square(matrix, "matrix")
    tags = (len(moves),)
    ends = [np.zeros(tags) if x is None else _floats(x, name, tags) for name, x in (("start", start), ("end", end))]
    return np.vstack([*ends, moves]).astype(moves.dtype)


def from_pytorch_crf(transitions: Any, start_transitions: Any, end_transitions: Any) -> np.ndarray:
    """The three parameters of `torchcrf.CRF`."""
    return pack(transitions, start_transitions, end_transitions)


def from_allennlp(
    transitions: Any, start_transitions: Any = None, end_transitions: Any = None, constraint_mask: Any = None
) -> np.ndarray:
    """`ConditionalRandomField`. Its [K+2,K+2] `_constraint_mask` has START and END last; a 0 there becomes -inf."""
    packed = pack(transitions, start_transitions, end_transitions)
    if constraint_mask is not None:
        tags = packed.shape[1]
        allowed = _floats(constraint_mask, "constraint_mask", (tags + 2, tags + 2)) != 0
        packed[~np.vstack([allowed[tags, :tags], allowed[:tags, tags + 1], allowed[:tags, :tags]])] = -np.inf
    return packed


def from_flair(transitions: Any, start_tag: int = -2, stop_tag: int = -1) -> np.ndarray:
    """flair's [to, from] matrix. START and STOP keep their columns in the emission, but no path goes through them."""
    moves = _square(transitions, "transitions").T
    tags = len(moves)
    if not all(-tags <= tag < tags for tag in (start_tag, stop_tag)) or (start_tag - stop_tag) % tags == 0:
        raise ValueError(f"start_tag is {start_tag} and stop_tag is {stop_tag}, but must be two of the {tags} tags")
    packed = pack(moves, moves[start_tag], moves[:, stop_tag])
    packed[:, [start_tag, stop_tag]] = -np.inf
    return packed


def from_tensorflow_addons(chain_kernel: Any, left_boundary: Any = None, right_boundary: Any = None) -> np.ndarray:
    """`tfa.layers.CRF`. Decode the emission from before the layer adds the boundaries to it."""
    return pack(chain_kernel, left_boundary, right_boundary)


def from_paddle_viterbi(transitions: Any, include_bos_eos_tag: bool = True) -> np.ndarray:
    """`paddle.text.viterbi_decode`, which takes the last row for the start and the *row* before it for the stop."""
    moves = _square(transitions, "transitions")
    if include_bos_eos_tag and len(moves) < 2:
        raise ValueError("transitions has 1 tag, but include_bos_eos_tag needs at least 2")
    return pack(moves, moves[-1], moves[-2]) if include_bos_eos_tag else pack(moves)


def from_hmm(transmat: Any, startprob: Any = None) -> np.ndarray:
    """Probabilities, as in hmmlearn and librosa; the start is uniform if left out. Decode log-likelihoods with it."""
    moves = _square(transmat, "transmat")
    tags = len(moves)
    start = np.full(tags, 1 / tags) if startprob is None else _floats(startprob, "startprob", (tags,))
    for name, values in (("transmat", moves), ("startprob", start)):
        if (values < 0).any() or not np.allclose(values.sum(-1), 1, atol=1e-3):
            raise ValueError(f"{name} must hold probabilities whose rows sum to 1; for logarithms use pack")
    with np.errstate(divide="ignore"):
        return pack(np.log(moves), np.log(start))


def constrain(transition: Any, labels: Labels, *, scheme: str | None = None) -> np.ndarray:
    """A copy with -inf for every start, move and stop that the tagging scheme forbids. None stands for all zeros.

    `scheme` is BIO, IOB1, BIOES, BILOU or BMES. Left out, it is inferred, and B and I alone mean BIO.
    """
    tagging = parse_labels(read_labels(labels), scheme)
    tags = range(len(tagging.labels))
    packed = np.zeros((len(tags) + 2, len(tags)), np.float32) if transition is None else _packed(transition)
    if packed.shape[1] != len(tags):
        raise ValueError(f"there are {len(tags)} labels, but transition has {packed.shape[1]} tags")
    allowed = [[tagging.allows(None, tag) for tag in tags], [tagging.allows(tag, None) for tag in tags]]
    allowed += [[tagging.allows(before, after) for after in tags] for before in tags]
    packed[~np.array(allowed)] = -np.inf

    begun = {kind for role, kind in zip(tagging.roles, tagging.types, strict=True) if role == Role.BEGIN}
    stranded = [tagging.labels[tag] for tag in tags if not allowed[0][tag] and tagging.types[tag] not in begun]
    if stranded:
        hint = "; if entities start with I, pass scheme='IOB1'" if tagging.scheme == "BIO" else ""
        warnings.warn(f"under {tagging.scheme}, no path can reach {', '.join(stranded)}{hint}", stacklevel=2)
    return packed


def entity_types(labels: Labels, *, scheme: str | None = None) -> list[str]:
    """The entity types in the order in which `labels` first name them. The last column of spans indexes this."""
    return parse_labels(read_labels(labels), scheme).entity_types
