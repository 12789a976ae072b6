"""Times ModernBERT, DeBERTa-v3 and SmolLM2 with and without their work on padding, on one thread.

Needs ORTOPS_DATA, and downloads the models. DeBERTa-v3 has its real sizes, but random weights and
ModernBERT's tokenizer.
"""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import english
import numpy as np
import onnxruntime
import tokenizers
from huggingface_hub import hf_hub_download
from padding import BATCH, CHUNK, Row, Runner, Texts, batches, seconds, session_options

import ortops

MODERNBERT = "answerdotai/ModernBERT-base"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEBERTA = "DeBERTa-v3-base"
DEBERTA_SIZES = {
    "vocab_size": 128_100,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}
TIMED_LENGTH = 2048
WEIGHED_LENGTHS = (512, 2048, 8192)


def feed(texts: Texts, *, on_left: bool = False) -> dict[str, np.ndarray]:
    lengths = np.array([len(ids) for ids in texts])
    mask = np.arange(lengths.max()) < lengths[:, None]
    mask = mask[:, ::-1] if on_left else mask
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = list(itertools.chain(*texts))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def export(name: str, path: Path) -> None:
    """The states of all tokens or, from SmolLM2, the last token's as the text's vector."""
    import torch
    import transformers

    class Embedder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            if name == DEBERTA:
                torch.manual_seed(0)
                self.body = transformers.DebertaV2Model(
                    transformers.DebertaV2Config(**DEBERTA_SIZES)
                )
            else:
                self.body = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
                self.body.config.use_cache = False

        def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
            states = self.body(input_ids=input_ids, attention_mask=attention_mask)[0]
            return states[:, -1] if name == SMOLLM else states

    sample = feed([[5, 6, 7, 8, 9], [5, 6]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Embedder().eval(),
            tuple(map(torch.tensor, sample.values())),
            path,
            dynamo=False,
            opset_version=17,
            input_names=list(sample),
            dynamic_axes={each: {0: "batch", 1: "steps"} for each in sample},
        )


def runner(path: Path, *, on_left: bool = False) -> Runner:
    options = session_options()
    options.register_custom_ops_library(ortops.get_library_path())
    session = onnxruntime.InferenceSession(path, options)
    return lambda texts: session.run(None, feed(texts, on_left=on_left))[0]


def _peak_in_this_process(path: Path, texts: Texts) -> int:
    runner(path)(texts)
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def megabytes(path: Path, texts: Texts) -> int:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_peak_in_this_process, (path, texts)) // 1024


def contest(name: str, sentences: list[str], folder: Path, rounds: int) -> Iterator[Row]:
    files = {"original": folder / "original.onnx", "packed": folder / "packed.onnx"}
    export(name, files["original"])
    ortops.save(ortops.remove_padding(files["original"]), files["packed"])
    tokenizer = tokenizers.Tokenizer.from_file(
        hf_hub_download(MODERNBERT if name == DEBERTA else name, "tokenizer.json")
    )
    tokenizer.no_padding()
    texts = [each.ids for each in tokenizer.encode_batch(sentences)]
    runners = {kind: runner(path, on_left=name == SMOLLM) for kind, path in files.items()}

    def compared(title: str, own: list[Texts], turns: int) -> Row:
        spent = seconds({kind: (run, own) for kind, run in runners.items()}, turns, rounds)
        expected, found = (run(own[0]) for run in runners.values())
        counts = ... if name == SMOLLM else feed(own[0])["attention_mask"] == 1
        error = np.abs(found - expected)[counts].max()
        words = f"differs by {error:.0e} in values up to {np.abs(expected[counts]).max():.0f}"
        return title, f"{spent['original'] / spent['packed']:.2f}x; {words}"

    yield compared("sentences", batches(texts, BATCH), len(batches(texts, CHUNK)))
    if name != MODERNBERT:
        return
    endless = itertools.cycle(itertools.chain(*(ids[1:-1] for ids in texts)))
    yield compared(f"{TIMED_LENGTH} tokens", [[list(itertools.islice(endless, TIMED_LENGTH))]], 1)
    runners.clear()
    for length in WEIGHED_LENGTHS:
        text = list(itertools.islice(endless, length))
        original, packed = (megabytes(path, [text]) for path in files.values())
        yield f"peak memory, {length} tokens", f"{packed:,} MB against {original:,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--first", type=int, help="use only so many sentences")
    parser.add_argument("--models", nargs="+", default=[MODERNBERT, DEBERTA, SMOLLM])
    arguments = parser.parse_args()
    sentences = [each.text for each in english.read()["sentences"][: arguments.first]]
    print("| Model | What | Against the original |\n|---|---|---|")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            for what, result in contest(name, sentences, Path(folder), arguments.rounds):
                print(f"| {name} | {what} | {result} |", flush=True)


if __name__ == "__main__":
    main()
