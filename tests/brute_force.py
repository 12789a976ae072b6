"""The CRF ops by enumerating every path. Shares no code with the package."""

import itertools

import numpy as np


def ranked_paths(emission, transition):
    """Every (score, path), best first, with the contract's order of additions and of ties."""
    dtype = np.promote_types(emission.dtype, np.float32)
    emission, transition = emission.astype(dtype), transition.astype(dtype)
    if not len(emission):
        return [(dtype.type(0), ())]
    ranked = []
    for path in itertools.product(range(emission.shape[1]), repeat=len(emission)):
        score, order = transition[0, path[0]] + emission[0, path[0]], []
        for step in range(1, len(path)):
            score = score + transition[2 + path[step - 1], path[step]]
            order = [-score, path[step - 1], *order]
            score = score + emission[step, path[step]]
        score = score + transition[1, path[-1]]
        ranked.append(([-score, path[-1], *order], score + 0, path))
    return [(score, path) for _, score, path in sorted(ranked)]


def marginals(emission, transition):
    ranked = ranked_paths(emission.astype(np.float64), transition.astype(np.float64))
    log_partition = np.logaddexp.reduce([score for score, _ in ranked])
    result = np.zeros(emission.shape)
    for score, path in ranked:
        if score > -np.inf:
            result[np.arange(len(path)), list(path)] += np.exp(score - log_partition)
    return result, log_partition


def padded(op, emission, transition, mask, n=1, pad_value=0):
    """An op's outputs for a padded batch."""
    dtype = np.promote_types(emission.dtype, np.float32)
    if op == "CrfMarginals":
        outputs = np.zeros(emission.shape, dtype), np.zeros(len(emission), dtype)
        for b, keep in enumerate(mask):
            outputs[0][b, keep], outputs[1][b] = marginals(emission[b, keep], transition)
        return list(outputs)
    paths, scores = (
        np.full((*mask.shape, n), pad_value, np.int64),
        np.full((len(mask), n), -np.inf, dtype),
    )
    for b, keep in enumerate(mask):
        for rank, (score, path) in enumerate(ranked_paths(emission[b, keep], transition)[:n]):
            if score > -np.inf or op == "CrfDecoding":
                paths[b, keep, rank], scores[b, rank] = path, score
    return [paths, scores] if op == "CrfNBest" else [paths[..., 0], scores[:, 0]]
