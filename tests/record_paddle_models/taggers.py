"""The taggers that are recorded, and their batches."""

import numpy as np
import paddle
from functions import sizes
from paddle import nn
from paddle.nn import functional
from paddle.text import ViterbiDecoder

WORDS = 30
TAGS = 7


class Calls(nn.Layer):
    """`function` takes the layers, and then the inputs."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.LayerList(layers)

    def forward(self, first, second=None, third=None):
        inputs = [x for x in (first, second, third) if x is not None]
        return self.function(*self.layers, *inputs)


def bigru_crf():
    from paddlenlp.taskflow.models.lexical_analysis_model import BiGruCrf

    return BiGruCrf(word_emb_dim=6, hidden_size=5, vocab_size=WORDS, num_labels=TAGS)


SMALL_ENCODER = {
    "vocab_size": WORDS,
    "hidden_size": 8,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 64,
    "type_vocab_size": 2,
    "num_labels": TAGS,
}


def encoder_crf(family, function, **config):
    from paddlenlp import transformers
    from paddlenlp.layers.crf import LinearChainCrf

    settings = getattr(transformers, f"{family}Config")(**SMALL_ENCODER, **config)
    network = getattr(transformers, f"{family}ForTokenClassification")(settings)
    crf = LinearChainCrf(TAGS, with_start_stop_tag=False)
    return Calls(function, network, crf, ViterbiDecoder(crf.transitions, False))


def ernie_path(ernie, crf, decoder, ids, types, lengths):
    return decoder(ernie(ids, types), lengths)[1]


def ernie_with_mask(ernie, crf, decoder, ids, mask):
    emission = ernie(ids, attention_mask=mask)
    return *decoder(emission, mask.sum(-1)), emission


def ernie_without_crf(ernie, crf, decoder, ids, types):
    return ernie(ids, types)


def with_buffer():
    model = recurrent(nn.GRU, with_allowed_moves)
    allowed = np.tri(TAGS, k=2, dtype=np.float32)
    model.layers[3].register_buffer("penalty", paddle.to_tensor((allowed - 1) * 1e4))
    return model


def with_allowed_moves(embed, layer, project, decoder, ids, lengths):
    emission = project(layer(embed(ids), sequence_length=lengths)[0])
    return paddle.text.viterbi_decode(emission, decoder.moves + decoder.penalty, lengths)


def wordtag():
    from paddlenlp.transformers import ErnieCtmConfig, ErnieCtmWordtagModel

    return ErnieCtmWordtagModel(ErnieCtmConfig(**SMALL_ENCODER, embedding_size=6))


def recurrent(kind, function, **options):
    layer = kind(6, 5, **options)
    width = 10 if options.get("direction") else 5
    decoder = nn.Layer()
    decoder.moves = decoder.create_parameter([TAGS, TAGS])
    return Calls(function, nn.Embedding(WORDS, 6), layer, nn.Linear(width, TAGS), decoder)


def with_lengths(embed, layer, project, decoder, ids, lengths):
    hidden, last = layer(embed(ids), sequence_length=lengths)
    emission = project(hidden)
    return *paddle.text.viterbi_decode(emission, decoder.moves, lengths), emission, last


def without_lengths(embed, layer, project, decoder, ids, lengths):
    emission = project(layer(embed(ids))[0])
    return *paddle.text.viterbi_decode(emission, decoder.moves, lengths), emission


def lengths_from_ids(embed, layer, project, decoder, ids):
    return with_lengths(embed, layer, project, decoder, ids, (ids != 0).astype("int64").sum(1))


def time_first(embed, layer, project, decoder, ids, lengths):
    x = embed(ids).transpose([1, 0, 2])
    state = paddle.tanh(x[:1, :, :5]).tile([2, 1, 1])
    return layer(x, state, lengths)


def ernie_then_lstm(ernie, lstm, project, decoder, ids, types, lengths):
    hidden, _ = lstm(ernie(ids, types)[0], sequence_length=lengths)
    return paddle.text.viterbi_decode(project(hidden), decoder.moves, lengths, False)


def ernie_bilstm_crf():
    from paddlenlp.transformers import ErnieConfig, ErnieModel

    model = recurrent(nn.LSTM, ernie_then_lstm, direction="bidirect")
    model.layers[0] = ErnieModel(ErnieConfig(**SMALL_ENCODER | {"hidden_size": 6}))
    return model


def convolved(embed, layer, project, decoder, convolutions, ids, lengths):
    def words(x):
        return convolutions(embed(x).transpose([0, 2, 1])).transpose([0, 2, 1])

    return with_lengths(words, layer, project, decoder, ids, lengths)


def cnn_gru_crf():
    model = recurrent(nn.GRU, convolved)
    convolutions = [
        nn.Conv1D(6, 6, 3, padding=2, dilation=2),
        nn.BatchNorm1D(6),
        nn.Conv1D(6, 6, 4, padding="same", groups=6),
    ]
    model.layers.append(nn.Sequential(*convolutions))
    return model


def with_letters(embed, layer, project, decoder, letters, ids, lengths):
    """A word's letters are made up from its id."""

    def words(x):
        spelt = embed(paddle.stack([x, x // 2, x // 3], -1)).reshape([-1, 3, 6])
        _, last = letters(spelt, sequence_length=x.flatten() % 3 + 1)
        return last.reshape([*sizes(x), 6])

    return with_lengths(words, layer, project, decoder, ids, lengths)


def letters_and_words():
    model = recurrent(nn.LSTM, with_letters)
    model.layers.append(nn.GRU(6, 6))
    return model


def masked_by_lengths(embed, encoder, ids, lengths):
    visible = functional.sequence_mask(lengths, paddle.shape(ids)[1], "bool")
    return encoder(embed(ids), visible.unsqueeze([1, 2]))


def encoder(function):
    layer = nn.TransformerEncoderLayer(8, 2, 12, activation="gelu", normalize_before=True)
    return Calls(function, nn.Embedding(WORDS, 8), nn.TransformerEncoder(layer, 2, nn.LayerNorm(8)))


BOTH_WAYS = {"direction": "bidirect", "num_layers": 2}
# For each title, the names of the inputs, and a function that makes the model.
TAGGERS = {
    "bigru_crf": ("ids lengths", bigru_crf),
    "ernie_crf": ("ids types lengths", lambda: encoder_crf("Ernie", ernie_path)),
    "ernie3_crf": ("ids types lengths", lambda: encoder_crf("Ernie", ernie_path, use_task_id=True)),
    "ernie_crf_pad_1": (
        "ids types lengths",
        lambda: encoder_crf("Ernie", ernie_path, pad_token_id=1),
    ),
    "ernie_crf_mask": ("ids mask", lambda: encoder_crf("Ernie", ernie_with_mask)),
    "ernie_softmax": ("ids types", lambda: encoder_crf("Ernie", ernie_without_crf)),
    "ernie_bilstm_crf": ("ids types lengths", ernie_bilstm_crf),
    "bert_crf": ("ids types lengths", lambda: encoder_crf("Bert", ernie_path)),
    "electra_crf": (
        "ids types lengths",
        lambda: encoder_crf("Electra", ernie_path, embedding_size=6),
    ),
    "gru_buffer": ("ids lengths", with_buffer),
    "wordtag": ("ids types lengths", wordtag),
    "wordtag_no_lengths": ("ids types", wordtag),
    "gru": ("ids lengths", lambda: recurrent(nn.GRU, with_lengths)),
    "bilstm": ("ids lengths", lambda: recurrent(nn.LSTM, with_lengths, dropout=0.5, **BOTH_WAYS)),
    "bilstm_ids_only": ("ids", lambda: recurrent(nn.LSTM, lengths_from_ids, **BOTH_WAYS)),
    "bigru_sees_padding": ("ids lengths", lambda: recurrent(nn.GRU, without_lengths, **BOTH_WAYS)),
    "lstm_no_lengths": ("ids lengths", lambda: recurrent(nn.LSTM, without_lengths)),
    "gru_time_first": (
        "ids lengths",
        lambda: recurrent(nn.GRU, time_first, time_major=True, direction="bidirect"),
    ),
    "simple_tanh": ("ids lengths", lambda: recurrent(nn.SimpleRNN, with_lengths, **BOTH_WAYS)),
    "simple_relu": (
        "ids lengths",
        lambda: recurrent(nn.SimpleRNN, with_lengths, activation="relu"),
    ),
    "cnn_gru_crf": ("ids lengths", cnn_gru_crf),
    "letters_and_words": ("ids lengths", letters_and_words),
    "encoder": ("ids lengths", lambda: encoder(masked_by_lengths)),
    "encoder_sees_padding": ("ids", lambda: encoder(lambda embed, layers, x: layers(embed(x)))),
}


def batches(title, names, random):
    """The first two are as a tokenizer pads them. In the others the ids and lengths disagree."""
    pad = 1 if title.endswith("pad_1") else 0
    for case, (steps, lengths) in enumerate(
        [(9, [4, 9, 3, 6]), (40, [37]), (12, [5, 10, 3]), (8, [8, 4, 3])]
    ):
        is_real = np.arange(steps) < np.array(lengths)[:, None]
        if case == 2:
            is_real = np.ones_like(is_real)
        if case == 3:
            is_real[0, 2] = is_real[1, 3] = is_real[1, 0] = False
            is_real[2, 5] = True
        arrays = {
            "ids": np.where(is_real, random.integers(2, WORDS, is_real.shape), pad),
            "types": random.integers(0, 2, is_real.shape),
            "mask": is_real.astype(np.int64),
            "lengths": np.array(lengths),
        }
        yield {name: arrays[name] for name in names}
