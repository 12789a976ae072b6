"""Turns one of transformers' token classifiers into a file for the Tagger."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from ortops._api import save
from ortops._graph.load import load
from ortops._graph.save import to_proto
from ortops._labels.reading import Labels, read_labels
from ortops._labels.schemes import labels_as_runs, parse_labels, require_real_labels
from ortops._passes.padding import remove_padding
from ortops._passes.report import Report
from ortops._process import scratch_folder
from ortops._signature.names import USUAL_MASK
from ortops._signature.tokenizer import pretrained_tokenizer
from ortops.torch._export import export_with_report
from ortops.torch._export.exporters import without_logging

_TYPES = "token_type_ids"
# Boxes on a page, paths in a document, and characters' glyphs. transformers makes these up when
# they are left out, and the tags are then not those that the model was trained to give.
_BEYOND_TEXT = re.compile("bbox|boxes|xpath|shape_ids|pronunciation_ids")
_SAMPLE = ["Anna Schmidt left Berlin for Paris.", "Google hired John Smith in London, England."]
_FEWEST_ENTITIES = 3  # To tell a scheme by.
_MOST_NAMES_SHOWN = 4


def export_pretrained(
    source: str | os.PathLike,
    *,
    int8: bool = False,
    labels: Labels | None = None,
    scheme: str | None = None,
    outside: Sequence[str] = (),
) -> onnx.ModelProto:
    """One model with the encoder, without padding, the decoder, the labels and the tokenizer.

    `source` is a hub name or a folder. `labels` replaces those of its config. `scheme` and
    `outside` are as in `ortops.attach_crf`. `int8` quantises the weights.
    """
    exported, report = export_pretrained_with_report(source, int8, labels, scheme, outside)
    report.log()
    return exported


def export_pretrained_with_report(
    source: str | os.PathLike,
    int8: bool,
    labels: Labels | None,
    scheme: str | None,
    outside: Sequence[str],
) -> tuple[onnx.ModelProto, Report]:
    model, tokenizer = _load(source)
    names = read_labels(model.config.id2label if labels is None else labels)
    if len(names) != model.config.num_labels:
        raise ValueError(
            f"there are {len(names)} labels, but {source} scores {model.config.num_labels} tags"
        )
    require_real_labels(names, outside)
    sample = _sample(model, tokenizer)
    report = Report()
    report.add("labels", ", ".join(names))

    transition = None
    if scheme is None and labels_as_runs(names, outside):
        report.add("scheme", "none, so each run of one label is an entity")
        transition = np.zeros((len(names) + 2, len(names)), np.float32)
    elif scheme is None and _starts_entities_with_i(model, sample, names, outside):
        scheme = "IOB1"

    # Such a model is trained to tag each word at its first piece, so only those take part.
    exported, of_export = export_with_report(
        model,
        sample,
        transition,
        labels=names,
        tokenizer=tokenizer,
        scheme=scheme,
        outside=outside,
        mask="first_pieces",
        add_inputs=True,
        marginals=True,
        spans=transition is None,
        keep_outputs=True,
    )
    report.extend(of_export)
    del model

    if int8:
        exported = _quantised(exported)
    packed = load(exported)
    try:
        report.extend(remove_padding(packed, mask=USUAL_MASK).report)
    except ValueError as error:
        # The Tagger then batches only windows of one length, and still does no work on padding.
        report.warnings.append(f"the model still works on padding: {error}")
        return exported, report
    return to_proto(packed), report


def _sample(model: Any, tokenizer: Any) -> dict[str, torch.Tensor]:
    """All that the model is trained to be given. Left out, token types are zeros."""
    parameters = inspect.signature(model.forward).parameters
    if beyond_text := list(filter(_BEYOND_TEXT.search, parameters)):
        raise ValueError(
            f"{type(model).__name__} reads {beyond_text[0]} beside the text, which a tokenizer "
            "does not give. Export it with ortops.torch.export, on a sample that has that input"
        )
    encoded = tokenizer(_SAMPLE, padding=True, return_tensors="pt")
    sample = {name: encoded[name] for name in ("input_ids", USUAL_MASK)}
    if _TYPES in parameters and _TYPES in encoded and (encoded[_TYPES] * sample[USUAL_MASK]).any():
        sample[_TYPES] = encoded[_TYPES]
    return sample


def _load(source: str | os.PathLike) -> tuple[Any, Any]:
    try:
        import transformers
    except ImportError:
        raise ImportError('this needs transformers; install ortops with its "ner" extra') from None
    if os.path.isfile(source):
        raise ValueError(f"{source} is a file, but a model's folder or hub name is needed")
    if not os.path.isdir(source) and not _is_hub_name(source):
        raise FileNotFoundError(f"there is no folder {source}, and it is not a hub name")

    with without_logging():  # Its report on the weights is made an error below.
        model, loading = transformers.AutoModelForTokenClassification.from_pretrained(
            source, output_loading_info=True, trust_remote_code=False
        )
        tokenizer = pretrained_tokenizer(source)
    _check_weights(source, loading)
    if not tokenizer.is_fast:
        raise ValueError(f"{source} has only a slow tokenizer, which gives no offsets")
    tokenizer.padding_side = "right"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.model_max_length = min(tokenizer.model_max_length, _positions(model))
    return model.float().eval(), tokenizer


def _is_hub_name(source: str | os.PathLike) -> bool:
    import huggingface_hub.utils

    try:
        huggingface_hub.utils.validate_repo_id(os.fspath(source))
    except ValueError:
        return False
    return isinstance(source, str)


def _check_weights(source: str | os.PathLike, loading: dict[str, Any]) -> None:
    """transformers fills in missing weights at random, and drops those that it has no use for."""

    def some(names: list[str]) -> str:
        return ", ".join(names[:_MOST_NAMES_SHOWN])

    if missing := sorted(loading["missing_keys"]):
        raise ValueError(f"{source} is not a trained token classifier: it lacks {some(missing)}")
    # A base model's pooler and pre-training heads take no part in tagging.
    harmless = {"pooler", "cls", "lm_head", "position_ids"}
    unused = [name for name in loading["unexpected_keys"] if harmless.isdisjoint(name.split("."))]
    if unused:
        raise ValueError(
            f"{source} has weights that a plain token classifier would drop: {some(sorted(unused))}"
            ". Load it with its own class, and pass it to ortops.torch.export with tokenizer="
        )


def _positions(model: Any) -> float:
    """How many pieces the model takes. RoBERTa's family starts counting after its padding id."""
    count = getattr(model.config, "max_position_embeddings", None) or -1
    if count < 0:
        return np.inf
    embeddings = getattr(model.base_model, "embeddings", None)
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    return count if padding is None else count - padding - 1


def _starts_entities_with_i(
    model: Any, sample: dict[str, torch.Tensor], labels: list[str], outside: Sequence[str]
) -> bool:
    """IOB1 and BIO have the same labels, so only the model's own tags tell them apart."""
    tagging = parse_labels(labels, outside=outside)
    if not {"B", "I"} <= set(tagging.letters) <= {"B", "I", ""}:
        return False
    with torch.no_grad():
        tags = model(**sample).logits.argmax(-1)[sample[USUAL_MASK] == 1]
    letters = "".join(tagging.letters[tag] or "O" for tag in tags.tolist())
    return "B" not in letters and letters.count("OI") >= _FEWEST_ENTITIES


def _quantised(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.quantization import quantize_dynamic

    with scratch_folder() as folder, without_logging():
        save(model, Path(folder, "float.onnx"))
        quantize_dynamic(
            Path(folder, "float.onnx"),
            Path(folder, "int8.onnx"),
            per_channel=True,
            # With all 8 bits, sums overflow on processors without VNNI.
            reduce_range=True,
            use_external_data_format=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
        return onnx.load(Path(folder, "int8.onnx"))
