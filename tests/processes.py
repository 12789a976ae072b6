"""Runs Python source in a process of its own."""

import atexit
import functools
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from tests.support import ROOT

# onnxruntime-extensions would spend seconds importing these.
HIDE_TORCH = "import sys; sys.modules.update(torch=None, transformers=None)\n"
TIMEOUT = 600


@functools.cache
def _fork_server():
    # Not run as a file, which would put its folder on sys.path.
    source = Path(__file__).with_name("fork_server.py").read_text(encoding="utf-8")
    server = subprocess.Popen(
        [sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    atexit.register(server.communicate)
    return server


def _forked(source, arguments, cwd, env):
    server = _fork_server()
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        job = {
            "source": source,
            "arguments": arguments,
            "cwd": str(cwd or Path.cwd()),
            "env": dict(env or os.environ),
            "stdout": stdout.name,
            "stderr": stderr.name,
            "timeout": TIMEOUT,
        }
        print(json.dumps(job), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())


# Source that lets a process grow by half a gigabyte more, once it has imported what it needs.
CAP_MEMORY = """
import resource
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, used + 2**29))
"""


def refusals_under_a_memory_cap(importer, *paths):
    """The message of the ValueError that `convert` raises for each path."""
    source = f"""
for path in sys.argv[1:]:
    try:
        {importer}.convert(path)
    except ValueError as error:
        print(error)
"""
    return python(f"import {importer}{CAP_MEMORY}{source}", *paths).splitlines()


def python(source, *arguments, **options):
    """Returns what the source printed. Its process must exit cleanly."""
    done = outcome(source, *arguments, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def outcome(source, *arguments, cwd=None, env=None, with_torch=False, fresh=False):
    """The source can import `tests`, and has `sys`. Unless `fresh`, onnx is already imported."""
    prelude = f"import sys; sys.path.append({str(ROOT)!r})\n"
    if not with_torch:
        prelude += HIDE_TORCH
    source = prelude + textwrap.dedent(source)
    arguments = list(map(str, arguments))
    if fresh or sys.platform != "linux":
        command = [sys.executable, "-c", source, *arguments]
        return subprocess.run(
            command, cwd=cwd, env=env, capture_output=True, text=True, timeout=TIMEOUT
        )
    return _forked(source, arguments, cwd, env)
