"""Checks the weights of a CRF layer. Double stays double; everything else becomes float."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ortops._graph.shapes import show


def _from_torch(tensor: Any) -> ArrayLike:
    """NumPy reads neither a parameter, nor a tensor on a GPU, nor bfloat16."""
    tensor = tensor.detach().cpu()
    return tensor if tensor.element_size() == 8 else tensor.float()


def as_weights(values: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A copy, in which every number is finite or -inf."""
    array = np.asarray(_from_torch(values) if hasattr(values, "detach") else values)
    if array.dtype.kind in "cOSU" or array.dtype.type is np.void:
        raise ValueError(f"{name} has type {array.dtype}, but must hold real numbers")
    array = array.astype(np.float64 if array.dtype == np.float64 else np.float32)
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {show(array.shape)}, but must be {show(shape)}")
    bad = np.argwhere(~(array < np.inf))
    if len(bad):
        raise ValueError(
            f"{name}{show(bad[0])} is {array[tuple(bad[0])]}, but must be finite or -inf"
        )
    return array


def as_square(values: ArrayLike, name: str) -> np.ndarray:
    array = as_weights(values, name)
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        raise ValueError(f"{name} has shape {show(array.shape)}, but must be [K,K]")
    return array


def as_transition(transition: ArrayLike, labels: Sized | None = None) -> np.ndarray:
    """[K+2,K], with a tag for each of the labels."""
    array = as_weights(transition, "transition")
    if array.ndim != 2 or array.shape[0] != array.shape[1] + 2:
        raise ValueError(
            f"transition has shape {show(array.shape)}, but must be [K+2,K]; "
            "see ortops.transitions.pack"
        )
    if labels is not None and len(labels) != array.shape[1]:
        raise ValueError(
            f"there are {len(labels)} labels, but transition has {array.shape[1]} tags"
        )
    return array
