"""Finds the CRF layer in a weight file.

Every array of that layer is used, or the file is refused.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ortops._weights.files import Readers, open_weights
from ortops._weights.layouts import LAYOUTS, MATRIX_NAMES, Arrays, CrfLayout, tell_layout

# As in module.crf.transitions, or TensorFlow's crf/chain_kernel:0.
_PATH = re.compile(r"(?:(?P<layer>.*)[./])?(?P<array>[^./]*?)(?::\d+)?", re.DOTALL)
_MOST_NAMES_SHOWN = 12
_PACK_IT = (
    "Pack the weights with ortops.transitions, as in pack(matrix, start, end) for a [from, to] "
    "matrix, and save the result with numpy.save"
)


def read_transition(
    path: Path, labels: Sequence[str] | None, layout: str | None, layer: str | None
) -> tuple[np.ndarray, str]:
    """Returns the transition, and in words what was read. `layout` and `layer` are the flags."""
    with open_weights(path) as readers:
        prefix, arrays = _read_layer(readers, path, layer)
    where = f"{prefix!r} in {path}" if prefix else str(path)
    if len(arrays) == 1:
        arrays = _named_by_shape(arrays, layout)
    chosen = _choose_layout(arrays, labels, layout, where)
    transition = chosen.transition(arrays, labels)
    source = f"{where}, in the {chosen.name} layout: {chosen.summary}"
    if ends := chosen.end_tags(arrays, labels):
        if ends.reason is None:
            raise ValueError(
                f"{where}: in the {chosen.name} layout two tags are START and STOP, but the matrix "
                "does not show which. Give --labels that name them <START> and <STOP> or, if it "
                "has no such tags, --layout from-to or to-from"
            )
        source += f". START is tag {ends.start} and STOP is tag {ends.stop}, {ends.reason}"
    return transition, source


def _read_layer(readers: Readers, path: Path, wanted: str | None) -> tuple[str, Arrays]:
    layers: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for name in readers:
        parts = _PATH.fullmatch(name)
        assert parts is not None
        layers[parts["layer"] or ""][parts["array"]] = name
    found = [
        prefix
        for prefix, names in layers.items()
        if MATRIX_NAMES & names.keys() or len(readers) == 1
    ]
    if not found:
        names = sorted(readers, key=lambda name: not re.search("crf|trans(?!form)", name.lower()))
        shown = ", ".join(names[:_MOST_NAMES_SHOWN]) + (
            ", ..." if len(names) > _MOST_NAMES_SHOWN else ""
        )
        raise ValueError(
            f"{path} must hold 'transition', or the arrays of a CRF layer in a known layout, "
            f"but has {shown or 'no arrays'}. {_PACK_IT}"
        )
    choices = ", ".join(map(repr, found))
    if wanted is None and len(found) > 1:
        raise ValueError(f"{path} has several CRF layers; name one with --layer: {choices}")
    prefix = found[0] if wanted is None else wanted.rstrip("./")
    if prefix not in found:
        raise ValueError(f"--layer is {wanted!r}, but the CRF layers of {path} are {choices}")
    return prefix, {array: readers[name]() for array, name in layers[prefix].items()}


def _named_by_shape(arrays: Arrays, layout: str | None) -> Arrays:
    """A lone array may have any name, or none."""
    ((name, array),) = arrays.items()
    if layout is not None:
        return {LAYOUTS[layout].required[0]: array}
    shape = tuple(np.shape(array))
    if len(shape) != 2 or shape[0] != shape[1]:
        return {"transition": array}
    return arrays if name in MATRIX_NAMES - {"transition"} else {"transitions": array}


def _choose_layout(
    arrays: Arrays, labels: Sequence[str] | None, flag: str | None, where: str
) -> CrfLayout:
    names = list(arrays)
    if flag is not None:
        layout = LAYOUTS[flag]
        if _distance(layout, names) > 0:
            raise ValueError(
                f"{where} has {', '.join(names)}, but {_difference(layout, names)}. {_PACK_IT}"
            )
        return layout
    fitting = [layout for layout in LAYOUTS.values() if _distance(layout, names) == 0]
    if not fitting:
        nearest = min(LAYOUTS.values(), key=lambda layout: _distance(layout, names))
        raise ValueError(
            f"{where} has {', '.join(names)}, which is no known layout: "
            f"{_difference(nearest, names)}. {_PACK_IT}"
        )
    if len(arrays) > 1 or len(fitting) == 1:
        return fitting[0]
    matrix = arrays["transitions"]
    if told := tell_layout(matrix, labels):
        return told
    size = np.shape(matrix)[0]
    choices = "; ".join(f"{layout.name} ({layout.summary})" for layout in fitting)
    raise ValueError(
        f"{where}: the transition has shape [{size},{size}], which does not tell its layout; "
        f"name it with --layout: {choices}"
    )


def _unused(layout: CrfLayout, names: Sequence[str]) -> list[str]:
    return [name for name in names if name not in (*layout.required, *layout.optional)]


def _missing(layout: CrfLayout, names: Sequence[str]) -> list[str]:
    return [name for name in layout.required if name not in names]


def _distance(layout: CrfLayout, names: Sequence[str]) -> int:
    return len(_unused(layout, names)) + len(_missing(layout, names))


def _difference(layout: CrfLayout, names: Sequence[str]) -> str:
    faults = []
    if unused := _unused(layout, names):
        faults.append(f"would leave {', '.join(unused)} unused")
    if missing := _missing(layout, names):
        faults.append(f"needs {', '.join(missing)}")
    return f"the {layout.name} layout {' and '.join(faults)}"
