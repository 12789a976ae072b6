"""The one place where bytes become text."""

from __future__ import annotations

import io
import json


def as_text(file: io.BufferedReader, encoding: str | None = None) -> io.TextIOWrapper:
    """UTF-8, UTF-16 or UTF-32, unless `encoding` names another, with any line ends.

    Reading anything else raises UnicodeError.
    """
    # JSON's rule for telling these apart, by the first bytes, holds for any text.
    return io.TextIOWrapper(file, encoding=encoding or json.detect_encoding(file.peek(4)))
