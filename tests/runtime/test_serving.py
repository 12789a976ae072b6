"""What a server does to a session: threads, other ways to run, workers, long lives, low memory."""

import concurrent.futures
import os
import queue
import sys

import numpy as np
import onnxruntime
import pytest

import ortops
from tests.processes import python
from tests.runtime.requests import expect, model, request
from tests.support import ROOT, assert_same, i64, json_lines, run, threads

PRELUDE = """
import numpy as np, onnxruntime, ortops
from tests.runtime.requests import answer_in_worker, resident_megabytes
from tests.support import i64, threads
onnxruntime.set_default_logger_severity(4)
"""
linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="reads and caps memory as Linux does"
)


@pytest.fixture(scope="module")
def requests():
    return [request(number) for number in range(24)]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
def test_eight_threads_each_get_their_own_answer(mode, backend, requests):
    options = threads(2)
    options.execution_mode = getattr(onnxruntime.ExecutionMode, mode)
    session = ortops.session(model(), options, backend=backend)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        futures = [
            (pool.submit(session.run, None, feed), expected) for feed, expected in requests * 10
        ]
        for future, expected in futures:
            expect(future.result, expected, backend)


def test_run_async(backend, requests):
    session, answers = ortops.session(model(), threads(3), backend=backend), queue.Queue()
    for number, (feed, _) in enumerate(requests):
        session.run_async(None, feed, lambda *answer: answers.put(answer), number)
    for _ in requests:
        outputs, number, error = answers.get(timeout=60)

        def result(outputs=outputs, error=error):
            if error:
                raise RuntimeError(error)
            return outputs

        expect(result, requests[number][1], backend)


def test_io_binding_with_a_bound_buffer(backend, requests):
    session, path = ortops.session(model(), backend=backend), np.empty((40, 30), np.int64)
    for feed, expected in requests[:6]:
        binding = session.io_binding()
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("path", "cpu", 0, np.int64, path.shape, path.ctypes.data)
        binding.bind_output("tags")

        def outputs(binding=binding):
            session.run_with_iobinding(binding)
            return [path, binding.copy_outputs_to_cpu()[1]]

        expect(outputs, expected, backend)


@pytest.mark.slow
@linux_only
def test_memory_is_flat_over_many_calls(backend):
    calls = 100_000 if os.environ.get("ORTOPS_LARGE") else 20_000
    source = """
import contextlib
from tests.runtime.decoders import BAD, GOOD, plain
session = ortops.session(plain(), threads(1), backend=sys.argv[1])
for call in range(5_000 + int(sys.argv[2])):
    if call == 5_000:
        before = resident_megabytes()
    with contextlib.suppress(Exception):
        session.run(None, GOOD if call % 10 else BAD)
print(resident_megabytes() - before)
"""
    bytes_per_call = float(python(PRELUDE + source, backend, calls)) * 1e6 / calls
    assert bytes_per_call < 10


@pytest.mark.slow
@linux_only
def test_many_sessions_and_a_clean_exit(backend):
    source = """
import gc
from tests.runtime.decoders import GOOD, PATH, plain
for count in range(120):
    if count == 40:
        gc.collect()
        before = resident_megabytes()
    still_open_at_exit = ortops.session(plain(), threads(2), backend=sys.argv[1])
    assert (still_open_at_exit.run(None, GOOD)[0] == PATH).all()
gc.collect()
print(resident_megabytes() - before)
"""
    assert float(python(PRELUDE + source, backend, fresh=True)) < 16


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes(method, backend):
    source = """
import multiprocessing
from tests.processes import HIDE_TORCH
answer_in_worker(sys.argv[1], 0)
with multiprocessing.get_context(sys.argv[2]).Pool(2, exec, [HIDE_TORCH]) as pool:
    print(pool.starmap(answer_in_worker, [(sys.argv[1], number) for number in range(4)]))
"""
    assert python(PRELUDE + source, backend, method) == "[0, 1, 2, 3]\n"


@pytest.mark.slow
@linux_only
def test_running_out_of_memory_is_an_error(backend):
    source = """
import resource
from tests.support import one_node
def session_and_feed(*case):
    model, feed = one_node(*case)
    return ortops.session(model, threads(1), backend=sys.argv[1]), feed
pad, greedy = session_and_feed(
    "SequencePad", [np.ones((1, 512), "f"), i64([0, 1])], {"padded_length": 2**24}
)
ranks, long = session_and_feed(
    "CrfNBest", [np.zeros((2**21, 2), "f"), np.zeros((4, 2), "f")], {"n": 1024}
)
decode, narrow = session_and_feed(
    "CrfDecoding", [np.zeros((2**26, 1), "f2"), np.zeros((3, 1), "f2")]
)
with open("/proc/self/statm") as statm:
    resource.setrlimit(resource.RLIMIT_AS, [int(statm.read().split()[0]) * 4096 + 10**9] * 2)
for session, feed in ((pad, greedy), (ranks, long), (decode, narrow)):
    try:
        session.run(None, feed)
    except Exception as error:
        print(any(words in str(error) for words in ("memory", "bad_alloc")) or error)
print(decode.run(None, narrow | {"in0": narrow["in0"][:3]})[0].size)
"""
    assert python(PRELUDE + source, backend).split() == ["True", "True", "True", "3"]


def test_sizes_that_overflow_are_refused():
    values = np.empty((0, 2**50), np.float32)
    with pytest.raises(Exception, match=r"SequencePad: a size of .* exceeds 64 bits"):
        run("SequencePad", [values, i64([0, 0])], {"padded_length": 2**24})


def test_a_million_steps(instruction_set):
    rng = np.random.default_rng(0)
    truth = np.repeat(rng.integers(0, 5, 1000), 1000)
    emission = np.eye(5, dtype="f")[truth] - 1
    (path, score) = run("CrfDecoding", [emission, np.zeros((7, 5), "f")])
    assert_same([path[:, 0], score], [truth, np.zeros(1, "f")])


def test_ray_example_sets_its_safeguards_before_it_starts_a_cluster():
    source = """
        import os, pathlib, runpy, types
        def init(*_, **__):
            print(pathlib.Path("~/ray_bootstrap_config.yaml").expanduser().read_text(), *at_import)
            sys.exit()
        class StandIn(dict):
            def find_spec(self, name, *_):
                if name == "ray":
                    keys = "RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
                    at_import.extend(map(os.environ.get, keys))
                    return importlib.util.spec_from_loader(name, self)
            def create_module(self, spec):
                return types.SimpleNamespace(init=init)
            def exec_module(self, module):
                pass
        import importlib.util
        at_import = []
        sys.meta_path.insert(0, StandIn())
        sys.argv = sys.argv[1:]
        runpy.run_path(sys.argv[0], run_name="__main__")
    """
    printed = python(source, ROOT / "docs" / "examples" / "tag_with_ray.py", "in", "out")
    assert printed == "provider: {type: local}\n 0 0\n"


@pytest.mark.extras
def test_ray_example(tmp_path):
    pytest.importorskip("ray")
    pytest.importorskip("jieba")
    sentences = ["李明去年在上海交通大学学习计算机科学", "今天天气很好"]
    (tmp_path / "text.txt").write_text("\n".join(sentences * 300), encoding="utf-8")
    source = (
        "import runpy; sys.argv = sys.argv[1:]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    # The example's own safeguards over again, so that a fault in those sends nothing out.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    offline = {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    arguments = [
        ROOT / "docs" / "examples" / "tag_with_ray.py",
        tmp_path / "text.txt",
        tmp_path / "out",
    ]
    python(source, *arguments, "--actors", 2, env=os.environ | offline, fresh=True)
    rows = [row for path in (tmp_path / "out").iterdir() for row in json_lines(path)]
    assert len(rows) == 600
    found = [row["entities"] for row in rows if row["text"] == sentences[0]]
    assert {" ".join(f"{e['text']}/{e['type']}" for e in each) for each in found} == {
        "李明/PER 去年/TIME 在/p 上海交通大学/ORG 学习/v 计算机/n 科学/n"
    }


@pytest.mark.slow
@pytest.mark.skipif(
    not os.environ.get("ORTOPS_LARGE"), reason="needs 12 GB of memory; set ORTOPS_LARGE=1"
)
def test_more_than_two_billion_elements():
    # Pages of zeros take no memory until they are written.
    x = np.zeros((3, 2**10, 2**20 + 1), np.uint8)
    x[2, -1, -1] = 7
    values, offsets = run("SequenceUnpad", [x, i64([2**10, 1, 2**10])])
    assert (values.size > 2**31, values[-1, -1], np.count_nonzero(values), offsets[-1]) == (
        True,
        7,
        1,
        2**11 + 1,
    )
    del x, values

    emission = np.zeros((2**11 + 1, 2**17, 8), np.float32)
    emission[-1, -1, 5] = 3
    mask = np.zeros(emission.shape[:2], bool)
    mask[-1, -2:] = True
    path, score = run("CrfDecoding", [emission, np.zeros((10, 8), "f"), None, None, mask])
    assert (emission.size > 2**31, path[-1, -1], score[-1]) == (True, 5, 3)
