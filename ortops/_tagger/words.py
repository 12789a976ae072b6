"""Says where words begin and end in a text, and where no entity may go on."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterable

from ortops._signature.pieces import AMOUNT_MARKS, PieceKind

# Control codes, zero-width spaces, and all white space but tabs and line ends. Tokenizers delete
# some of these, which joins two words, or shifts the offsets of all that follows.
_ODD_SPACE = re.compile("[^\\S \t\n\r]|[\0-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff]")
_COLOUR_CODE = re.compile("\x1b\\[[0-9;]{0,30}m")  # Its last letter would join the word after it.
_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE_END = re.compile("\r\n|[\n\r\v\x85\u2028]")
_ALWAYS_PARTS = re.compile("[\t\f\u2029]")
_JOINER = "\N{ZERO WIDTH JOINER}"
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_BLANKS = frozenset(PieceKind.blanks())
_SPACED = frozenset({PieceKind.SPACED, PieceKind.SPACED_AND_ENDS_IN_MARK})


def cleaned(text: str) -> str:
    """Of the same length. A string may hold half a surrogate pair, which a tokenizer refuses."""
    text = _COLOUR_CODE.sub(lambda code: " " * len(code[0]), text)
    return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", _ODD_SPACE.sub(" ", text))


def parts_entities(gap: str) -> bool:
    """Whether what lies between two words holds a tab, an empty line or a page break."""
    return bool(_ALWAYS_PARTS.search(gap)) or len(_LINE_END.findall(gap)) > 1


@functools.lru_cache(maxsize=2**14)
def _is_mark(character: str) -> bool:
    """Whether it only changes the character before it, as an accent or a skin tone does."""
    is_skin_tone = "\U0001f3fb" <= character <= "\U0001f3ff"
    is_later_jamo = "\u1160" <= character <= "\u11ff"  # NFC makes one syllable of two or three.
    is_combining = unicodedata.category(character)[0] == "M"
    return is_skin_tone or is_later_jamo or is_combining or character == _JOINER


@functools.lru_cache(maxsize=2**14)
def _stands_alone(character: str) -> bool:
    """Whether a word may end beside it with no space."""
    is_sign = unicodedata.category(character)[0] in "PS"
    return is_sign or unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


@functools.lru_cache(maxsize=2**14)
def _is_invisible(character: str) -> bool:
    return character.isspace() or unicodedata.category(character) == "Cf"


def _is_in_amount(text: str, at: int) -> bool:
    is_between_digits = at > 0 and text[at - 1].isdigit() and text[at + 1 : at + 2].isdigit()
    return is_between_digits and text[at] in AMOUNT_MARKS


def _parts_words(text: str, last_begin: int, last_end: int, begin: int) -> bool:
    """The tokenizer's own words will not do.

    SentencePiece's keep the punctuation beside them, Llama's are whole texts, and byte-level BPE's
    end at a digit or a mark.
    """
    if any(map(str.isspace, text[last_end:begin])):
        return True
    before = last_end - 1
    while before > last_begin and _is_mark(text[before]):
        before -= 1
    if _is_in_amount(text, before) or _is_in_amount(text, begin):
        return False
    return _stands_alone(text[before]) or _stands_alone(text[begin])


def _past_marks(text: str, end: int) -> int:
    """A tokenizer that strips or composes accents leaves them out of its offsets."""
    while end < len(text) and not text[end].isspace():
        joins_emoji = text[end - 1] == _JOINER and unicodedata.category(text[end]) == "So"
        if not _is_mark(text[end]) and not joins_emoji:
            break
        end += 1
    return end


def find_words(
    text: str, offsets: Iterable[tuple[int, int]], kinds: Iterable[int]
) -> list[list[int]]:
    """For each word: its first piece, the end of its pieces, and its begin and end in the text."""
    words: list[list[int]] = []
    kind = PieceKind.BLANK.value
    for piece, ((begin, end), own_kind) in enumerate(zip(offsets, kinds, strict=True)):
        kind_before, kind = kind, own_kind
        if kind in _BLANKS:  # Its offsets may be those of the character after it.
            continue
        while begin < end and _is_invisible(text[begin]):
            begin += 1
        while begin < end and _is_invisible(text[end - 1]):
            end -= 1
        if begin == end:
            continue

        last = words[-1] if words else None
        # A further byte of one character, or a mark that the word has taken, starts none.
        is_new = last is None or begin >= last[3]
        is_spaced = kind in _SPACED or kind_before in _BLANKS
        if last is None or (is_new and (is_spaced or _parts_words(text, last[2], last[3], begin))):
            has_own_space = kind_before == PieceKind.SPACE and kind not in _SPACED
            last = [piece - has_own_space, piece, begin, begin]
            words.append(last)
        last[1] = piece + 1
        last[3] = _past_marks(text, max(end, last[3]))
    return words
