"""Finds named entities in English text with dslim/bert-base-NER, under its scheme's constraints.

The first run downloads the model and exports it, which needs the ner extra. Later runs need only
`tokenizers`.
"""

from __future__ import annotations

import argparse
import dataclasses
import itertools
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import ortops

HUB_NAME = "dslim/bert-base-NER"
MAX_PIECES = 512


@dataclasses.dataclass(frozen=True)
class Entity:
    text: str
    type: str
    begin: int  # In characters.
    end: int
    confidence: float  # The lowest among its words.


def export(path: Path, source: str = HUB_NAME) -> None:
    """Writes one file: the encoder, the decoder, and the labels and the tokenizer as metadata."""
    import torch
    import transformers

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source)
    encoder = transformers.AutoModelForTokenClassification.from_pretrained(source).eval()
    sample = tokenizer(
        ["An example.", "A second, longer example."], padding=True, return_tensors="pt"
    )
    inputs = {name: sample[name] for name in ("input_ids", "attention_mask")}
    with tempfile.TemporaryDirectory() as folder:
        axes = {name: {0: "batch", 1: "pieces"} for name in inputs}
        plain = Path(folder, "encoder.onnx")
        torch.onnx.export(
            encoder,
            (),
            plain,
            kwargs=inputs,
            dynamic_shapes=axes,
            output_names=["logits"],
            verbose=False,
        )
        # The model was trained to tag each word at its first piece, so only those take part.
        model = ortops.attach_crf(
            plain,
            None,
            labels=encoder.config.id2label,
            mask="first_pieces",
            add_inputs=True,
            marginals=True,
            spans=True,
        )
    model.metadata_props.append(
        onnx.StringStringEntryProto(key="tokenizer", value=tokenizer.backend_tokenizer.to_str())
    )
    ortops.save(model, path)


class Recognizer:
    def __init__(self, path: Path, backend: str = "native") -> None:
        import tokenizers

        self._session = ortops.session(path, backend=backend)
        metadata = self._session.get_modelmeta().custom_metadata_map
        if "tokenizer" not in metadata:
            raise ValueError(f"{path} was not written by this script")
        self.labels = json.loads(metadata["ortops.labels"])
        self._types = json.loads(metadata["ortops.entity_types"])
        self._tokenizer = tokenizers.Tokenizer.from_str(metadata["tokenizer"])
        self._tokenizer.no_truncation()
        self._tokenizer.enable_padding()

    def run(
        self, texts: Sequence[str], outputs: Sequence[str]
    ) -> tuple[list[Any], np.ndarray, list[np.ndarray]]:
        """Returns the texts' encodings, the mask of first pieces, and the outputs."""
        encodings = self._tokenizer.encode_batch(list(texts))
        for text, encoding in zip(texts, encodings, strict=True):
            pieces = sum(encoding.attention_mask)
            if pieces > MAX_PIECES:
                raise ValueError(
                    f"{text[:40]!r}... has {pieces} word pieces, "
                    f"but the model takes {MAX_PIECES}; split it"
                )
        words = np.array(
            [[-1 if word is None else word for word in encoding.word_ids] for encoding in encodings]
        )
        first_pieces = (words >= 0) & (np.diff(words, prepend=-1) != 0)
        feed = {
            "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
            "attention_mask": np.array(
                [encoding.attention_mask for encoding in encodings], np.int64
            ),
            "first_pieces": first_pieces,
        }
        return encodings, first_pieces, self._session.run(outputs, feed)

    def entities(self, texts: Sequence[str]) -> list[list[Entity]]:
        encodings, first_pieces, (spans, confidence) = self.run(texts, ["spans", "confidence"])
        found: list[list[Entity]] = [[] for _ in texts]
        for row, first, end, kind in spans.tolist():
            encoding = encodings[row]
            start, _ = encoding.offsets[first]
            _, stop = encoding.word_to_chars(encoding.word_ids[end - 1])
            lowest = float(confidence[row, first:end][first_pieces[row, first:end]].min())
            found[row].append(
                Entity(texts[row][start:stop], self._types[kind], start, stop, round(lowest, 4))
            )
        return found

    def count_invalid(self, texts: Sequence[str]) -> tuple[int, int]:
        """How many texts get an I tag that continues nothing: from argmax, and from the decoder."""

        def is_invalid(tags: np.ndarray) -> bool:
            labels = ["O", *(self.labels[tag] for tag in tags)]
            return any(b.startswith("I-") and a[2:] != b[2:] for a, b in itertools.pairwise(labels))

        _, first_pieces, (logits, path) = self.run(texts, ["logits", "path"])

        def count(padded_tags: np.ndarray) -> int:
            rows = zip(padded_tags, first_pieces, strict=True)
            return sum(is_invalid(tags[kept]) for tags, kept in rows)

        return count(logits.argmax(-1)), count(path)


def batches(lines: Iterable[str], size: int = 16) -> Iterator[list[str]]:
    texts = (line.rstrip("\r\n") for line in lines)
    while batch := list(itertools.islice(texts, size)):
        yield batch


def report_invalid(recognizer: Recognizer, groups: Iterable[list[str]]) -> None:
    counts = np.zeros(3, np.int64)
    for texts in groups:
        counts += (len(texts), *recognizer.count_invalid(texts))
    total, argmax, ours = counts
    print(f"{total} texts; invalid tag sequences: {argmax} from argmax, {ours} from ortops")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "text", nargs="*", help="sentences; with none, one on each line of standard input"
    )
    parser.add_argument(
        "--model", type=Path, default="ner.onnx", help="exported if it is missing (%(default)s)"
    )
    parser.add_argument(
        "--source", default=HUB_NAME, help="a hub name or a folder to export (%(default)s)"
    )
    parser.add_argument(
        "--count-invalid", action="store_true", help="compare plain argmax with the decoder instead"
    )
    arguments = parser.parse_args()
    try:
        if not arguments.model.exists():
            export(arguments.model, arguments.source)
        recognizer = Recognizer(arguments.model)
        with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as typed:
            groups = batches(arguments.text or typed, 1 if typed.isatty() else 16)
            if arguments.count_invalid:
                report_invalid(recognizer, groups)
                return
            for texts in groups:
                for entities in recognizer.entities(texts):
                    print(
                        json.dumps(
                            [dataclasses.asdict(entity) for entity in entities], ensure_ascii=False
                        )
                    )
    except ImportError as error:
        sys.exit(f'ner.py: {error}; pip install ".[ner]"')
    except (OSError, ValueError) as error:
        sys.exit(f"ner.py: {error}")


if __name__ == "__main__":
    main()
