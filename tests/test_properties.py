"""Seeded random inputs against brute force, against the reference, and against shape inference."""

import brute_force
import numpy as np
import onnx
import pytest
from cases import TABLES
from cases.lod import flat
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import assert_same, i64, one_node, run, threads

import ortops
from ortops._backends import native
from ortops._ops import OPS

with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
CRF_OPS = {"CrfDecoding": {}, "CrfNBest": {"n": 7}, "CrfMarginals": {}}


@st.composite
def crf_problems(draw, batches, steps, tags):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    batch, length, size = draw(batches), draw(steps), draw(tags)
    dtype = draw(st.sampled_from([np.float32, np.float64, np.float16]))

    def scores(*shape):
        # Whole numbers tie; the mix of magnitudes ties only after rounding; large emissions allow pruning.
        kinds = [rng.normal(size=shape), rng.integers(-1, 2, shape), 30 * rng.normal(size=shape)]
        values = draw(st.sampled_from([*kinds, rng.choice([1e-4, 2e-4, 4096.0], shape)]))
        return np.where(rng.random(shape) < draw(st.sampled_from([0, 0, 0.2, 0.7])), -np.inf, values).astype(dtype)

    return (
        scores(batch, length, size),
        scores(size + 2, size),
        rng.random((batch, length)) < draw(st.sampled_from([1, 0.7])),
    )


@pytest.mark.parametrize("op", CRF_OPS)
@with_fixtures
@given(crf_problems(st.integers(1, 3), st.integers(0, 5), st.integers(1, 3)))
def test_brute_force(op, backend, problem):
    emission, transition, mask = problem
    expected = brute_force.padded(op, emission, transition, mask, **CRF_OPS[op])
    inputs, tolerance = [emission, transition, None, None, mask], 1e-5 * (op == "CrfMarginals")
    assert_same(run(op, inputs, CRF_OPS[op], backend), expected, tolerance)
    assert_same(OPS[op].evaluate(inputs, CRF_OPS[op]), expected, tolerance)


@pytest.mark.parametrize("op", CRF_OPS)
@with_fixtures
@given(crf_problems(st.sampled_from([1, 2, 3, 7, 17, 37]), st.integers(1, 20), st.integers(2, 70)))
def test_every_vector_width_and_thread_count(op, instruction_set, problem):
    emission, transition, mask = problem
    inputs = [emission, transition, None, None, mask]
    alone = run(op, inputs, CRF_OPS[op], options=threads(1))
    assert_same(alone, OPS[op].evaluate(inputs, CRF_OPS[op]), 2e-5 * (op == "CrfMarginals"))
    assert_same(run(op, inputs, CRF_OPS[op], options=threads(3), constants=[1]), alone)


@pytest.mark.parametrize("tags", [129, 256, 1000])
@pytest.mark.parametrize("spread", [1, 20])
def test_many_tags(tags, spread, instruction_set):
    rng = np.random.default_rng(tags)
    emission, transition = spread * rng.normal(size=(67, 3, tags)), rng.normal(size=(tags + 2, tags))
    inputs = [emission.astype("f"), transition.astype("f"), rng.integers(0, 4, 67)]
    assert_same(run("CrfDecoding", inputs, options=threads(2)), OPS["CrfDecoding"].evaluate(inputs, {}))


def test_every_half_is_widened_exactly(instruction_set):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[halves < np.inf]
    emission = np.full((len(halves), 1, 19), -np.inf, np.float16)
    emission[np.arange(len(halves)), 0, np.arange(len(halves)) % 19] = halves
    _, score = native.run(OPS["CrfDecoding"], [emission, np.zeros((21, 19), np.float16)], {})
    np.testing.assert_array_equal(score, halves.astype(np.float32))


def test_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("ORTOPS_ISA", "mmx")
    with pytest.raises(Exception, match=r"ORTOPS_ISA is 'mmx', but this processor runs .*baseline"):
        run("CrfDecoding", TABLES["CrfDecoding"][0].inputs)


@st.composite
def nested_lengths(draw):
    levels = [draw(st.lists(st.integers(0, 3), min_size=1, max_size=4))]
    for _ in range(draw(st.integers(0, 2))):
        levels.append(draw(st.lists(st.integers(0, 3), min_size=sum(levels[-1]), max_size=sum(levels[-1]))))
    return levels


@with_fixtures
@given(nested_lengths(), st.data())
def test_two_slices_hold_every_sequence_once(backend, lengths, data):
    lod = ortops.lod.from_lengths(lengths)
    levels = ortops.lod.to_offsets(*lod)
    level = data.draw(st.sampled_from([index for index, offsets in enumerate(levels) if len(offsets) > 1]))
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
@given(st.lists(st.lists(st.integers(-1, 3), min_size=1, max_size=4).map(sorted), min_size=1, max_size=3))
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


@pytest.mark.parametrize("op", TABLES)
@given(st.data())
def test_inferred_shapes_agree_with_real_outputs(op, data):
    """Whatever part of the inputs' shapes is hidden, inference claims nothing false."""
    good = [case for case in TABLES[op] if not isinstance(case.expected, str) and "bfloat16" not in case.name]
    case = data.draw(st.sampled_from(good))

    def blurred(shape):
        dims = [data.draw(st.sampled_from([size, None, f"n{size}"])) for size in shape]
        return data.draw(st.sampled_from([dims, dims, None]))

    shapes = [x is not None and blurred(x.shape) for x in case.inputs]
    constants = [index for index in range(1, len(shapes)) if data.draw(st.booleans())]
    model, feed = one_node(op, case.inputs, case.attributes, shapes=shapes, constants=constants)
    model = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    for value, real in zip(model.graph.output, ortops.session(model).run(None, feed), strict=True):
        tensor = value.type.tensor_type
        assert tensor.elem_type == onnx.helper.np_dtype_to_tensor_dtype(real.dtype)
        for dim, size in zip(tensor.shape.dim, real.shape, strict=tensor.HasField("shape")):
            assert dim.dim_param.startswith("unk") or (dim.dim_param or f"n{dim.dim_value}") == f"n{size}"
