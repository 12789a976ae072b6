"""Runs in an environment with paddlepaddle 2.6.2.

For each npz path on standard input, times the job that it holds, and writes the answer over it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import paddle
from paddle.base import core
from paddle.base.proto import framework_pb2
from timing import microseconds

Job = Mapping[str, np.ndarray]


class Task(NamedTuple):
    run: Callable[[], object]  # What is timed.
    result: Callable[[], np.ndarray]


def decoding(job: Job) -> Task:
    """The bare op, with no executor around it."""
    scope = core.Scope()
    place = core.CPUPlace()
    description = framework_pb2.OpDesc(type="crf_decoding")
    for slot, key in (("Emission", "emission"), ("Transition", "transition")):
        scope.var(key).get_tensor().set(job[key], place)
        description.inputs.add(parameter=slot, arguments=[key])
    scope.var("emission").get_tensor().set_lod([job["offsets"].tolist()])
    path = scope.var("path").get_tensor()
    description.outputs.add(parameter="ViterbiPath", arguments=["path"])
    op = core.Operator.create(description.SerializeToString())
    return Task(run=lambda: op.run(scope, place), result=lambda: np.array(path))


def tagging(job: Job) -> Task:
    """A whole saved model, through Paddle's predictor."""
    config = paddle.inference.Config(str(job["model"]))
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(1)
    predictor = paddle.inference.create_predictor(config)
    words = predictor.get_input_handle(predictor.get_input_names()[0])
    tags = predictor.get_output_handle(predictor.get_output_names()[0])

    ids = job["ids"]
    offsets = job["offsets"]
    size = int(job["batch"])
    batches = []
    for first in range(0, len(offsets) - 1, size):
        cut = offsets[first : first + size + 1]
        lod = [(cut - cut[0]).tolist()]
        batches.append((ids[cut[0] : cut[-1]], lod))

    def run() -> list[np.ndarray]:
        results = []
        for batch, lod in batches:
            words.copy_from_cpu(batch)
            words.set_lod(lod)
            predictor.run()
            results.append(tags.copy_to_cpu())
        return results

    return Task(run, result=lambda: np.concatenate(run()))


def main() -> None:
    for line in sys.stdin:
        path = line.strip()
        with np.load(path) as job:
            task = tagging(job) if "model" in job else decoding(job)
            budget = float(job["budget"])
        elapsed = microseconds(task.run, budget)
        np.savez(path, result=task.result(), microseconds=elapsed)
        print("done", flush=True)


if __name__ == "__main__":
    main()
