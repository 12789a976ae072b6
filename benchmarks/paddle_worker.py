"""Runs in an environment with paddlepaddle 2.6.2. For each npz path on standard input, times the job that it holds."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle.base import core
from paddle.base.proto import framework_pb2
from timing import microseconds


def decoding(job: Any) -> tuple[Callable[[], object], Callable[[], np.ndarray]]:
    """The bare op, with no executor around it."""
    scope, place = core.Scope(), core.CPUPlace()
    description = framework_pb2.OpDesc(type="crf_decoding")
    for slot, key in (("Emission", "emission"), ("Transition", "transition")):
        scope.var(key).get_tensor().set(job[key], place)
        description.inputs.add(parameter=slot, arguments=[key])
    scope.var("emission").get_tensor().set_lod([job["offsets"].tolist()])
    path = scope.var("path").get_tensor()
    description.outputs.add(parameter="ViterbiPath", arguments=["path"])
    op = core.Operator.create(description.SerializeToString())
    return lambda: op.run(scope, place), lambda: np.array(path)


def tagging(job: Any) -> tuple[Callable[[], object], Callable[[], np.ndarray]]:
    """A whole saved model, through Paddle's predictor."""
    config = paddle.inference.Config(str(job["model"]))
    config.disable_gpu()
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(1)
    predictor = paddle.inference.create_predictor(config)
    words = predictor.get_input_handle(predictor.get_input_names()[0])
    tags = predictor.get_output_handle(predictor.get_output_names()[0])
    ids, offsets, size = job["ids"], job["offsets"], int(job["batch"])
    cuts = [offsets[at : at + size + 1] for at in range(0, len(offsets) - 1, size)]
    batches = [(ids[cut[0] : cut[-1]], [(cut - cut[0]).tolist()]) for cut in cuts]

    def run() -> list[np.ndarray]:
        results = []
        for batch, lod in batches:
            words.copy_from_cpu(batch)
            words.set_lod(lod)
            predictor.run()
            results.append(tags.copy_to_cpu())
        return results

    return run, lambda: np.concatenate(run())


def main() -> None:
    for line in sys.stdin:
        with np.load(path := line.strip()) as job:
            run, result = tagging(job) if "model" in job else decoding(job)
            budget = float(job["budget"])
        elapsed = microseconds(run, budget)
        np.savez(path, result=result(), microseconds=elapsed)
        print("done", flush=True)


if __name__ == "__main__":
    main()
