"""Makes the [K+2,K] `transition` of the CRF ops, from other libraries' weights and from labels.

Weights are anything that NumPy can read, or torch tensors. Double stays double; everything else
becomes float.
"""

from __future__ import annotations

from collections.abc import Iterable

from ortops._labels.reading import Labels, read_labels
from ortops._labels.schemes import parse_labels
from ortops._weights.packing import (
    constrain,
    from_allennlp,
    from_flair,
    from_hmm,
    from_paddle_viterbi,
    from_pytorch_crf,
    from_tensorflow_addons,
    pack,
)

__all__ = [
    "constrain",
    "entity_types",
    "from_allennlp",
    "from_flair",
    "from_hmm",
    "from_paddle_viterbi",
    "from_pytorch_crf",
    "from_tensorflow_addons",
    "pack",
    "read_labels",
]


def entity_types(
    labels: Labels, *, scheme: str | None = None, outside: Iterable[str] = ()
) -> list[str]:
    """The entity types in the order in which `labels` first name them.

    The last column of spans indexes this.
    """
    return parse_labels(read_labels(labels), scheme, outside).entity_types
