"""Finds named entities in English text with dslim/bert-base-NER.

The first run downloads the model and exports it, which needs the ner extra.
"""

from __future__ import annotations

import argparse
import dataclasses
import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tokenizers

import ortops
from ortops._text import as_text, set_output_encodings

HUB_NAME = "dslim/bert-base-NER"
BATCH_SIZE = 64


def typed_lines() -> Iterator[str]:
    with open(sys.stdin.fileno(), "rb", closefd=False) as file:
        yield from as_text(file)


def batches(lines: Iterable[str], size: int) -> Iterator[list[str]]:
    texts = (line.rstrip("\n") for line in lines)
    while batch := list(itertools.islice(texts, size)):
        yield batch


def is_invalid(labels: list[str]) -> bool:
    """Whether an I continues nothing."""
    pairs = itertools.pairwise(["O", *labels])
    return any(label.startswith("I-") and before[2:] != label[2:] for before, label in pairs)


def report_invalid(model: Path, texts: list[str]) -> None:
    """The file runs in a plain session too. Its first output is the encoder's scores."""
    session = ortops.session(model)
    metadata = session.get_modelmeta().custom_metadata_map
    labels = json.loads(metadata["ortops.labels"])
    definition = metadata.get("ortops.tokenizer") or metadata["tokenizer"]
    tokenizer = tokenizers.Tokenizer.from_str(definition)
    tokenizer.no_padding()
    tokenizer.enable_truncation(512)
    counts = np.zeros(2, int)
    for encoding in tokenizer.encode_batch(texts):
        words = np.array([[-1 if word is None else word for word in encoding.word_ids]])
        first = (words >= 0) & (np.diff(words, prepend=-1) != 0)
        ids = np.array([encoding.ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "first_pieces": first}
        scores, path = session.run([session.get_outputs()[0].name, "path"], feed)
        for column, tags in enumerate((scores.argmax(-1), path)):
            counts[column] += is_invalid([labels[tag] for tag in tags[first]])
    argmax, ours = counts
    print(f"{len(texts)} texts; invalid tag sequences: {argmax} from argmax, {ours} from ortops")


def print_entities(model: Path, groups: Iterable[list[str]]) -> None:
    tagger = ortops.Tagger(model)
    for texts in groups:
        for entities in tagger.tag(texts):
            rounded = [dataclasses.replace(e, confidence=round(e.confidence, 4)) for e in entities]
            print(json.dumps(list(map(dataclasses.asdict, rounded)), ensure_ascii=False))


def main() -> None:
    set_output_encodings()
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
            ortops.save(ortops.torch.export_pretrained(arguments.source), arguments.model)
        groups = batches(arguments.text or typed_lines(), 1 if sys.stdin.isatty() else BATCH_SIZE)
        if arguments.count_invalid:
            report_invalid(arguments.model, list(itertools.chain(*groups)))
        else:
            print_entities(arguments.model, groups)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"ner.py: {error}")


if __name__ == "__main__":
    main()
