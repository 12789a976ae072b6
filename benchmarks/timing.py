"""Timing that also runs in Paddle's environment, so it needs only the standard library."""

from __future__ import annotations

import time
from collections.abc import Callable

_ROUND_SECONDS = 0.002


def microseconds(call: Callable[[], object], budget: float = 0.15) -> float:
    """The mean time of a call in the fastest of many short rounds, over about `budget` seconds.

    Taking the fastest discounts other work on the machine.
    """

    def mean(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    deadline = time.perf_counter() + budget
    best = mean(1)
    if best < budget:  # The first call may have been slowed by warming up.
        best = min(best, mean(1))
    while time.perf_counter() < deadline:
        repeats = max(1, int(_ROUND_SECONDS / best))
        best = min(best, mean(repeats))
    return best * 1e6
