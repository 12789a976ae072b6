"""usaddress's model on made-up addresses: the converted graph beside python-crfsuite.

Each side gives every item's label, and that label's marginal. All run on one thread.
"""

from __future__ import annotations

import argparse
import json
import random
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import pycrfsuite
import usaddress
from timing import microseconds

import ortops
import ortops.crfsuite

Tagged = tuple[list[str], list[float]]  # Of all items, end to end.

_PARTS = (
    ("", "", "", "Acme Tools, ", "c/o The Library, ", "PO Box 12, "),
    ("1", "27", "350", "1600", "4120B", "98 1/2"),
    ("", "", " N", " South", " SW"),
    (" Main", " Oak", " 5th", " Lake Shore", " Old Mill", " Route 9"),
    (" St", " Ave.", " Boulevard", " Rd", " Dr", ""),
    ("", "", ", Apt 4", " Suite 200", " #12"),
    (", Springfield", ", New York", " Santa Fe", ", Salem"),
    (", IL", " NY", ", New Mexico", " OR"),
    ("", " 60601", " 10001-2345", " 97301"),
)


def addresses(count: int) -> list[list[dict[str, Any]]]:
    """As usaddress's own features."""
    chance = random.Random(0)
    texts = ["".join(map(chance.choice, _PARTS)) for _ in range(count)]
    return [usaddress.tokens2features(usaddress.tokenize(text)) for text in texts]


def by_crfsuite(tagger: pycrfsuite.Tagger, sequences: Sequence[Any]) -> Tagged:
    labels: list[str] = []
    confidences: list[float] = []
    for sequence in sequences:
        tags = tagger.tag(sequence)
        labels += tags
        confidences += [tagger.marginal(tag, at) for at, tag in enumerate(tags)]
    return labels, confidences


def by_ortops(session: onnxruntime.InferenceSession, names: np.ndarray, feed: dict) -> Tagged:
    path, marginals = session.run(None, feed)
    confidences = np.take_along_axis(marginals, path, 1)
    return names[path.ravel()].tolist(), confidences.ravel().tolist()


def with_feed(session: onnxruntime.InferenceSession, names: np.ndarray, sequences: list) -> Tagged:
    return by_ortops(session, names, ortops.crfsuite.feed(sequences))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()

    tagger = pycrfsuite.Tagger()
    tagger.open(usaddress.MODEL_PATH)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = ortops.session(ortops.crfsuite.convert(usaddress.MODEL_PATH), options)
    metadata = session.get_modelmeta().custom_metadata_map
    names = np.array(json.loads(metadata["ortops.labels"]), object)

    print("| Addresses | Input | python-crfsuite, us an item | ortops | Speed-up |")
    print("|---|---|---|---|---|")
    for count in (256, 1):
        sequences = addresses(count)
        prepared = [pycrfsuite.ItemSequence(sequence) for sequence in sequences]
        from_dicts = partial(by_crfsuite, tagger, sequences)
        from_feed = partial(by_ortops, session, names, ortops.crfsuite.feed(sequences))
        pairs = {
            "dicts": (from_dicts, partial(with_feed, session, names, sequences)),
            "dicts; a ready feed": (from_dicts, from_feed),
            "ItemSequences; a ready feed": (partial(by_crfsuite, tagger, prepared), from_feed),
        }
        for title, (theirs, ours) in pairs.items():
            print(f"| {count} | {title} | {compare(theirs, ours, arguments.rounds)} |")


def compare(theirs: Callable[[], Tagged], ours: Callable[[], Tagged], rounds: int) -> str:
    """The two take turns, so that a busy moment slows both."""
    their_labels, their_confidences = theirs()
    labels, confidences = ours()
    assert labels == their_labels
    np.testing.assert_allclose(confidences, their_confidences, atol=1e-9)
    times = [(microseconds(theirs), microseconds(ours)) for _ in range(rounds)]
    their_time, our_time = (min(each) / len(labels) for each in zip(*times, strict=True))
    ratio = statistics.median(their / our for their, our in times)
    return f"{their_time:.1f} | {our_time:.1f} | {ratio:.2f}x"


if __name__ == "__main__":
    main()
