"""Splits a text into the model's pieces and into words, a bounded part at a time."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence

import numpy as np
import tokenizers
from tokenizers import pre_tokenizers

from ortops._signature.pieces import is_byte_level, piece_kinds
from ortops._signature.tokenizer import parse_tokenizer
from ortops._tagger.words import cleaned, find_words

Text = str | Sequence[str]  # Running text, or its words.

# tokenizers takes up to a kilobyte a character, and aborts the process if it does not get them.
_CHARACTERS_IN_A_PART = 4096
_CONTEXT = 128  # Characters to either side of a part, so that its edges change no piece.
_PAD_TOKENS = ("[PAD]", "<pad>")
_EMOJI = "(?:[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff][\ufe0f\u200d]*)+"
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_RARE_LETTER = r"[\p{Latin}\p{Greek}\p{Cyrillic}&&\P{ASCII}]"
_RARE_SIGN = rf"[\p{{P}}\p{{S}}{_UNSPACED}&&\P{{ASCII}}&&[^▁]]"


@dataclasses.dataclass(frozen=True)
class Pieces:
    """Some consecutive words of a text."""

    ids: np.ndarray  # Without the special tokens around them.
    words: np.ndarray  # [W,4]: the first piece, the end of the pieces, the begin and the end.

    @staticmethod
    def of(ids: Sequence[int], words: Sequence[Sequence[int]]) -> Pieces:
        return Pieces(np.array(ids, np.int64), np.array(words, np.int64).reshape(-1, 4))

    @property
    def is_first(self) -> np.ndarray:
        """For each piece, whether it starts a word."""
        firsts, ends = self.words[:, :2].T
        flags = np.zeros(len(self.ids), bool)
        flags[firsts[ends > firsts]] = True
        return flags

    def joined(self, later: Pieces) -> Pieces:
        shift = np.array([1, 1, 0, 0]) * len(self.ids)
        return Pieces(np.append(self.ids, later.ids), np.vstack([self.words, later.words + shift]))

    def between(self, first_word: int, end_word: int) -> Pieces:
        """With any blank pieces after those words, and before the first word of all."""
        edges = np.concatenate([[0], self.words[1:, 0], [len(self.ids)]])
        start, stop = edges[first_word], edges[end_word]
        return Pieces(self.ids[start:stop], self.words[first_word:end_word] - [start, start, 0, 0])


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
        tokenizer.post_processor = None  # It would trim the offsets, and sometimes too far.
        _read_special_tokens_as_text(tokenizer)
        if isinstance(tokenizer.model, tokenizers.models.WordPiece):
            # Or a name and the emoji after it would be one unknown piece.
            _also_split(tokenizer, _EMOJI, "isolated")
        if isinstance(tokenizer.model, tokenizers.models.Unigram):
            # It joins unknown characters into one piece, even across the end of a word.
            edges = f"{_RARE_LETTER}(?={_RARE_SIGN})|{_RARE_SIGN}(?={_RARE_LETTER})"
            _also_split(tokenizer, edges, "merged_with_previous")
        self._tokenizer = tokenizer
        self._spells_spaces = is_byte_level(definition)
        self.kinds = piece_kinds(tokenizer, self._spells_spaces, self.frame.ids)

    def split(self, text: Text) -> Iterator[Pieces]:
        return self._of_text(text) if isinstance(text, str) else self._of_words(text)

    def _of_text(self, text: str) -> Iterator[Pieces]:
        done = 0  # All words before here have been given.
        while done < len(text):
            limit = done + _CHARACTERS_IN_A_PART
            seen = self._encode(text, max(done - _CONTEXT, 0), limit + _CONTEXT)
            begins, ends = seen.words[:, 2:].T
            first = int(np.searchsorted(ends, done, side="right"))
            begins[first:] = begins[first:].clip(min=done)
            is_last = limit + _CONTEXT >= len(text)
            end = len(ends) if is_last else int(np.searchsorted(ends, limit))
            if first == end < len(ends) and begins[first] == done:
                end += 1  # A word that is longer than a part is cut.
            if first < end:
                yield seen.between(first, end)
            if is_last:
                return
            done = int(begins[end] if end < len(ends) else ends.max(initial=limit))

    def _encode(self, text: str, begin: int, end: int) -> Pieces:
        part = cleaned(text[begin:end])
        encoding = self._tokenizer.encode(part, add_special_tokens=False)
        ids = encoding.ids
        pieces = Pieces.of(ids, find_words(part, encoding.offsets, self.kinds[ids].tolist()))
        pieces.words[:, 2:] += begin
        return pieces

    def _of_words(self, words: Sequence[str]) -> Iterator[Pieces]:
        first = 0
        spelt: list[str] = []
        size = 0
        for number, word in enumerate(words):
            word = cleaned(word[:_CHARACTERS_IN_A_PART])
            # There the space is part of a word's first piece. The first word's is the tokenizer's
            # own choice.
            spelt.append(f" {word}" if self._spells_spaces and word and number else word)
            size += len(word) + 1
            if size >= _CHARACTERS_IN_A_PART or number == len(words) - 1:
                encoding = self._tokenizer.encode(
                    spelt, is_pretokenized=True, add_special_tokens=False
                )
                places = np.arange(len(spelt) + 1)
                edges = np.searchsorted(np.array(encoding.word_ids), places)
                fields = edges[:-1], edges[1:], places[:-1] + first, places[1:] + first
                yield Pieces(np.array(encoding.ids, np.int64), np.column_stack(fields))
                first, spelt, size = number + 1, [], 0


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
