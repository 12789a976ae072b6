"""Records models as `paddle.jit.save` writes them, with what the saved program computes.

Run it once with each Paddle, to write tests/data/paddle2_models.npz and paddle3_models.npz:

    pip install paddlepaddle==2.6.2 "numpy<2" setuptools     # or paddlepaddle==3.3.1
    pip install --no-deps paddlenlp==2.8.1                   # or paddlenlp==3.0.0b4
    pip install colorlog colorama tqdm safetensors jinja2 regex requests filelock tokenizers
    python tests/record_paddle_models.py
"""

import importlib.abc
import importlib.machinery
import inspect
import sys
import tempfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional
from paddle.static import InputSpec
from paddle.text import ViterbiDecoder

MAJOR = int(paddle.__version__.split(".")[0])
WORDS = 30
TAGS = 7


class Absent(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Stands in for what PaddleNLP imports to download, train and serve. No model uses it."""

    NAMES = """aistudio_sdk blobfile datasets dill fastapi huggingface_hub jieba ml_dtypes
        multiprocess omegaconf pandas pyarrow pydantic rich scipy sentencepiece seqeval sklearn
        tiktoken uvicorn visualdl""".split()

    def find_spec(self, name, path, target=None):
        if name.split(".")[0] in self.NAMES:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module):
        module.__file__ = "absent"
        module.__getattr__ = lambda name: type(name, (mock.MagicMock,), {})


def import_paddlenlp():
    """Its packages' own __init__ files import everything that it has, so they are left out."""
    sys.meta_path.append(Absent())
    root = Path(importlib.util.find_spec("paddlenlp").origin).parent
    for name in ("", ".taskflow", ".taskflow.models"):
        spec = importlib.machinery.ModuleSpec(f"paddlenlp{name}", None, is_package=True)
        spec.submodule_search_locations = [str(root.joinpath(*name.split(".")))]
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        sys.modules[spec.name].__version__ = ""
    importlib.import_module("paddlenlp.data")  # Its circular imports resolve only from here.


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


def ernie_crf(function, **config):
    from paddlenlp.layers.crf import LinearChainCrf
    from paddlenlp.transformers import ErnieConfig, ErnieForTokenClassification

    ernie = ErnieForTokenClassification(ErnieConfig(**SMALL_ENCODER, **config))
    crf = LinearChainCrf(TAGS, with_start_stop_tag=False)
    return Calls(function, ernie, crf, ViterbiDecoder(crf.transitions, False))


def ernie_path(ernie, crf, decoder, ids, types, lengths):
    return decoder(ernie(ids, types), lengths)[1]


def ernie_with_mask(ernie, crf, decoder, ids, mask):
    emission = ernie(ids, attention_mask=mask)
    return *decoder(emission, mask.sum(-1)), emission


def ernie_without_crf(ernie, crf, decoder, ids, types):
    return ernie(ids, types)


def other_crf(family, **config):
    from paddlenlp import transformers
    from paddlenlp.layers.crf import LinearChainCrf

    settings = getattr(transformers, f"{family}Config")(**SMALL_ENCODER, **config)
    network = getattr(transformers, f"{family}ForTokenClassification")(settings)
    crf = LinearChainCrf(TAGS, with_start_stop_tag=False)
    return Calls(ernie_path, network, crf, ViterbiDecoder(crf.transitions, False))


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
    "ernie_crf": ("ids types lengths", lambda: ernie_crf(ernie_path)),
    "ernie3_crf": ("ids types lengths", lambda: ernie_crf(ernie_path, use_task_id=True)),
    "ernie_crf_pad_1": ("ids types lengths", lambda: ernie_crf(ernie_path, pad_token_id=1)),
    "ernie_crf_mask": ("ids mask", lambda: ernie_crf(ernie_with_mask)),
    "ernie_softmax": ("ids types", lambda: ernie_crf(ernie_without_crf)),
    "ernie_bilstm_crf": ("ids types lengths", ernie_bilstm_crf),
    "bert_crf": ("ids types lengths", lambda: other_crf("Bert")),
    "electra_crf": ("ids types lengths", lambda: other_crf("Electra", embedding_size=6)),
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


def sizes(x):
    return paddle.shape(x)[0], paddle.shape(x)[1]


def compared(x, y):
    x, y = x.astype("int64"), y.astype("int64")
    return x == y, x != y, x < y, x <= y, x > y, x >= y, x == 0


def logical(x, y):
    x, y = x > 0, y > 0
    by_name = paddle.logical_and(x, y), paddle.logical_or(x, y), paddle.logical_xor(x, y)
    return *by_name, paddle.logical_not(x), x & y, x | y, x ^ y, ~x, x == y


def arithmetic(x, y):
    whole = (x * 9).astype("int64")
    divisor = paddle.full_like(whole, -4)
    floats = x + y, x - y, x * y, x / y, x % y, x.abs() ** y, x**3, -x, 1 - x, x / 3
    others = (
        paddle.maximum(x, y),
        paddle.minimum(x, y),
        paddle.add_n([x, y, x]),
        x.clone(),
        paddle.pow(x, 2),
    )
    return *floats, *others, whole // divisor, whole % divisor, whole * 2 - 1


def activations(x):
    names = """relu relu6 leaky_relu elu gelu silu swish hardswish sigmoid hardsigmoid tanh
        softsign softplus softmax""".split()
    wide = x * 4
    tuned = functional.gelu(wide, True), functional.leaky_relu(x, 0.3), functional.elu(x, 0.3)
    return (
        *[getattr(functional, name)(wide) for name in names],
        *tuned,
        functional.softplus(x, 2, 1),
    )


def mathematics(x):
    of_positive = [getattr(paddle, name)(x.exp()) for name in "log sqrt rsqrt".split()]
    return *of_positive, *[getattr(paddle, name)(x) for name in "abs square sin cos erf".split()]


def reductions(x):
    flags = x > 0
    each = [f(x, 1) for f in (paddle.sum, paddle.mean, paddle.max, paddle.min, paddle.prod)]
    whole = x.sum(), x.mean([0, 2], keepdim=True), x.max(keepdim=True), x.sum(-1, "float64")
    counted = flags.sum(-1), flags.astype("int32").sum(1), flags.any(1), flags.all(-1, True)
    return *each, *whole, *counted, x.argmax(-1), x.argmax(), x.argmax(1, True, "int32")


def slices(x):
    _, steps = sizes(x)
    simple = x[:, 0], x[-1], x[:, -1], x[0, 1, 2], x[:, 1:-1, :2], x[:, None], x[:, 1:100]
    return *simple, x[:, : steps - 1], x[:, steps - 1], x[:, ::2], x[:, ::-1], x[..., 2:0:-1]


def reshaped(x, y):
    batch, steps = sizes(x)
    flat = x.flatten(), x.flatten(0, 1), x.flatten(1), x.reshape([0, 0, 2, -1])
    sized = x.reshape([batch * steps, 4]), x.reshape(paddle.shape(y)), x.transpose([2, 0, 1])
    return *flat, *sized, x.unsqueeze([1, 2]), x[..., :1].squeeze(-1), x.squeeze(2), x.flip([1])


def joined(x, y):
    parts = *paddle.split(x, 2, -1), *paddle.split(x, [1, -1], 1), *paddle.unbind(x, 2)
    return *parts, paddle.concat([x, y], 1), paddle.stack([x, y], -1), paddle.stack([x, y])


def repeated(x, y):
    batch, steps = sizes(x)
    one = x[:, :1]
    expanded = one.expand([batch, steps, 4]), one.expand([2, -1, 3, -1]), one.expand_as(y)
    return *expanded, x.tile([2]), x.tile([2, 1, steps, 1])


def made(x):
    batch, steps = sizes(x)
    filled = paddle.ones([batch, steps], "int64"), paddle.full([steps, 2], -np.inf)
    like = paddle.zeros_like(x, "int32"), paddle.full_like(x, 2.5), paddle.ones_like(x > 0)
    ranges = paddle.arange(steps), paddle.arange(1, steps, 2, "int32"), paddle.arange(0, 1, 0.3)
    stored = (
        paddle.to_tensor([[1.5, 2.0]]) + x[0, 0, 0],
        paddle.to_tensor([3, 2**40]) + filled[0][0, 0],
    )
    return *filled, *like, *ranges, *stored, paddle.full([2], x[0, 0, 0])


def spaced(x):
    _, steps = sizes(x)
    whole = paddle.linspace(1, steps, steps, "int64"), paddle.linspace(-7, 30, steps, "int32")
    return *whole, paddle.linspace(0, 1, steps), paddle.linspace(2, 5, 1)


def picked(x, y):
    order = x.argmax(-1, keepdim=True)
    rows = paddle.to_tensor([1, 0, 1])
    by_rows = paddle.gather(x, rows), paddle.gather(x, rows, 1), paddle.index_select(x, rows, 2)
    along = paddle.take_along_axis(x, order, 2), paddle.gather_nd(x, paddle.stack([rows, rows], 1))
    chosen = paddle.where(x > y, x, y), paddle.masked_fill(x, y > 0, -9.0)
    return *by_rows, *along, *chosen, functional.one_hot(order, 4)


def masks(x):
    lengths = (x[:, :, 0] > 0).astype("int64").sum(1)
    by_length = functional.sequence_mask(lengths), functional.sequence_mask(lengths, 9, "float32")
    running = x.cumsum(1), x.cumsum(), (x > 0).astype("int64").cumsum(-1)
    return *by_length, *running, x.tril(), x.triu(1), x.clip(-0.5, 0.2), x.clip(min=0)


def dropped(x):
    scaled = functional.dropout(x, 0.25, training=False, mode="downscale_in_infer")
    return scaled, functional.dropout(x, 0.25, training=False) + 1


def in_double(x):
    x = x.astype("float64") * 9
    names = "relu relu6 leaky_relu elu silu hardswish sigmoid hardsigmoid tanh softsign softplus"
    others = functional.gelu(x, True), functional.log_softmax(x)
    return *[getattr(functional, name)(x) for name in names.split()], *others


def products(x, y):
    return x.matmul(y, transpose_y=True), x.matmul(y, True), paddle.bmm(x, y.transpose([0, 2, 1]))


def heads(x, y):
    norms = paddle.norm(x, 2, -1), paddle.norm(x, 1, 1, True), paddle.logsumexp(x, -1)
    return *norms, *x.topk(2), *x.topk(1, 1, False), paddle.einsum("btd,bsd->bts", x, y)


def windows(x):
    kernel = paddle.to_tensor(np.arange(24, dtype="f").reshape(2, 4, 3) / 9)
    settings = {"padding": [2, 1]}, {"padding": "same", "stride": 2}, {"padding": "valid"}
    convolved = [functional.conv1d(x, kernel, data_format="NLC", **each) for each in settings]
    modes = ("constant", "reflect", "replicate")
    padded = [functional.pad(x, [1, 2], mode, 7.0, "NLC") for mode in modes]
    by_channel = functional.conv2d(
        x.transpose([0, 2, 1])[..., None], kernel[0, :, None, :, None], groups=4
    )
    return *convolved, by_channel, *padded, functional.pad(x, [2, 0], data_format="NCL")


def far_below(x):
    return functional.log_softmax(x * 90), functional.log_softmax(x * 90, 1)


def normalised(x, y):
    return (
        functional.layer_norm(x, 4, epsilon=1e-3),
        functional.layer_norm(x, 4, y[0, 0], y[0, 1]),
        functional.layer_norm(x.reshape([0, 0, 2, 2]), [2, 2], y[0, 0], y[0, 1]),
    )


OPS = [
    *(compared, logical, arithmetic, activations, mathematics, reductions, slices, reshaped),
    *(joined, repeated, made, spaced, picked, masks, dropped, in_double, products, far_below),
    *(normalised, heads, windows),
]


def without_paths(program):
    """Paddle 2 keeps the Python stack of each op."""
    if MAJOR > 2:
        return program
    parsed = paddle.framework.core.ProgramDesc(program)
    for index in range(parsed.block(0).op_size()):
        parsed.block(0).op(index).remove_attr("op_callstack")
    return parsed.serialize_to_string()


def run_saved(prefix, feeds):
    paddle.enable_static()
    executor = paddle.static.Executor(paddle.CPUPlace())
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, _, fetched = paddle.static.load_inference_model(prefix, executor)
        results = [executor.run(program, feed=feed, fetch_list=fetched) for feed in feeds]
    paddle.disable_static()
    return results


def random_weight(parameter, random):
    """Of sizes at which the tags differ from word to word."""
    noise = random.normal(size=parameter.shape)
    if parameter.name.startswith("batch_norm"):
        return abs(noise) + 0.5  # One is a variance.
    if noise.ndim == 1:
        return noise / 10 + (parameter.name.startswith("layer_norm") and ".w_" in parameter.name)
    if parameter.name.startswith("embedding"):
        return noise
    if parameter.name.startswith("linear_chain_crf"):
        return noise / 4 - np.eye(len(noise))
    return noise * 1.2 / np.sqrt(len(noise))


def record(model, specs, feeds, random):
    for parameter in model.parameters():
        parameter.set_value(random_weight(parameter, random).astype(np.float32))
    model.eval()
    with tempfile.TemporaryDirectory() as folder:
        prefix = f"{folder}/inference"
        paddle.jit.save(paddle.jit.to_static(model, specs, full_graph=True), prefix)
        program = Path(f"{prefix}.json" if MAJOR > 2 else f"{prefix}.pdmodel").read_bytes()
        arrays = {"program": np.frombuffer(without_paths(program), np.uint8)}
        if Path(f"{prefix}.pdiparams").exists():
            arrays["weights"] = np.fromfile(f"{prefix}.pdiparams", np.uint8)
        for case, (feed, results) in enumerate(zip(feeds, run_saved(prefix, feeds), strict=True)):
            arrays |= {f"c{case}/in/{name}": array for name, array in feed.items()}
            arrays |= {f"c{case}/out/{at}": result for at, result in enumerate(results)}
    return arrays


def recordings():
    """Each has its own seed, so that a new one changes no other."""
    for title, (inputs, make) in TAGGERS.items():
        random = np.random.default_rng(zlib.crc32(title.encode()))
        feeds = list(batches(title, inputs.split(), random))
        specs = [InputSpec([None] * x.ndim, "int64", name) for name, x in feeds[0].items()]
        with paddle.utils.unique_name.guard():
            yield title, record(make(), specs, feeds, random)
    for function in OPS:
        random = np.random.default_rng(zlib.crc32(function.__name__.encode()))
        names = inspect.signature(function).parameters
        feeds = [
            {name: random.normal(size=shape).astype(np.float32) for name in names}
            for shape in ((2, 3, 4), (3, 6, 4))
        ]
        specs = [InputSpec([None, None, 4], "float32", name) for name in names]
        yield f"ops {function.__name__}", record(Calls(function), specs, feeds, random)


if __name__ == "__main__":
    import_paddlenlp()
    everything = {
        f"{title}/{key}": array for title, arrays in recordings() for key, array in arrays.items()
    }
    np.savez_compressed(Path(__file__).parent / "data" / f"paddle{MAJOR}_models.npz", **everything)
