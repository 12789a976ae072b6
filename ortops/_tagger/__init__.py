"""Text in, entities out.

A text becomes `pieces` and `words`, and a long one several sections. The `encoder` scores the
pieces, window by window, and the `windows` are joined. The `decoder` then reads each section whole.
"""

from ortops._tagger.results import Entity, Word, redact
from ortops._tagger.tagger import Tagger

__all__ = ["Entity", "Tagger", "Word", "redact"]
