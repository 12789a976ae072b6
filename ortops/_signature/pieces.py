"""What a tokenizer's pieces are to the words around them, as their spelling shows."""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Iterable

import numpy as np
import tokenizers

TOKENS = ("first", "all")  # The pieces of each word that a model may have been trained on.
AMOUNT_MARKS = ".,'\N{RIGHT SINGLE QUOTATION MARK}"  # Between digits, these do not end a word.


class PieceKind(enum.IntEnum):
    """The values are stored in files."""

    PLAIN = 0
    SPACED = 1  # It starts with a space.
    ENDS_IN_MARK = 2  # As "3." does.
    SPACED_AND_ENDS_IN_MARK = 3
    SPACE = 4  # One space alone, which belongs to the word after it.
    BLANK = 5  # Any other white space.
    SPECIAL = 6  # Put around every text, as [CLS] is.

    @classmethod
    def blanks(cls) -> list[PieceKind]:
        return [cls.SPACE, cls.BLANK]

    @classmethod
    def handing_on(cls) -> list[PieceKind]:
        """Models differ in whether they label these, or the piece after them."""
        return [cls.SPACE, cls.ENDS_IN_MARK, cls.SPACED_AND_ENDS_IN_MARK]


def is_byte_level(definition: str) -> bool:
    return "ByteLevel" in json.dumps(json.loads(definition)["pre_tokenizer"])


def piece_kinds(
    tokenizer: tokenizers.Tokenizer, byte_level: bool, frame: Iterable[int]
) -> np.ndarray:
    """By id."""
    # Byte-level BPE spells a space, a tab and the line ends with letters.
    spaces, others = (" Ġ", "ĉĊč") if byte_level else (" ▁", "")
    blank = re.compile(rf"[\s{spaces}{others}]+|<0x0[9AD]>")
    marks = tuple(AMOUNT_MARKS)
    vocabulary = tokenizer.get_vocab()
    kinds = np.zeros(max(vocabulary.values(), default=0) + 1, np.uint8)
    for piece, number in vocabulary.items():
        if blank.fullmatch(piece):
            kinds[number] = PieceKind.SPACE if piece in tuple(spaces) else PieceKind.BLANK
        else:
            kinds[number] = piece.startswith(tuple(spaces)) + 2 * piece.endswith(marks)
    kinds[[number for number in frame if number < len(kinds)]] = PieceKind.SPECIAL
    return kinds
