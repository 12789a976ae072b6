"""Imports the slowest dependencies once, and forks a process for each script that it is sent.

Neither ortops nor ONNX Runtime is loaded before the fork, and each script's process ends as any
interpreter does, so the order of imports and a clean exit can still be tested.

A job is a line of JSON on standard input, and its answer is a line with the exit status.
"""

import gc
import json
import os
import signal
import sys

import onnx_ir  # noqa: F401


def wait_for_own_job():
    """Returns only in a forked process."""
    for line in sys.stdin:
        child = os.fork()
        if child == 0:
            return json.loads(line)
        _, status = os.waitpid(child, 0)
        print(os.waitstatus_to_exitcode(status), flush=True)
    sys.exit()


def run(job):
    signal.alarm(job["timeout"])
    for descriptor, path in enumerate([os.devnull, job["stdout"], job["stderr"]]):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    os.chdir(job["cwd"])
    os.environ.clear()
    os.environ.update(job["env"])
    sys.argv[1:] = job["arguments"]
    exec(job["source"], {"__name__": "__main__"})


gc.freeze()
run(wait_for_own_job())
