"""Every release gives the same results for the models in tests/data/v*/, which never change."""

import numpy as np
import onnx
import pytest

import ortops
from ortops._ops import OPS
from tests.cases import TABLES
from tests.support import DATA, assert_same, stock_session

MODELS = sorted(path for path in DATA.glob("v*/*.onnx") if path.suffixes == [".onnx"])
FALLBACK_MODELS = sorted(DATA.glob("v*/*.fallback.onnx"))


def assert_gives_the_saved_results(session, path):
    op = path.name.partition(".")[0]
    inputs = dict(np.load(path.with_name(f"{op}.inputs.npz")))
    outputs = dict(np.load(path.with_name(f"{op}.outputs.npz")))
    tightest = min((case.tolerance for case in TABLES[op] if case.tolerance), default=0)
    assert_same(session.run(list(outputs), inputs), outputs.values(), tightest)


def test_every_op_is_frozen():
    frozen = {(path.parent.name, path.stem) for path in MODELS}
    assert frozen == {(f"v{op.since_version}", name) for name, op in OPS.items()}
    assert FALLBACK_MODELS


@pytest.mark.parametrize("path", MODELS + FALLBACK_MODELS, ids=lambda path: path.stem)
def test_saved_model_gives_the_same_results(path, backend):
    assert_gives_the_saved_results(ortops.session(path, backend=backend), path)


@pytest.mark.parametrize("path", FALLBACK_MODELS, ids=lambda path: path.stem)
def test_saved_fallback_model_needs_no_library(path):
    assert_gives_the_saved_results(stock_session(onnx.load(path)), path)
