"""The law that a sequence's result depends neither on its row nor on its neighbours.

Dynamic quantisation takes its scale from the batch's least and greatest values. Reordering and
repeating rows keeps both, so such a model is compared among batches of the same sequences.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import onnxruntime

from ortops._verify.findings import Finding
from ortops._verify.pieces import Splitter, splitters
from ortops._verify.signature import Signature
from ortops._verify.trials import Trial, attempt

_VARIANTS = 4
_COARSE_ERROR = 0.05  # Relative, on average. One flipped rounding grows through later layers.
_COARSE_TIES = 0.1  # The share of tags that may flip where floats are coarse.


@dataclasses.dataclass(frozen=True)
class _Place:
    trial: int
    row: int


@dataclasses.dataclass(frozen=True)
class _Pair:
    """One sequence's piece of an output, from two places."""

    sequence: int
    places: tuple[_Place, _Place]
    first: np.ndarray
    second: np.ndarray

    @property
    def is_same(self) -> bool:
        return np.array_equal(self.first, self.second, equal_nan=self.first.dtype.kind == "f")


def check_rows(
    session: onnxruntime.InferenceSession,
    signature: Signature,
    base: Trial,
    tolerance: float,
    *,
    may_resize: bool,
    others: Sequence[Trial] = (),
) -> Iterator[Finding]:
    """`others` are trials at other sizes, which help to tell the outputs' axes apart."""
    batch = base.batch
    pool = batch.join(batch.variants())
    orders = [list(range(batch.rows))]
    trials = [base]
    for order in _orders(batch.rows, may_resize):
        trial = attempt(session, pool.take_rows(order))
        if trial.error is None:
            orders.append(order)
            trials.append(trial)
        elif max(order) < batch.rows:
            yield Finding("problem", f"the sample fails with its rows as {order}: {trial.error}")
            return
        else:
            yield Finding("not tested", "made-up neighbours, which the model refuses")
    repeats = list(_repeats(orders, signature.scales_by_batch))
    if not repeats:
        yield Finding("not tested", "other rows and neighbours, since only one row can be run")
        return

    ways = {name: splitters(name, [*trials, *others]) for name in base.outputs}
    pairs = {}
    for name in base.outputs:
        if not ways[name]:
            yield Finding("not tested", f"the rows of {name!r}, which cannot be told apart")
            continue
        each_way = [_pairs(name, way, trials, repeats) for way in ways[name]]
        pairs[name] = min(each_way, key=lambda found: _count_far(found, signature, tolerance))
    yield from _judge(pairs, trials, signature, tolerance)
    if pairs:
        names = ", ".join(map(repr, pairs))
        yield Finding("tested", f"{names} in other rows and beside other neighbours")
    if signature.scales_by_batch:
        yield Finding(
            "not tested", "a sequence alone, since dynamic quantisation scales by the whole batch"
        )


def _orders(rows: int, may_resize: bool) -> list[list[int]]:
    """Batches to run. Sequence `rows + i` is the variant of the sample's row `i`."""
    own = list(range(rows))
    mixed = [0, *range(rows + 1, 2 * rows)]
    orders = [[*own[1:], 0], mixed, [*mixed[1:], 0]]
    if may_resize:
        both = [*own, *range(rows, rows + min(rows, _VARIANTS))]
        orders += [[0], [rows - 1], both, both[::-1], [*both[1:], *[0] * min(rows + 1, _VARIANTS)]]
    unique = dict.fromkeys(map(tuple, orders))
    return [list(order) for order in unique if list(order) != own]


def _repeats(orders: list[list[int]], same_sets: bool) -> Iterator[tuple[int, _Place, _Place]]:
    """Each later place of a sequence, with its first."""
    firsts: dict[object, _Place] = {}
    for trial, order in enumerate(orders):
        company = frozenset(order) if same_sets else None
        for row, sequence in enumerate(order):
            place = _Place(trial, row)
            first = firsts.setdefault((sequence, company), place)
            if first != place:
                yield sequence, first, place


def _pairs(
    name: str, split: Splitter, trials: list[Trial], repeats: list[tuple[int, _Place, _Place]]
) -> list[_Pair]:
    pieces = [split(trial.outputs[name], trial) or [] for trial in trials]
    is_padded = all(len({piece.shape for piece in found}) == 1 for found in pieces)
    pairs = []
    for sequence, here, there in repeats:
        first = pieces[here.trial][here.row]
        second = pieces[there.trial][there.row]
        if is_padded:  # Perhaps to the longest in each batch.
            common = tuple(slice(size) for size in map(min, first.shape, second.shape))
            first = np.asarray(first[common])
            second = np.asarray(second[common])
        pairs.append(_Pair(sequence, (here, there), first, second))
    return pairs


def _is_far(pair: _Pair, signature: Signature, tolerance: float) -> bool:
    if pair.is_same:
        return False
    if pair.first.dtype.kind != "f" or pair.first.shape != pair.second.shape:
        return True
    finite = np.isfinite(pair.first) & np.isfinite(pair.second)
    if not np.array_equal(pair.first[~finite], pair.second[~finite], equal_nan=True):
        return True
    first = pair.first[finite].astype(np.float64)
    error = np.abs(first - pair.second[finite])
    sizes = np.abs(first)
    # Rounding grows with the terms of a sum, and a few huge scores must not hide the rest.
    floor = max(1, np.median(sizes))
    if not signature.is_coarse:
        return bool((error > tolerance * np.maximum(sizes, floor)).any())
    if sizes.size > 1:
        floor = min(floor, max(sizes.max(), tolerance))
    relative = error / np.maximum(sizes, floor)
    return bool(np.sqrt(np.mean(relative**2)) > max(_COARSE_ERROR, tolerance))


def _count_far(pairs: list[_Pair], signature: Signature, tolerance: float) -> int:
    return sum(_is_far(pair, signature, tolerance) for pair in pairs)


def _judge(
    pairs: dict[str, list[_Pair]], trials: list[Trial], signature: Signature, tolerance: float
) -> Iterator[Finding]:
    floats = [name for name in pairs if trials[0].outputs[name].dtype.kind == "f"]
    far = {name: [x for x in pairs[name] if _is_far(x, signature, tolerance)] for name in pairs}
    is_mixed = any(far[name] for name in floats)
    rounded = {_trials_of(pair) for name in floats for pair in pairs[name] if not pair.is_same}
    for name, wrong in far.items():
        if not wrong:
            continue
        if name not in floats and not is_mixed:
            # Where the scores were rounded differently, either of two close paths can win.
            wrong = [pair for pair in wrong if _trials_of(pair) not in rounded]
            if _may_be_ties(wrong, pairs[name], signature):
                yield Finding("note", f"{name!r} changes with the batch, but as near-ties would")
                continue
        here, there = (_show(place, trials) for place in wrong[0].places)
        yield Finding(
            "problem",
            f"output {name!r} depends on a sequence's row or neighbours: it differs between {here} "
            f"and {there}. The model mixes rows, or has the sample's lengths or loops frozen in it",
        )


def _trials_of(pair: _Pair) -> tuple[int, ...]:
    return tuple(place.trial for place in pair.places)


def _may_be_ties(wrong: list[_Pair], pairs: list[_Pair], signature: Signature) -> bool:
    """Ties are rare: they touch few of the sequences, and few of the tags."""
    if signature.is_coarse:
        flipped = sum(_flipped(pair) for pair in wrong)
        if flipped <= _COARSE_TIES * sum(pair.first.size for pair in pairs):
            return True
    touched = {pair.sequence for pair in wrong}
    if len(touched) > max(1, len({pair.sequence for pair in pairs}) // 8):
        return False
    return all(_flipped(pair) <= max(2, pair.first.size // 2) for pair in wrong)


def _flipped(pair: _Pair) -> int:
    if pair.first.shape != pair.second.shape:
        return abs(len(pair.first) - len(pair.second))
    return int(np.count_nonzero(pair.first != pair.second))


def _show(place: _Place, trials: list[Trial]) -> str:
    if place.trial == 0:
        return f"row {place.row} of the sample"
    return f"row {place.row} of a batch of {trials[place.trial].batch.rows}"
