"""Turns a model back into a ModelProto or a file."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir

from ortops._graph.load import closed_to, data_files, first_cause
from ortops._graph.maps import restore_maps, restore_maps_in_file
from ortops._graph.stored import StoredTensor, replace_tensors
from ortops._graph.walk import tensors_of
from ortops._process import scratch_folder

_LARGEST_FILE = 2**31 - 2**26  # Protobuf's limit, less room for the graph.
_GRAPH_FIELD = bytes([onnx.ModelProto.GRAPH_FIELD_NUMBER << 3 | 2])  # Its length follows.
_SMALL_BYTES = 1024  # Shapes and axes, which inference cannot read from a data file.


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """With all its weights in memory, as onnx.load gives a model."""
    replace_tensors(model, _in_memory)
    try:
        return restore_maps(ir.serde.serialize_model(model))
    except ir.serde.SerdeError as error:
        raise first_cause(error) from None


def read_weights(model: ir.Model) -> None:
    """So that it no longer needs its files."""

    def read(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if isinstance(tensor, StoredTensor):
            return ir.serde.deserialize_tensor(ir.serde.serialize_tensor(tensor))
        return _in_memory(tensor)

    replace_tensors(model, read)


def _in_memory(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    """For a model that onnx_ir loaded. A reference without a folder stays."""
    if isinstance(tensor, ir.ExternalTensor) and tensor.base_dir:
        return ir.external_data.convert_tensors_from_external([tensor])[0]
    return tensor


def weight_bytes(model: ir.Model) -> int:
    return sum(tensor.nbytes for tensor in tensors_of(model))


def inner_bytes(model: ir.Model) -> int:
    """Of the weights that are in no data file."""
    return sum(tensor.nbytes for tensor in tensors_of(model) if not _is_external(tensor))


def fits_one_file(model: ir.Model) -> bool:
    return weight_bytes(model) < _LARGEST_FILE


def check_target(path: str | os.PathLike, inputs: Iterable[str | os.PathLike] = ()) -> None:
    """Refuses a path that cannot be written, or that is one of `inputs` under any name."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if not target.exists():
        return
    if not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    for other in inputs:
        if os.path.exists(other) and target.samefile(other):
            raise ValueError(
                f"cannot write {path}: that would overwrite the input {other}; choose another name"
            )


def write(model: ir.Model, path: str | os.PathLike) -> str | None:
    """Atomically. Returns the name of its data file, if it is over 2 GB or came with one."""
    check_target(path, data_files(model))
    target = Path(os.path.realpath(path))
    with scratch_folder(target.parent) as drafts, contextlib.ExitStack() as undo:
        draft = drafts / target.name
        draft.touch()
        # The model's weights are for no more eyes than they were, or than those it replaces.
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        data_mode = mode & ~closed_to(model)
        data_name = None
        if any(map(_is_external, tensors_of(model))) or not fits_one_file(model):
            data_name = _write_with_data(model, draft, Path(path), data_mode, undo)
        else:
            _write_in_one(model, draft)
        _set_mode(draft, mode if target.exists() else data_mode)
        try:
            os.replace(draft, target)
        except PermissionError as error:
            cause = "it is read-only or, on Windows, open in some program"
            raise PermissionError(
                f"cannot write {path}: {error.strerror}; perhaps {cause}"
            ) from None
    return data_name


def _write_in_one(model: ir.Model, path: Path) -> None:
    """A weight at a time. Serialising the whole model would hold three copies of them all."""
    weights = {
        x: x.const_value for x in model.graph.initializers.values() if x.const_value is not None
    }
    try:
        for value in weights:
            value.const_value = ir.tensor(0, name=value.name)
        proto = to_proto(model)
    finally:
        for value, tensor in weights.items():
            value.const_value = tensor
    del proto.graph.initializer[:]
    without_weights = proto.graph.SerializeToString()
    proto.ClearField("graph")

    def parts_of_graph() -> Iterator[onnx.GraphProto]:
        """Protobuf reads the bytes of several graphs as one."""
        for value, tensor in weights.items():
            part = onnx.GraphProto()
            try:
                ir.serde.serialize_tensor_into(part.initializer.add(), _in_memory(tensor))
            except ir.serde.SerdeError as error:
                raise first_cause(error) from None
            part.initializer[0].name = value.name or ""
            yield part

    size = len(without_weights) + sum(part.ByteSize() for part in parts_of_graph())
    with path.open("wb") as file:
        file.write(proto.SerializeToString() + _GRAPH_FIELD + _varint(size) + without_weights)
        file.writelines(part.SerializeToString() for part in parts_of_graph())


def _varint(number: int) -> bytes:
    rest, lowest = divmod(number, 0x80)
    return bytes([lowest | 0x80]) + _varint(rest) if rest else bytes([lowest])


def _set_mode(path: Path, mode: int) -> None:
    if stat.S_IMODE(path.stat().st_mode) != mode:  # Some file systems refuse any chmod.
        path.chmod(mode)


def _is_external(tensor: ir.TensorProtocol) -> bool:
    if isinstance(tensor, StoredTensor):
        return tensor.is_external
    return isinstance(tensor, ir.ExternalTensor)


def _write_with_data(
    model: ir.Model, draft: Path, path: Path, mode: int, undo: contextlib.ExitStack
) -> str | None:
    """Readers look for data beside the path that they are given, be it a symlink or its target."""
    beside_target = draft.parent.parent
    beside_path = Path(os.path.realpath(path.parent))
    name = _unused_data_name(path.name, [beside_target, beside_path])
    ir.save(model, draft, "protobuf", name, _SMALL_BYTES + 1, convert_attributes=True)
    restore_maps_in_file(model, draft)
    data = draft.with_name(name)
    if not data.exists() or not data.stat().st_size:
        return None  # Every tensor was small.
    _set_mode(data, mode)

    @undo.callback
    def remove_unless_in_use() -> None:
        if draft.exists():
            for folder in (beside_target, beside_path):
                (folder / name).unlink(missing_ok=True)

    if beside_path != beside_target:
        # A copy, since onnx.load refuses data that is a link of either kind.
        with scratch_folder(beside_path) as drafts:
            os.replace(shutil.copy(data, drafts), beside_path / name)
    os.replace(data, beside_target / name)
    return name


def _unused_data_name(model_name: str, folders: list[Path]) -> str:
    """The model being replaced, or another, may still need a data file that is there."""
    name = f"{model_name}.data"
    number = 0
    while any(os.path.lexists(folder / name) for folder in folders):
        number += 1
        name = f"{model_name}.{number}.data"
    return name
