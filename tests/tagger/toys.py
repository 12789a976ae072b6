"""Small tokenizers of each kind, and a model whose entities are plain to see."""

import functools

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

import ortops
from ortops import build

LABELS = ["O", "B-PER", "I-PER"]
KINDS = ["wordpiece", "bpe", "unigram"]
LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz北京.,()<>/[]"
SPECIALS = ["<pad>", "<unk>", "<s>", "</s>"]


@functools.cache
def tokenizer(kind):
    """Each character is a piece, so that most words have several."""
    if kind == "wordpiece":
        pieces = [*SPECIALS, *LETTERS, *(f"##{letter}" for letter in LETTERS)]
        vocabulary = {piece: number for number, piece in enumerate(pieces)}
        made = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token="<unk>"))
        made.normalizer = normalizers.BertNormalizer(strip_accents=True, lowercase=False)
        made.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    elif kind == "bpe":
        pieces = [*SPECIALS, *sorted(pre_tokenizers.ByteLevel.alphabet())]
        merges = [("Ġ", letter) for letter in LETTERS if letter.isascii()]
        pieces += ["".join(pair) for pair in merges]
        vocabulary = {piece: number for number, piece in enumerate(pieces)}
        made = tokenizers.Tokenizer(models.BPE(vocabulary, merges))
        made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        pieces = [*LETTERS, "▁", *(f"▁{letter}" for letter in LETTERS)]
        scores = [(piece, 0.0) for piece in SPECIALS] + [(piece, -5.0) for piece in pieces]
        made = tokenizers.Tokenizer(models.Unigram(scores, unk_id=1))
        made.normalizer = normalizers.Replace(tokenizers.Regex(r"\s"), " ")
        made.pre_tokenizer = pre_tokenizers.Metaspace()
    made.add_special_tokens(SPECIALS)
    frame = [("<s>", 2), ("</s>", 3)]
    made.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=frame)
    return made


def table_of(kind):
    """A capital starts or, better, continues a name. So would a special token, if it counted."""
    made = tokenizer(kind)
    table = np.zeros((made.get_vocab_size(), 3), np.float32)
    for piece, number in made.get_vocab().items():
        letter = piece.lstrip("Ġ▁")
        is_capital = letter.isascii() and letter.isupper() and letter.isalpha()
        table[number] = [0, 4, 6] if is_capital or piece in SPECIALS[2:] else [6, 0, 0]
    return table


def encoder(table, *, time_major=False):
    g = build.Graph()
    axes = ["T", "B"] if time_major else ["B", "T"]
    ids = g.input("input_ids", np.int64, axes)
    g.input("attention_mask", np.int64, axes)
    return g.model(logits=g.op("Gather", table, ids))


@functools.cache
def capitals(kind="wordpiece"):
    """Finds each run of capitalised words."""
    options = {"labels": LABELS, "tokenizer": tokenizer(kind), "add_inputs": True}
    return ortops.attach_crf(encoder(table_of(kind)), None, mask="first_pieces", **options)
