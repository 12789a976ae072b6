"""A file's lines, with their ends and their numbers."""

from __future__ import annotations

import codecs
import io
import sys
from collections.abc import Iterator
from pathlib import Path

from ortops._tagger.pipeline import MAX_CHARACTERS
from ortops._text import as_text

STANDARD_INPUT = Path("-")
_HEAD_BYTES = 2**16
_LONGEST_LINE = 8 * MAX_CHARACTERS  # JSON may take six for one, and a record has other fields.
_BYTE_ORDER_MARK = "\ufeff"
# A decoder works far ahead of the line being read. So it marks a bad byte, with what no text holds.
_BAD_BYTE = "\udfff"
_MARKING = "ortops.mark"
codecs.register_error(_MARKING, lambda error: (_BAD_BYTE, getattr(error, "end", 0)))


class Lines:
    def __init__(self, file: io.BufferedReader, name: str, encoding: str | None) -> None:
        self.name = name
        self.number = 0  # Of the line last read.
        self._stream = as_text(file, encoding)
        self._stream.reconfigure(errors=_MARKING, newline="")
        # The first lines, as far as they have come: a pipe may wait for an answer to send more.
        start = file.peek()
        head = start.decode(self._stream.encoding, "replace").removeprefix(_BYTE_ORDER_MARK)
        self.head = io.StringIO(head, newline="").readlines()
        if len(start) >= _HEAD_BYTES and len(self.head) > 1:
            self.head.pop()  # It may be cut.

    def __iter__(self) -> Iterator[str]:
        while line := self._stream.readline(_LONGEST_LINE + 1):
            self.number += 1
            if len(line) > _LONGEST_LINE:
                raise self.too_long()
            if _BAD_BYTE in line:
                encoding = self._stream.encoding.upper().removesuffix("-SIG")
                raise self.error(
                    f"is not {encoding} text; name its encoding, as in --encoding cp1252"
                )
            yield line.removeprefix(_BYTE_ORDER_MARK) if self.number == 1 else line

    def error(self, problem: str, line: int | None = None) -> ValueError:
        return ValueError(f"{self.name}, line {line or self.number}, {problem}")

    def too_long(self, line: int | None = None) -> ValueError:
        return self.error(f"has more than {MAX_CHARACTERS:,} characters; split it", line)

    def close(self) -> None:
        self._stream.close()


def opened(path: Path, encoding: str | None) -> Lines:
    if path == STANDARD_INPUT:
        file = io.FileIO(sys.stdin.fileno(), closefd=False)
        return Lines(io.BufferedReader(file, _HEAD_BYTES), "standard input", encoding)
    return Lines(io.BufferedReader(io.FileIO(str(path)), _HEAD_BYTES), str(path), encoding)
