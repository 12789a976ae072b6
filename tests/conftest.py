import gc
import os
import re
import sys
from pathlib import Path

# Newer ONNX Runtimes report to Microsoft from every process.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The idle threads of NumPy and torch spin, on cores that other tests need.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import hypothesis
import onnxruntime
import pytest

from ortops._runtime.native import instruction_sets

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")
onnxruntime.set_default_logger_severity(4)  # Expected failures would flood the log.


class _OptionsThatDoNotSpin(onnxruntime.SessionOptions):
    def __init__(self):
        super().__init__()
        self.add_session_config_entry("session.intra_op.allow_spinning", "0")


# So do those of a session.
onnxruntime.SessionOptions = _OptionsThatDoNotSpin


def _is_quick(config):
    return config.getoption("markexpr").startswith("not slow")


def pytest_configure(config):
    if _is_quick(config):  # onnxruntime-extensions would spend seconds importing these.
        sys.modules.update(torch=None, transformers=None)


def pytest_ignore_collect(collection_path, config):
    """Merely importing a file that is all extras takes seconds."""
    if _is_quick(config) and collection_path.match("test_*.py"):
        source = collection_path.read_text(encoding="utf-8")
        return bool(re.search(r"^pytestmark = .*mark\.extras", source, re.M)) or None
    return None


def pytest_collection_modifyitems(items):
    """Puts the long tests first and the case tables last, so that the workers finish together."""
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        if marks & {"extras", "opsets"} or "shared_data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)

    def turn(item):
        if item.path.name == "test_cases.py":
            return 2
        return 0 if item.get_closest_marker("slow") else 1

    items.sort(key=turn)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection of garbage walks torch and thousands of tests.


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("ORTOPS_NO_SKIPS"):
        report.outcome, report.longrepr = (
            "failed",
            f"skipped, but ORTOPS_NO_SKIPS is set: {report.longrepr}",
        )
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("ORTOPS_DATA"):
        pytest.skip("ORTOPS_DATA does not name the folder of other people's models and text")
    return Path(os.environ["ORTOPS_DATA"])


@pytest.fixture(params=["native", "extensions", "portable"])
def backend(request):
    if request.param == "extensions":
        pytest.importorskip("onnxruntime_extensions")
    return request.param


@pytest.fixture
def quantization():
    if onnxruntime.__version__.startswith("1.18."):
        pytest.skip("this ONNX Runtime's quantiser needs an older onnx than ortops does")
    return pytest.importorskip("onnxruntime.quantization")


@pytest.fixture(params=instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("ORTOPS_ISA", request.param)
    return request.param
