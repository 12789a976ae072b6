"""Prints a digest of Viterbi's paths and scores for many problems, to compare two platforms.

The shapes reach each of the kernel's loops, on each instruction set that the processor has.
"""

import hashlib
import itertools
import os

import numpy as np
import onnxruntime

import ortops
from ortops import build
from ortops._runtime.native import instruction_sets

SHAPES = [(1, 300, 3), (2, 40, 9), (40, 30, 17), (9, 25, 57), (5, 12, 200), (1, 1100, 64)]


def problem(batch, steps, tags, dtype, is_banded):
    """Uniform numbers take no logarithm, so they are the same on every platform."""
    random = np.random.default_rng([batch, steps, tags])
    emission = (random.random((batch, steps, tags)) * 9).astype(dtype)
    transition = (random.random((tags + 2, tags)) * 9).astype(dtype)
    if is_banded:
        distance = abs(np.arange(tags)[:, None] - np.arange(tags))
        transition[2:][distance > 2] = -np.inf
    return emission, transition, random.integers(steps // 2, steps + 1, batch)


def digest(emission, transition, lengths):
    g = build.Graph()
    scores = g.input("emission", emission.dtype, emission.shape)
    path, score = build.crf_decoding(g, scores, transition, lengths=lengths)
    paths, path_scores = build.crf_n_best(g, scores, transition, 3, lengths=lengths)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    model = g.model(path=path, score=score, paths=paths, scores=path_scores)
    outputs = ortops.session(model, options).run(None, {"emission": emission})
    return hashlib.sha256(b"".join(output.tobytes() for output in outputs)).hexdigest()


if __name__ == "__main__":
    for name in instruction_sets():
        os.environ["ORTOPS_ISA"] = name
        for shape, dtype, is_banded in itertools.product(SHAPES, ("f2", "f4", "f8"), (False, True)):
            print(name, shape, dtype, is_banded, digest(*problem(*shape, dtype, is_banded)))
