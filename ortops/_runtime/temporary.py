"""Hands a large model to ONNX Runtime through temporary files, so that memory holds it once."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import onnx_ir as ir
import onnxruntime

from ortops._graph.skim import LARGE_BYTES
from ortops._runtime.extensions.session import ExtensionsSession

_PAGE_BYTES = 4096


class TemporaryModel:
    """Its files have names only while a session opens, so a process that is killed leaves none.

    Windows cannot remove a file that is in use, so there they last as long as this object.
    """

    def __init__(self, model: ir.Model) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="ortops-"))
        self._files: dict[Path, BinaryIO] = {}
        self.path = self._folder / "model.onnx"
        try:
            ir.save(
                model,
                self.path,
                external_data="model.data",
                size_threshold_bytes=LARGE_BYTES + 1,
                convert_attributes=True,
                alignment=_PAGE_BYTES,  # ONNX Runtime maps the tensors where they lie.
                align_threshold=0,
            )
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        if os.name == "nt":
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            return
        for path in self._folder.iterdir():
            self._files[path] = path.open("rb")
            weakref.finalize(self, self._files[path].close)
        self._is_named = True

    @contextlib.contextmanager
    def named(self) -> Iterator[None]:
        if os.name == "nt":
            yield
            return
        if not self._is_named:
            self._folder.mkdir(mode=0o700)
        try:
            if not self._is_named:
                self._restore()
            yield
        finally:
            self._is_named = False
            shutil.rmtree(self._folder)

    def _restore(self) -> None:
        for path, file in self._files.items():
            file.seek(0)
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)


class TemporarySession(onnxruntime.InferenceSession):
    def __init__(self, model: TemporaryModel, *args: Any) -> None:
        self._temporary_model = model
        with model.named():
            super().__init__(str(model.path), *args)

    def set_providers(self, *args: Any, **kwargs: Any) -> None:
        with self._temporary_model.named():  # It opens the model again.
            super().set_providers(*args, **kwargs)


class TemporaryExtensionsSession(TemporarySession, ExtensionsSession):
    pass
