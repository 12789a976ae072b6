"""What a pass did, and why it left something alone."""

from __future__ import annotations

import dataclasses
import logging
import warnings


@dataclasses.dataclass
class Report:
    """A command prints it. A public function logs it."""

    lines: list[str] = dataclasses.field(default_factory=list)
    # What the caller would not expect, and could act on. docs/inputs.md lists every kind.
    warnings: list[str] = dataclasses.field(default_factory=list)

    def add(self, topic: str, text: str) -> None:
        self.lines.append(f"{topic}: {text}")

    def extend(self, other: Report) -> None:
        self.lines += other.lines
        self.warnings += other.warnings

    def log(self) -> None:
        """For a public function to call, so that a warning points at its caller."""
        for line in self.lines:
            logging.getLogger("ortops").info(line)
        for message in self.warnings:
            warnings.warn(message, stacklevel=3)
