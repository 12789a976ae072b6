"""Splits a text into the model's pieces, and groups those into words."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import tokenizers
from tokenizers import pre_tokenizers

from ortops._signature.tokenizer import parse_tokenizer

Text = str | Sequence[str]  # Running text, or its words.

_SURROGATE = re.compile("[\ud800-\udfff]")
_PAD_TOKENS = ("[PAD]", "<pad>")
_JOINER = "\N{ZERO WIDTH JOINER}"
_EMOJI = "(?:[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff][\ufe0f\u200d]*)+"
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


@dataclasses.dataclass(slots=True)
class WordPlace:
    first_piece: int
    end_piece: int
    begin: int  # In the text.
    end: int


@dataclasses.dataclass(frozen=True)
class Pieces:
    text: Text
    ids: np.ndarray  # Without the special tokens around them.
    words: list[WordPlace]

    def cut(self, begin: int, end: int) -> str:
        part = self.text[begin:end]
        return part if isinstance(part, str) else " ".join(part)

    @functools.cached_property
    def is_first(self) -> np.ndarray:
        """For each piece, whether it starts a word."""
        flags = np.zeros(len(self.ids), bool)
        flags[[word.first_piece for word in self.words if word.end_piece > word.first_piece]] = True
        return flags


@dataclasses.dataclass(frozen=True)
class Frame:
    """The special tokens, such as [CLS] and [SEP], around one entry that stands for a text."""

    ids: np.ndarray
    types: np.ndarray
    before: int  # The number of them before the text.

    @property
    def size(self) -> int:
        return len(self.ids) - 1

    def repeats(self, pieces: int) -> np.ndarray:
        """How often each entry stands in a row with so many pieces of text."""
        return np.where(np.arange(len(self.ids)) == self.before, pieces, 1)


class Splitter:
    def __init__(self, definition: str) -> None:
        tokenizer = parse_tokenizer(definition, "the model's tokenizer")
        self.pad_id = _pad_id(tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.frame = _frame(tokenizer)
        _read_special_tokens_as_text(tokenizer)
        if isinstance(tokenizer.model, tokenizers.models.WordPiece):
            # Or a name and the emoji after it would be one unknown piece.
            _also_split(tokenizer, _EMOJI, "isolated")
        self._tokenizer = tokenizer
        self._spells_spaces = "ByteLevel" in json.dumps(json.loads(definition)["pre_tokenizer"])

    def split(self, text: Text) -> Pieces:
        if isinstance(text, str):
            encoding = self._tokenizer.encode(_encodable(text), add_special_tokens=False)
            words = _find_words(text, encoding)
        else:
            encoding = self._encode_words(text)
            words = _given_words(len(text), encoding)
        ids = np.array(encoding.ids if words else [], np.int64)
        return Pieces(text, ids, words)

    def _encode_words(self, words: Sequence[str]) -> tokenizers.Encoding:
        spelt = [_encodable(word) for word in words]
        if self._spells_spaces:
            # There the space is part of a word's first piece. The first word's is the tokenizer's
            # own choice.
            spelt[1:] = [f" {word}" if word else "" for word in spelt[1:]]
        return self._tokenizer.encode(spelt, is_pretokenized=True, add_special_tokens=False)


def _encodable(text: str) -> str:
    """Python's strings may hold half of a surrogate pair, and the tokenizer's may not."""
    return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def _pad_id(tokenizer: tokenizers.Tokenizer) -> int:
    known = [tokenizer.token_to_id(token) for token in _PAD_TOKENS]
    if tokenizer.padding:
        known.append(tokenizer.padding["pad_id"])
    return next((each for each in known if each is not None), 0)


def _frame(tokenizer: tokenizers.Tokenizer) -> Frame:
    one_piece = tokenizers.Encoding()
    marker = 2**32 - 1
    one_piece.pad(1, pad_id=marker)
    framed = tokenizer.post_process(one_piece)
    return Frame(np.array(framed.ids), np.array(framed.type_ids), framed.ids.index(marker))


def _read_special_tokens_as_text(tokenizer: tokenizers.Tokenizer) -> None:
    tokenizer.encode_special_tokens = True
    # That is not enough where they are in the vocabulary too, as SentencePiece's are. So each is
    # cut after its first character.
    added = tokenizer.get_added_tokens_decoder().values()
    spellings = [token.content for token in added if token.special and len(token.content) > 1]
    if not spellings:
        return
    pattern = "|".join(f"{re.escape(each[0])}(?={re.escape(each[1:])})" for each in spellings)
    _also_split(tokenizer, pattern, "merged_with_previous")


def _also_split(tokenizer: tokenizers.Tokenizer, pattern: str, behavior: str) -> None:
    cut = pre_tokenizers.Split(tokenizers.Regex(pattern), behavior)
    own = tokenizer.pre_tokenizer
    tokenizer.pre_tokenizer = cut if own is None else pre_tokenizers.Sequence([own, cut])


def _given_words(count: int, encoding: tokenizers.Encoding) -> list[WordPlace]:
    edges = np.searchsorted(np.array(encoding.word_ids), np.arange(count + 1)).tolist()
    return [WordPlace(edges[at], edges[at + 1], at, at + 1) for at in range(count)]


@functools.lru_cache(maxsize=2**14)
def _is_mark(character: str) -> bool:
    """Whether it only changes the character before it, as an accent or a skin tone does."""
    is_skin_tone = "\U0001f3fb" <= character <= "\U0001f3ff"
    return is_skin_tone or character == _JOINER or unicodedata.category(character)[0] == "M"


@functools.lru_cache(maxsize=2**14)
def _stands_alone(character: str) -> bool:
    """Whether a word may end beside it with no space."""
    is_sign = unicodedata.category(character)[0] in "PS"
    return is_sign or unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def _starts_word(text: str, last: WordPlace, begin: int) -> bool:
    """The tokenizer's own words will not do.

    SentencePiece's keep the punctuation beside them, and byte-level BPE's end at a digit or a mark.
    """
    if begin < last.end:  # A further byte of one character, or a mark that the word has taken.
        return False
    if any(character.isspace() for character in text[last.end : begin]):
        return True
    before = last.end - 1
    while before > last.begin and _is_mark(text[before]):
        before -= 1
    return _stands_alone(text[before]) or _stands_alone(text[begin])


def _past_marks(text: str, end: int) -> int:
    """A tokenizer that strips accents leaves them out of its offsets."""
    while end < len(text) and not text[end].isspace():
        joins_emoji = text[end - 1] == _JOINER and unicodedata.category(text[end]) == "So"
        if not _is_mark(text[end]) and not joins_emoji:
            break
        end += 1
    return end


def _find_words(text: str, encoding: tokenizers.Encoding) -> list[WordPlace]:
    words: list[WordPlace] = []
    opening = 0  # The piece at which a new word would start: its space may be a piece of its own.
    previous_group = None
    was_blank = False
    places = zip(encoding.offsets, encoding.word_ids, strict=True)
    for piece, ((begin, end), group) in enumerate(places):
        if not was_blank or group != previous_group:
            opening = piece
        previous_group = group
        covered = text[begin:end]
        was_blank = not covered.strip()
        if was_blank:
            continue

        end = begin + len(covered.rstrip())
        begin += len(covered) - len(covered.lstrip())
        if not words or _starts_word(text, words[-1], begin):
            words.append(WordPlace(opening, piece, begin, begin))
        word = words[-1]
        word.end_piece = piece + 1
        word.end = _past_marks(text, max(end, word.end))
    return words
