"""Timing that also runs in Paddle's environment, so it needs only the standard library."""

from __future__ import annotations

import time
from collections.abc import Callable


def microseconds(call: Callable[[], object], budget: float = 0.15) -> float:
    """The mean time of a call in the fastest of many short rounds, which discounts other work on the machine."""

    def mean(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    deadline = time.perf_counter() + budget
    best = mean(1)
    if best < budget:
        best = min(best, mean(1))
    while time.perf_counter() < deadline:
        best = min(best, mean(max(1, int(0.002 / best))))
    return best * 1e6
