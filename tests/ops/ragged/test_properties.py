"""Laws of the ragged ops, on seeded random inputs."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ortops
from ortops._ops import OPS
from tests.cases.ragged._lod import flat
from tests.support import assert_same, i64, run

with_fixtures = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40
)


@st.composite
def nested_lengths(draw):
    levels = [draw(st.lists(st.integers(0, 3), min_size=1, max_size=4))]
    for _ in range(draw(st.integers(0, 2))):
        levels.append(
            draw(st.lists(st.integers(0, 3), min_size=sum(levels[-1]), max_size=sum(levels[-1])))
        )
    return levels


@with_fixtures
@given(nested_lengths(), st.data())
def test_two_slices_hold_every_sequence_once(backend, lengths, data):
    lod = ortops.lod.from_lengths(lengths)
    levels = ortops.lod.to_offsets(*lod)
    level = data.draw(
        st.sampled_from([index for index, offsets in enumerate(levels) if len(offsets) > 1])
    )
    count = len(levels[level]) - 1
    cut = data.draw(st.integers(0, count))
    halves = []
    for begin, end in ((0, cut), (cut, count)):
        inputs, attributes = [*lod, i64(begin), i64(end)], {"level": level, "tensor_shared": 1}
        outputs = run("SliceLodElements", inputs, attributes, backend)
        assert_same(outputs, OPS["SliceLodElements"].evaluate(inputs, attributes))
        halves.append(ortops.lod.to_offsets(*outputs[:2]))
    assert len(halves[0][0]) == cut + 1
    assert [first + second[1:] for first, second in zip(*halves, strict=True)] == levels[level:]


@with_fixtures
@given(
    st.lists(
        st.lists(st.integers(-1, 3), min_size=1, max_size=4).map(sorted), min_size=1, max_size=3
    )
)
def test_back_ends_agree_on_which_lods_are_valid(backend, levels):
    attributes = {"level_begin": 0, "level_end": 1}
    try:
        expected = OPS["SliceLodLevels"].evaluate(flat(levels), attributes)
    except ValueError:
        with pytest.raises(Exception, match="SliceLodLevels: "):
            run("SliceLodLevels", flat(levels), attributes, backend)
    else:
        assert_same(run("SliceLodLevels", flat(levels), attributes, backend), expected)


@with_fixtures
@given(st.lists(st.integers(0, 4), max_size=5), st.lists(st.integers(0, 3), min_size=1, max_size=2))
def test_pad_undoes_unpad(backend, lengths, rest):
    x = np.random.default_rng(0).normal(size=(len(lengths), 4, *rest))
    x[np.arange(4) >= i64(lengths)[:, None]] = 0
    packed = run("SequenceUnpad", [x, i64(lengths)], backend=backend)
    assert_same(run("SequencePad", packed, {"padded_length": 4}, backend), [x, i64(lengths)])
