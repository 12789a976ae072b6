"""Converts CRFsuite's models, without CRFsuite. docs/crfsuite.md has the graph's inputs."""

from ortops.crfsuite._convert import convert
from ortops.crfsuite._feed import feed

__all__ = ["convert", "feed"]
