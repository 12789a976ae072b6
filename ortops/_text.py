"""The one place where bytes become text, and text bytes."""

from __future__ import annotations

import io
import json
import sys


def as_text(file: io.BufferedReader, encoding: str | None = None) -> io.TextIOWrapper:
    """UTF-8, UTF-16 or UTF-32, unless `encoding` names another, with any line ends.

    Reading anything else raises UnicodeError.
    """
    # JSON's rule for telling these apart, by the first bytes, holds for any text.
    return io.TextIOWrapper(file, encoding=encoding or json.detect_encoding(file.peek(4)))


def set_output_encodings() -> None:
    """A pipe or a file gets UTF-8, rather than Windows' code page.

    A label that a terminal cannot show is no error.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
