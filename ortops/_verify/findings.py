"""What a check reports."""

from __future__ import annotations

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Finding:
    kind: Literal["problem", "tested", "not tested", "note"]
    text: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"
