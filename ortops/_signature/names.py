"""What the names of tensors and axes say. No other module reads a meaning into a name."""

from __future__ import annotations

import re

from ortops._graph.shapes import Dim, Shape
from ortops._signature.inputs import BATCH, STEPS, Role

EMISSION = "emission"  # The output in which an export gives its scores.
USUAL_MASK = "attention_mask"

# The first that fits counts.
_ROLES = {
    Role.FIRST_PIECES: r"first_pieces|valid_ids|(first|valid|word|head|start|label)\w*masks?",
    Role.TOKEN_TYPES: r"(input_)?(token_?type|segment|type)_?ids?",
    Role.POSITIONS: r"position_?ids",
    Role.MASK: r"\w*masks?(_\w*)?",
    Role.OFFSETS: r"\w*(offsets|splits)\w*|lod",
    Role.LENGTHS: r"\w*len(gth)?s?(_\w*)?",
    Role.IDS: r"(\w*_)?ids?(_\w*)?",
}
_BATCH_WORD = re.compile(r".*batch.*|bs|bsz|sequences|seqs|sentences|samples")
_STEPS_WORD = re.compile(
    r"(max|seq|time)*(seq|sequence|len|length|time|steps?)|tokens?|words|chars|frames|pieces"
)
# These count only as a whole name.
_LETTERS = {"b": BATCH, "n": BATCH, "t": STEPS, "l": STEPS, "s": STEPS}
# By torch's exporters, onnx's inference, tf2onnx and the converters of Paddle.
_MADE_UP = re.compile(r"[su]\d+|unk__\d+|.*(_dim_|_dynamic_axes_|\.size|DynamicDimension\.)\d+")


def _words(name: str) -> list[str]:
    """Without numbers and signs, as in attention_mask.1 or inputMask:0."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())


def role_by_name(name: str) -> Role:
    spelt = "_".join(_words(name))
    fitting = (role for role, pattern in _ROLES.items() if re.fullmatch(pattern, spelt))
    return next(fitting, Role.OTHER)


def may_mark_padding(name: str) -> bool:
    """In PyTorch, a padding mask is true where others are false. Elsewhere it may not be."""
    return "pad" in name.lower().rpartition("/")[2]


def keeps_by_custom(name: str) -> bool:
    """Under any other name, such as plain "mask", both polarities are common."""
    is_berts = _words(name)[-2:] in (["attention", "mask"], ["input", "mask"])
    return is_berts or role_by_name(name) is Role.FIRST_PIECES


def is_chosen(dim: Dim) -> bool:
    """Whether a person has named the axis."""
    return isinstance(dim, str) and not _MADE_UP.fullmatch(dim)


def _axis_by_name(dim: Dim) -> str | None:
    if not isinstance(dim, str) or not is_chosen(dim):
        return None
    if any(map(_BATCH_WORD.fullmatch, _words(dim))):
        return BATCH
    if any(map(_STEPS_WORD.fullmatch, _words(dim))):
        return STEPS
    return _LETTERS.get(dim.lower())


def time_major_by_names(shape: Shape) -> bool | None:
    """Whether the first two axes are named time and batch, or the reverse. None if unsaid."""
    first, second, *_ = (*shape, None, None)
    if _axis_by_name(first) == BATCH and str(second).lower() == "n":
        return False  # In [B,N], N counts the steps.
    says_time_major = _axis_by_name(first) == STEPS or _axis_by_name(second) == BATCH
    says_batch_major = _axis_by_name(first) == BATCH or _axis_by_name(second) == STEPS
    return None if says_time_major == says_batch_major else says_time_major
