"""The decoding problem of the pitch tracker pYIN, as librosa builds and solves it."""

from __future__ import annotations

import numpy as np
from peers import Result
from problems import Problem
from timing import microseconds

from ortops import transitions

_PITCHES = 601  # From C2 to C7, in tenths of a semitone. Each is a voiced and an unvoiced state.
_BAND = 51
_FRAMES = 300
_TINY = np.finfo(np.float64).tiny  # librosa adds this before it takes logarithms.


def _probabilities() -> tuple[np.ndarray, np.ndarray]:
    """Of each state in each frame, and of each move."""
    import librosa.sequence

    glide = librosa.sequence.transition_local(_PITCHES, _BAND, window="triangle", wrap=False)
    moves = np.kron(librosa.sequence.transition_loop(2, 0.99), glide)
    rng = np.random.default_rng(0)
    melody = np.cumsum(rng.integers(-6, 7, _FRAMES)) + _PITCHES // 2
    frames = np.zeros((_FRAMES, 2 * _PITCHES))
    for frame, pitch in zip(frames, melody, strict=True):
        frame[rng.integers(_PITCHES, size=3)] = rng.uniform(0, 0.1, 3)
        frame[pitch % _PITCHES] = rng.uniform(0, 0.7)
        frame[_PITCHES:] = (1 - frame.sum()) / _PITCHES
    return frames, moves


def problem() -> Problem:
    frames, moves = _probabilities()
    start = np.full(len(moves), 1 / len(moves))
    transition = transitions.from_hmm(moves + _TINY, start)
    return Problem(np.log(frames + _TINY)[None], transition, np.array([_FRAMES]))


def by_librosa(_: Problem) -> Result:
    """With the logarithms that it takes itself."""
    import librosa.sequence

    frames, moves = _probabilities()
    path = librosa.sequence.viterbi(frames.T, moves)  # The first call compiles it.
    return Result(microseconds(lambda: librosa.sequence.viterbi(frames.T, moves)), path)
