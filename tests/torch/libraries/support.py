"""Toy text, and ways to run an export and the manual."""

import json
import re

import ortops
from tests.support import ROOT

SAMPLE = ["Ada met Bob", "Bob lives in Rome now", "Rome"]
# Other sizes than the sample's, not in order of length, with ties and with unknown words.
BATCHES = [
    ["Ada"],
    ["in Rome", "Ada met Bob in Rome and then Zoë met Ada in Constantinople now"],
    ["now", "Bob met Ada", "ADA lives", "a b c d e f g", "Rome in Rome", "met", "Oslo and Bob"],
]


def run(model, feed, output="path"):
    return ortops.session(model).run([output], feed)[0]


def labelled(model, feed):
    """For each row, the labels of its tags."""
    labels = json.loads({each.key: each.value for each in model.metadata_props}["ortops.labels"])
    rows = zip(run(model, feed), feed["lengths"], strict=True)
    return [[labels[tag] for tag in path[:length]] for path, length in rows]


def run_snippet(heading, **names):
    """Runs the code under a heading of the manual's page, and returns its variables."""
    page = (ROOT / "docs" / "libraries.md").read_text(encoding="utf-8")
    exec(re.search(rf"^## {heading}\n.*?^```py\n(.*?)^```", page, re.S | re.M)[1], names)
    return names
