"""The law that a sequence's result depends neither on its row, its neighbours nor its padding."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import onnxruntime

from ortops._signature.inputs import BATCH, STEPS
from ortops._verify.compare import difference, is_identical
from ortops._verify.pieces import PieceFinder, piece_finders
from ortops._verify.traits import Traits
from ortops._verify.trials import Finding, Trial, attempt

_VARIANTS = 4
_MOST_RUN_ALONE = 8


@dataclasses.dataclass(frozen=True)
class _Place:
    trial: int
    row: int


@dataclasses.dataclass(frozen=True)
class _Pair:
    """One sequence's piece of an output, from two places."""

    places: tuple[_Place, _Place]
    first: np.ndarray
    second: np.ndarray


def check_rows(
    session: onnxruntime.InferenceSession,
    traits: Traits,
    base: Trial,
    free_axes: Collection[str],
    others: Sequence[Trial],
) -> Iterator[Finding]:
    """`others` are trials at other sizes, which help to tell the outputs' axes apart."""
    batch = base.batch
    pool = batch.join(batch.variants())
    orders = [list(range(batch.rows))]
    trials = [base]
    for order in _orders(batch.rows, BATCH in free_axes):
        trial = attempt(session, pool.take(BATCH, order))
        if trial.error is None:
            orders.append(order)
            trials.append(trial)
        elif max(order) < batch.rows:
            yield Finding("problem", f"the sample fails with its rows as {order}: {trial.error}")
            return
        else:
            yield Finding("not tested", "made-up neighbours, which the model refuses")

    padded_count = len(trials)
    if STEPS in free_axes and BATCH in free_axes:
        seen = sorted({sequence for order in orders for sequence in order})
        shortest_first = sorted(seen, key=lambda sequence: pool.lengths[sequence])
        for sequence in [each for each in shortest_first if pool.lengths[each]][:_MOST_RUN_ALONE]:
            alone = pool.take(BATCH, [sequence]).take(STEPS, range(pool.lengths[sequence]))
            if (trial := attempt(session, alone)).error is None:  # Or too short for a window.
                orders.append([sequence])
                trials.append(trial)

    repeats = list(_repeats(orders))
    if not repeats:
        yield Finding("not tested", "other rows and neighbours, since only one row can be run")
        return
    pairs = {}
    for name in base.outputs:
        finders = piece_finders(name, [*trials, *others])
        if not finders:
            yield Finding("not tested", f"the rows of {name!r}, which cannot be told apart")
            continue
        each_way = [_pairs(name, finder, trials, repeats) for finder in finders]
        pairs[name] = min(each_way, key=lambda found: len(_far(found, traits)))
    yield from _judge(pairs, trials, traits, padded_count)
    if pairs:
        names = ", ".join(map(repr, pairs))
        yield Finding("tested", f"{names} in other rows and beside other neighbours")
    kind = "tested" if pairs and len(trials) > padded_count else "not tested"
    yield Finding(kind, "each sequence alone, without its padding")  # type: ignore[arg-type]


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


def _repeats(orders: list[list[int]]) -> Iterator[tuple[_Place, _Place]]:
    """Each later place of a sequence, after its first."""
    firsts: dict[int, _Place] = {}
    for trial, order in enumerate(orders):
        for row, sequence in enumerate(order):
            place = _Place(trial, row)
            if (first := firsts.setdefault(sequence, place)) != place:
                yield first, place


def _pairs(
    name: str, find: PieceFinder, trials: list[Trial], repeats: list[tuple[_Place, _Place]]
) -> list[_Pair]:
    pieces = [find(trial.outputs[name], trial) or [] for trial in trials]
    is_padded = all(len({piece.shape for piece in found}) == 1 for found in pieces)
    pairs = []
    for here, there in repeats:
        first = pieces[here.trial][here.row]
        second = pieces[there.trial][there.row]
        if is_padded:  # Perhaps to the longest in each batch.
            common = tuple(slice(size) for size in map(min, first.shape, second.shape))
            first = np.asarray(first[common])
            second = np.asarray(second[common])
        pairs.append(_Pair((here, there), first, second))
    return pairs


def _far(pairs: list[_Pair], traits: Traits) -> list[_Pair]:
    return [pair for pair in pairs if difference(pair.second, pair.first, traits.precision)]


def _judge(
    pairs: dict[str, list[_Pair]], trials: list[Trial], traits: Traits, padded_count: int
) -> Iterator[Finding]:
    """The trials from `padded_count` on are of one sequence without its padding."""
    far = {name: _far(found, traits) for name, found in pairs.items()}
    floats = [name for name in pairs if trials[0].outputs[name].dtype.kind == "f"]
    rounded = {
        x.places for name in floats for x in pairs[name] if not is_identical(x.first, x.second)
    }
    rounded -= {pair.places for name in floats for pair in far[name]}
    for name, differing in far.items():
        wrong = [x for x in differing if not traits.precision.excuses(name, x.places in rounded)]
        if not wrong:
            if differing:
                yield Finding("note", f"{name!r} changes at near-ties, with its scores' rounding")
            continue
        here, there = wrong[0].places
        words = difference(wrong[0].second, wrong[0].first, traits.precision)
        what = "row or neighbours"
        cause = "The model mixes rows, or has the sample's lengths or loops frozen in it"
        if there.trial >= padded_count:
            what = "padding"
            cause = "A layer reads the padding, as a backward LSTM without lengths does"
        if traits.scales_by_batch:
            cause += ". Or its dynamic quantisation does it; --tolerance allows for more of that"
        yield Finding(
            "problem",
            f"output {name!r} depends on a sequence's {what}: between {_show(here, trials)} and "
            f"{_show(there, trials)}, it {words}. {cause}",
        )


def _show(place: _Place, trials: list[Trial]) -> str:
    batch = trials[place.trial].batch
    if place.trial == 0:
        return f"row {place.row} of the sample"
    return f"row {place.row} of a batch of {batch.rows} by {batch.steps}"
