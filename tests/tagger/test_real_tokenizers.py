"""With a model that marks chosen words, exactly those words come back, at their offsets."""

import functools
import itertools

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import ortops
from tests.support import threads
from tests.tagger.toys import LABELS, encoder

huggingface_hub = pytest.importorskip("huggingface_hub")
pytestmark = pytest.mark.extras

SOURCES = [
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
CHOSEN = ["Kofi", "Quintanilla", "Zoë", "Oslo", "Jose\u0301", "W", "Vance", "Дмитрий", "Ωμέγα"]
OTHERS = [
    *"met in the ﬁrst naïve 3.148,25 and привет שלום 北京 ひらがな 한글 \u1112\u1161\u11ab".split(),
    *"हिन्दी ภาษา ｆｕｌｌ ½ 😀 👩\u200d👩\u200d👧 \ufffd \ud83d".split(),  # noqa: RUF001
    *"</s> [SEP] <|im_end|> - \u200e".split(),
]
SPACES = [
    " ",
    "  ",
    "\n",
    "\t",
    "\r\n",
    "\n\n",
    *"\f\v\x85\xa0\u2009\u3000\u200b\ufeff\x1b\x02\0\x7f",
]
AROUND = [("", ""), ("", ""), ("(", ")"), ('"', '",'), ("", "."), ("北", "京"), ("", "😀")]

gaps = st.lists(st.sampled_from(SPACES), min_size=1, max_size=2).map("".join)
items = st.tuples(st.sampled_from(CHOSEN + OTHERS), st.sampled_from(AROUND), gaps)


@functools.cache
def marking(source):
    """A tagger, and the chosen words that it can tell from the others by a piece of theirs."""
    tokenizer = tokenizers.Tokenizer.from_file(
        huggingface_hub.hf_hub_download(source, "tokenizer.json")
    )
    tokenizer.encode_special_tokens = True

    def pieces(word):
        """In each context, those that are more than a space."""
        for (before, after), gap in itertools.product(AROUND[:-1], ["", "a ", "a\n"]):
            text = f"{gap}{before}{word}{after}".replace("\ud83d", "\ufffd")
            encoding = tokenizer.encode(text, add_special_tokens=False)
            start = len(gap + before)
            places = zip(encoding.ids, encoding.tokens, encoding.offsets, strict=True)
            yield [
                number
                for number, spelling, (begin, end) in places
                if spelling.strip("▁Ġ") and end > start and begin < start + len(word)
            ]

    rest = [
        *OTHERS,
        *itertools.chain(*AROUND),
        "<",
        "/",
        "s",
        ">",
        "SEP",
        "im",
        "end",
        "|",
        "[",
        "a😀",
    ]
    taken = {number for word in rest for each in pieces(word) for number in each}
    firsts = {word: {each[0] if each else None for each in pieces(word)} for word in CHOSEN}
    told = {word: ids for word, ids in firsts.items() if ids.isdisjoint({None, *taken})}
    table = np.tile(np.float32([9, 0, 0]), (tokenizer.get_vocab_size(), 1))
    table[list(set().union(*told.values()))] = [0, 9, 0]
    options = {"labels": LABELS, "tokenizer": tokenizer, "add_inputs": True}
    model = ortops.attach_crf(encoder(table), None, mask="first_pieces", **options)
    return ortops.Tagger(model, threads(1)), told.keys()


def assert_chosen_words_come_back(source, start, listed):
    tagger, told = marking(source)
    assert len(told) >= 5
    text = start
    expected = []
    for word, (before, after), gap in listed:
        if word in CHOSEN and word not in told:
            continue
        text += before
        if word in told:
            expected.append((word, len(text), len(text) + len(word)))
        text += word + after + gap
    (found,) = tagger.tag([text])
    assert [(each.text, each.begin, each.end) for each in found] == expected


@pytest.mark.parametrize("source", SOURCES)
@settings(max_examples=150, deadline=None, derandomize=True)
@given(start=st.just("") | gaps, listed=st.lists(items, max_size=12))
def test_short_texts(source, start, listed):
    assert_chosen_words_come_back(source, start, listed)


@pytest.mark.parametrize("source", SOURCES)
def test_text_of_several_sections(source):
    random = np.random.default_rng(0)
    fields = [
        [each[at] for at in random.integers(0, len(each), 9000)]
        for each in (CHOSEN + OTHERS, AROUND, SPACES)
    ]
    assert_chosen_words_come_back(source, "", zip(*fields, strict=True))
