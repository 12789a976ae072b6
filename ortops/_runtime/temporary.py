"""Hands a large model to ONNX Runtime through temporary files, so that memory holds it once."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import onnx_ir as ir
import onnxruntime

from ortops._graph.maps import restore_maps_in_file
from ortops._graph.skim import LARGE_BYTES
from ortops._runtime.extensions.session import ExtensionsSession

_PAGE_BYTES = 4096


class TemporaryModel:
    """Its files have names only while a session opens, so a process that is killed leaves none.

    Where a file that is in use cannot be removed, as on Windows, they last as long as this object.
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
            restore_maps_in_file(model, self.path)
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        for path in self._folder.iterdir():
            self._files[path] = path.open("rb")
        self._is_named = True
        self._at_the_end = contextlib.ExitStack()
        weakref.finalize(self, _release, list(self._files.values()), self._at_the_end)

    @contextlib.contextmanager
    def named(self) -> Iterator[None]:
        if not self._is_named:
            self._folder.mkdir(mode=0o700)
        try:
            if not self._is_named:
                self._restore()
            yield
        finally:
            self._remove_names()

    def _remove_names(self) -> None:
        try:
            shutil.rmtree(self._folder)
            self._is_named = False
        except PermissionError:
            self._at_the_end.callback(shutil.rmtree, self._folder, ignore_errors=True)

    def _restore(self) -> None:
        for path, file in self._files.items():
            file.seek(0)
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)


def _release(files: list[BinaryIO], afterwards: contextlib.ExitStack) -> None:
    with afterwards:
        for file in files:
            file.close()


class TemporarySession(onnxruntime.InferenceSession):
    def __init__(self, model: TemporaryModel, *args: Any) -> None:
        with model.named():
            super().__init__(str(model.path), *args)
        self._temporary_model = model  # Set last, so that it is freed after what maps its files.

    def set_providers(self, *args: Any, **kwargs: Any) -> None:
        with self._temporary_model.named():  # It opens the model again.
            super().set_providers(*args, **kwargs)


class TemporaryExtensionsSession(TemporarySession, ExtensionsSession):
    pass
