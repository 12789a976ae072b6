"""stanza's NERTagger, from the ids of words and characters on.

The real forward runs, with the few steps that read text or Python lists swapped for ones that read
the inputs. On the sample, that is compared with the untouched forward.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from stanza.models.common.crf import viterbi_decode
from stanza.models.common.doc import Document
from stanza.models.common.packed_lstm import LSTMwRecDropout
from stanza.models.common.vocab import PAD_ID, VOCAB_PREFIX_SIZE
from stanza.models.ner import model as ner
from stanza.models.ner.data import DataLoader
from stanza.models.ner.trainer import unpack_batch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_sequence

from ortops._weights import packing
from ortops.torch._export.sample import Inputs
from ortops.torch._layers.decoder import Paths
from ortops.torch._layers.patching import replaced
from ortops.torch._libraries.common import Crf, LongestFirst, is_close, named_after
from ortops.torch._libraries.stanza_characters import text_states, word_states
from ortops.torch._library import to_numpy

Sentences = Sequence[Sequence[str]]
_Swap = tuple[Any, str, Callable[..., Any]]  # An object, the name of its function, and another.

REPAIRS = (
    "stanza's pipeline rewrites the model's tags where an entity is not well-formed BIOES. Apply "
    "its fix_singleton_tags to the labels to do the same, or pass constrain=True to decode only "
    "well-formed entities"
)
_WORD_INPUTS = {"word": "word_ids", "delta": "delta_ids"}  # By the name of the vocabulary.
_BATCH_FIELDS = 12  # In what the DataLoader gives.
_BATCH_ORDER = 5  # The field that says where each of its sorted sentences was.


def adapt(tagger: ner.NERTagger, sample: Any) -> tuple[nn.Module, Inputs]:
    if any(isinstance(module, LSTMwRecDropout) for module in tagger.modules()):
        raise ValueError(
            f"{type(tagger).__name__} was built with char_rec_dropout, for which stanza runs its "
            "LSTM as a Python loop that would be frozen. Export a model that was built without it"
        )
    sentences = [words for words in _read_sentences(sample) if words]
    if not sentences:
        raise ValueError("sample holds no word")
    inputs = tensors(tagger, sentences)
    transitions = _check_forward(tagger, sentences, inputs)
    return named_after(tagger, _StanzaOnTensors)(tagger, transitions), inputs


def labels(tagger: ner.NERTagger) -> list[str]:
    """stanza decodes <PAD> and its other special ids too, and then reads each as the first tag."""
    tags = tagger.vocab["tag"].items(_tag_set(tagger))[VOCAB_PREFIX_SIZE:]
    return [tags[0]] * VOCAB_PREFIX_SIZE + tags


def tensors(tagger: ner.NERTagger, sentences: Any) -> Inputs:
    sentences = _read_sentences(sentences)
    lengths = torch.tensor([len(words) for words in sentences], dtype=torch.int64)
    steps = max([1, *lengths.tolist()])  # A recurrent layer needs a step, if only of padding.
    # An empty sentence borrows a word, which its length then leaves out.
    filled = [words or ["."] for words in sentences or [[]]]
    inputs = {}
    for vocab, name in _WORD_INPUTS.items():
        if tagger.args["word_emb_dim"] > 0 and vocab in tagger.vocab:
            ids, _ = tagger.extract_static_embeddings(tagger.args, filled, tagger.vocab[vocab])
            inputs[name] = ids
    if tagger.args["char"] and tagger.args["char_emb_dim"] > 0:
        inputs["char_ids"] = _char_ids(tagger, filled, steps)
    if tagger.bert_model is not None:
        inputs["transformer_states"] = _transformer_states(tagger, filled)
    inputs = {name: tensor[: len(sentences)] for name, tensor in inputs.items()}
    return {**inputs, "lengths": lengths}


def _tag_set(tagger: ner.NERTagger) -> int:
    return tagger.args.get("predict_tagset") or 0


def _device(tagger: ner.NERTagger) -> torch.device:
    return next(tagger.parameters()).device


def _read_sentences(given: Any) -> Sentences:
    is_batch = isinstance(given, tuple) and len(given) == _BATCH_FIELDS
    if is_batch and isinstance(given[1], Tensor):
        by_place = dict(zip(given[_BATCH_ORDER], given[0], strict=True))
        given = [by_place[place] for place in sorted(by_place)]
    if not isinstance(given, list | tuple) or not all(map(_is_sentence, given)):
        raise TypeError(
            "a stanza tagger takes a list of sentences, each a list of words that are not empty, "
            "or one batch of stanza's DataLoader"
        )
    return given


def _is_sentence(words: Any) -> bool:
    return isinstance(words, list | tuple) and all(isinstance(w, str) and w for w in words)


def _char_ids(tagger: ner.NERTagger, sentences: Sentences, steps: int) -> Tensor:
    case = str.lower if tagger.args.get("char_lowercase") else str
    width = max(len(word) for words in sentences for word in words)
    ids = torch.full((len(sentences), steps, width), PAD_ID).numpy()
    for row, words in enumerate(sentences):
        for step, word in enumerate(words):
            ids[row, step, : len(word)] = tagger.vocab["char"].map(list(map(case, word)))
    return torch.from_numpy(ids)


def _transformer_states(tagger: ner.NERTagger, sentences: Sentences) -> Tensor:
    """stanza tokenises, runs the transformer and picks each word's piece in one step, on text."""
    states = ner.extract_bert_embeddings(
        tagger.args["bert_model"],
        tagger.bert_tokenizer,
        tagger.bert_model,
        [list(words) for words in sentences],
        _device(tagger),
        keep_endpoints=False,
        bert_layer_mix=tagger.bert_layer_mix,
        peft_name=tagger.peft_name,
    )
    return pad_sequence(states, batch_first=True)


class _StanzaOnTensors(nn.Module):
    def __init__(self, tagger: ner.NERTagger, transitions: Tensor) -> None:
        super().__init__()
        self.tagger = tagger
        moves = to_numpy(transitions)
        self.crf = named_after(tagger, Crf)(packing.pack(moves), functools.partial(_decode, moves))

    def forward(self, **inputs: Tensor) -> Paths:
        return self.crf.decode(_emission(self.tagger, inputs), inputs["lengths"])


def _decode(moves: Any, emission: Tensor, lengths: Tensor) -> Paths:
    rows = zip(to_numpy(emission), lengths.tolist(), strict=True)
    return [viterbi_decode(scores[:length], moves)[0] for scores, length in rows]


def _emission(tagger: ner.NERTagger, inputs: Inputs) -> Tensor:
    order = LongestFirst(inputs["lengths"])
    inputs = {name: order.sort(tensor).to(_device(tagger)) for name, tensor in inputs.items()}
    lengths = inputs.pop("lengths").clamp(min=1)  # An empty row cannot be packed.

    # What padding holds is no concern of the user's, even an id that does not exist.
    steps = next(iter(inputs.values())).shape[1]
    is_padding = torch.arange(steps, device=lengths.device) >= lengths.unsqueeze(1)
    for name, tensor in inputs.items():
        where = is_padding if tensor.dim() == 2 else is_padding.unsqueeze(2)
        inputs[name] = tensor.masked_fill(where, PAD_ID)
    lengths = lengths.cpu()

    tags = is_padding.long().unsqueeze(2).expand(-1, -1, len(tagger.crits))  # Only for the loss.
    unused = [None, None]
    with contextlib.ExitStack() as stack:
        for swap in _swaps(tagger, inputs, lengths):
            stack.enter_context(replaced(*swap))
        _, logits, _ = tagger([None], None, None, tags, None, lengths, None, *[unused] * 4)
    return order.restore(logits[_tag_set(tagger)])


def _swaps(tagger: ner.NERTagger, inputs: Inputs, lengths: Tensor) -> Iterator[_Swap]:
    def word_ids(_args: Any, _sentences: Any, vocab: Any) -> tuple[Tensor, Tensor]:
        is_static = "word" in tagger.vocab and vocab is tagger.vocab["word"]
        ids = inputs[_WORD_INPUTS["word" if is_static else "delta"]]
        return ids, ids == PAD_ID

    yield tagger, "extract_static_embeddings", word_ids

    # forward sizes the initial states by len(sentences), which a trace would freeze. It is given
    # one sentence, and the states are repeated here.
    recur = tagger.taggerlstm.forward

    def recur_on_batch(packed: PackedSequence, sizes: Tensor, hx: tuple[Tensor, ...]) -> Any:
        return recur(packed, sizes, tuple(state.repeat(1, lengths.shape[0], 1) for state in hx))

    yield tagger.taggerlstm, "forward", recur_on_batch

    for loss in tagger.crits:
        yield loss, "forward", _giving((0, loss._transitions))  # noqa: SLF001
    if "transformer_states" in inputs:
        yield ner, "extract_bert_embeddings", _giving(None)
        yield ner, "pad_sequence", _giving(inputs["transformer_states"])
    if "char_ids" in inputs:
        yield from _character_swaps(tagger, inputs["char_ids"], lengths)


def _character_swaps(tagger: ner.NERTagger, chars: Tensor, lengths: Tensor) -> Iterator[_Swap]:
    def packed(states: Tensor) -> Callable[..., Any]:
        return _giving(pack_padded_sequence(states, lengths, batch_first=True))

    if not tagger.args.get("charlm"):
        yield tagger.charmodel, "forward", packed(word_states(tagger.charmodel, chars))
        return
    for model, backward in ((tagger.charmodel_forward, False), (tagger.charmodel_backward, True)):
        states = text_states(model, tagger.vocab["char"], chars, backward=backward)
        yield model, "get_representation", packed(states)


def _giving(result: Any) -> Callable[..., Any]:
    return lambda *_args, **_kwargs: result


def _check_forward(tagger: ner.NERTagger, sentences: Sentences, inputs: Inputs) -> Tensor:
    """Returns the transitions of the untouched forward, which are those that stanza decodes by."""
    theirs, transitions = _untouched_forward(tagger, sentences)
    fault = (
        f"{type(tagger).__name__} does not compute its scores as stanza's NERTagger does, from "
        "the ids of words and characters alone"
    )
    remedy = "Export a module of your own that takes tensors, and pass transition="
    try:
        ours = _emission(tagger, inputs)
    except Exception as error:  # Such as a subclass's, on finding no text.
        raise ValueError(f"{fault} ({type(error).__name__}: {error}). {remedy}") from error
    is_real = torch.arange(ours.shape[1]) < inputs["lengths"].unsqueeze(1)
    if ours.shape != theirs.shape or not is_close(ours[is_real], theirs[is_real]):
        raise ValueError(f"{fault}: they differ on the sample. {remedy}")
    return transitions


def _untouched_forward(tagger: ner.NERTagger, sentences: Sentences) -> tuple[Tensor, Tensor]:
    """The scores and the transitions, by way of stanza's own DataLoader."""
    document = Document([[{"text": word} for word in words] for words in sentences])
    loader = DataLoader(
        document,
        len(sentences),
        tagger.args,
        vocab=tagger.vocab,
        evaluation=True,
        preprocess_tags=False,
        bert_tokenizer=tagger.bert_tokenizer,
    )
    data, places, word_places, char_places, *sizes = unpack_batch(loader[0], _device(tagger))
    words, word_chars, word_mask, chars, tags = data
    lengths, word_lengths, char_lengths, char_offsets = sizes
    by_word = (words, word_chars, word_mask, tags, word_places, lengths, word_lengths)
    _, logits, transitions = tagger(*by_word, chars, char_offsets, char_lengths, char_places)
    tag_set = _tag_set(tagger)
    return logits[tag_set][torch.tensor(places).argsort()], transitions[tag_set]
