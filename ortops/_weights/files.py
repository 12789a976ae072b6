"""Lists the arrays of a weight file, and reads only those that are asked for. It runs no code."""

from __future__ import annotations

import argparse
import contextlib
import functools
import pickle
import types
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16, which safetensors asks for by name.
import numpy as np
import safetensors
from numpy.typing import ArrayLike

Readers = Mapping[str, Callable[[], ArrayLike]]

_TORCH_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".tar")
_LFS_POINTER = b"version https://git-lfs"
_IN_A_MODELS_FOLDER = ("model.safetensors", "pytorch_model.bin")


def weight_file(path: Path) -> Path:
    """A Hugging Face folder stands for its weights."""
    inside = (path / name for name in _IN_A_MODELS_FOLDER)
    return next((file for file in inside if file.is_file()), path)


@contextlib.contextmanager
def open_weights(path: Path) -> Iterator[Readers]:
    """The one array of a file that names none is named ""."""
    with path.open("rb") as start:
        if start.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ValueError(
                f"{path} is a Git LFS pointer, not the weights; fetch them with `git lfs pull`"
            )
    suffix = path.suffix.lower()
    if suffix == ".safetensors":
        try:
            with safetensors.safe_open(path, "np") as file:
                names = file.keys()
                yield {name: functools.partial(file.get_tensor, name) for name in names}
        except safetensors.SafetensorError as error:
            raise ValueError(
                f"{path} is not a safetensors file, or is truncated: {error}"
            ) from None
    elif suffix in _TORCH_SUFFIXES:
        yield dict(_tensors(_load_with_torch(path), ""))
    else:
        with _numpy_arrays(path) as readers:
            yield readers


@contextlib.contextmanager
def _numpy_arrays(path: Path) -> Iterator[Readers]:
    problem = (
        f"{path} is not a NumPy .npy or .npz file of plain arrays, or is truncated; "
        "other weight files must end in .safetensors, .pt or .bin"
    )

    def read(source: Callable[[], np.ndarray]) -> np.ndarray:
        try:
            return source()
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise ValueError(problem) from None

    loaded = read(functools.partial(np.load, path))
    if not isinstance(loaded, np.lib.npyio.NpzFile):
        yield {"": lambda: loaded}
        return
    with loaded:
        yield {
            name: functools.partial(read, functools.partial(loaded.__getitem__, name))
            for name in loaded
        }


def _load_with_torch(path: Path) -> object:
    try:
        import torch
    except ImportError:
        raise ImportError(
            f'reading {path} needs torch; install ortops with its "torch" extra, '
            "or save the weights as .safetensors"
        ) from None
    try:
        # Only torch's newer format, a zip file, can be mapped.
        with torch.serialization.safe_globals(_plain_data_types()):
            return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise ValueError(
            f"{path} is damaged, or holds pickled objects besides weights, which are never loaded; "
            "save the weights alone, with torch.save(model.state_dict(), ...)"
        ) from None
    except Exception as error:  # What a damaged file raises depends on where it is damaged.
        raise ValueError(
            f"{path} is not a file of PyTorch weights, or is truncated: {error}"
        ) from None


def _plain_data_types() -> list[Any]:
    """What a checkpoint's scores and arguments are made of. None of them runs code."""
    make_scalar = np.float64().__reduce__()[0]
    number_codes = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
    return [
        argparse.Namespace,
        types.SimpleNamespace,
        (make_scalar, "numpy.core.multiarray.scalar"),  # As NumPy 1 names it.
        (make_scalar, "numpy._core.multiarray.scalar"),
        np.dtype,
        *{type(np.dtype(code)) for code in number_codes},
    ]


def _tensors(saved: object, name: str) -> Iterator[tuple[str, Callable[[], ArrayLike]]]:
    """A checkpoint keeps the weights in a dict of its own, beside the optimiser's state."""
    if isinstance(saved, Mapping):
        for key, value in saved.items():
            yield from _tensors(value, f"{name}.{key}" if name else str(key))
    elif hasattr(saved, "__array__") and not isinstance(saved, np.generic):
        yield name, lambda: saved
