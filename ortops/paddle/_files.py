"""Finds a saved model's files, and reads its program in either format."""

from __future__ import annotations

import os
from pathlib import Path

from ortops.paddle._json_program import read_json
from ortops.paddle._program import Program
from ortops.paddle._protobuf_program import read_protobuf

# In bytes, without the weights. Parsed, a hostile file takes many times its size.
_LARGEST_PROGRAM = 24 * 2**20
_START_OF_JSON = b'{"base_code"'


def locate(path: str | os.PathLike) -> tuple[Path, Path | None]:
    """Takes a folder, a program file or a prefix.

    Returns the program, and the file of all weights if there is one.
    """
    given = Path(path)
    found = _programs_under(given) if given.is_dir() else _program_at(given)
    if not found:
        raise FileNotFoundError(
            f"there is no Paddle inference model at {given}: no __model__, .pdmodel or .json "
            "program. A .pdparams file holds only weights; save the model with paddle.jit.save"
        )
    if len(found) > 1:
        names = ", ".join(str(file.relative_to(given)) for file in found)
        raise ValueError(f"{given} holds several models; name one of {names}")

    program = found[0]
    if program.suffix in (".pdmodel", ".json"):
        return program, program.with_suffix(".pdiparams")
    combined = program.with_name("__params__")
    if combined.exists():
        return program, combined
    return program, None


def _programs_under(folder: Path) -> list[Path]:
    """A published model often has its program one folder down, beside its dictionaries."""
    inner_folders = sorted(each for each in folder.iterdir() if each.is_dir())
    return _programs_in(folder) or [file for each in inner_folders for file in _programs_in(each)]


def _programs_in(folder: Path) -> list[Path]:
    found = [*folder.glob("__model__"), *sorted(folder.glob("*.pdmodel"))]
    # With the same prefix, both formats are one model.
    prefixes = {file.stem for file in found}
    others = [file for file in sorted(folder.glob("*.json")) if file.stem not in prefixes]
    return [file for file in found if file.is_file()] + list(filter(_is_json_program, others))


def _is_json_program(file: Path) -> bool:
    """Rather than a configuration or a vocabulary."""
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        start = opened.read(len(_START_OF_JSON))
    return start == _START_OF_JSON or file.with_suffix(".pdiparams").exists()


def _program_at(path: Path) -> list[Path]:
    if path.suffix == ".pdparams":
        return []
    prefix = path.with_suffix("") if path.suffix == ".pdiparams" else path
    for file in (prefix, Path(f"{prefix}.pdmodel"), Path(f"{prefix}.json")):
        if file.is_file():
            return [file]
    return []


def read_program(path: Path) -> Program:
    size = path.stat().st_size
    if size > _LARGEST_PROGRAM:
        raise ValueError(
            f"{path} is too large for a Paddle program: it has {size} bytes, "
            f"and the limit is {_LARGEST_PROGRAM}"
        )
    data = path.read_bytes()
    is_json = path.suffix == ".json" or data.startswith(b"{")
    try:
        return read_json(data) if is_json else read_protobuf(data)
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None
