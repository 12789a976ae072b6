"""Loads a token classifier or an adapter of one, with its tokenizer, as transformers does."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ortops._signature.tokenizer import pretrained_tokenizer
from ortops.torch._export.exporters import without_logging

_MOST_NAMES_SHOWN = 4
_HEADS = ("classifier", "score")


def load_pretrained(source: str | os.PathLike, revision: str | None) -> tuple[Any, Any]:
    try:
        import transformers
    except ImportError:
        raise ImportError('this needs transformers; install ortops with its "ner" extra') from None
    if os.path.isfile(source):
        raise ValueError(f"{source} is a file, but a model's folder or hub name is needed")
    if not os.path.isdir(source) and not _is_hub_name(source):
        raise FileNotFoundError(f"there is no folder {source}, and it is not a hub name")
    if os.path.isdir(source) and revision is not None:
        raise ValueError(f"{source} is a folder, but only a model on the hub has revisions")

    with without_logging():  # Its report on the weights is made an error below.
        if transformers.utils.find_adapter_config_file(os.fspath(source), revision=revision):
            model, tokenizer = _with_adapter(os.fspath(source), revision)
        else:
            model = _classifier(source, revision)
            tokenizer = pretrained_tokenizer(source, revision)
    if not tokenizer.is_fast:
        raise ValueError(f"{source} has only a slow tokenizer, which gives no offsets")
    tokenizer.padding_side = "right"
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.model_max_length = min(tokenizer.model_max_length, _positions(model))
    return _in_float(model).eval(), tokenizer


def _in_float(model: Any) -> Any:
    """One tensor that needs no converting would keep the whole file mapped beside the others."""
    if any(weight.element_size() < 4 for weight in model.parameters()):
        for weight in model.parameters():
            weight.data = weight.data.clone() if weight.element_size() == 4 else weight.data
    return model.float()


def _classifier(
    source: str | os.PathLike, revision: str | None, *, gets_head: bool = False, **settings: Any
) -> Any:
    """`settings` overrule its config's."""
    import transformers

    model, loading = transformers.AutoModelForTokenClassification.from_pretrained(
        source,
        revision=revision,
        output_loading_info=True,
        trust_remote_code=False,
        return_dict=True,
        ignore_mismatched_sizes=gets_head,
        **settings,
    )
    missing = [*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])]
    missing = [name for name in missing if not (gets_head and name.startswith(_HEADS))]
    _check_weights(source, missing, loading["unexpected_keys"])
    return model


def _with_adapter(source: str, revision: str | None) -> tuple[Any, Any]:
    """An adapter's folder names its base model, and need hold no labels and no tokenizer."""
    import transformers

    try:
        import peft
    except ImportError:
        raise ImportError(f"{source} is an adapter, which needs peft; install that") from None

    def has(file: str) -> bool:
        return transformers.utils.has_file(source, file, revision)

    adapter = peft.PeftConfig.from_pretrained(source, revision=revision)
    if adapter.is_prompt_learning:
        raise ValueError(f"{source} puts a learnt prompt before each text, which cannot be merged")
    base = adapter.base_model_name_or_path
    weights = peft.load_peft_weights(source, device="cpu", revision=revision)
    heads = [
        weight
        for name, weight in weights.items()
        if name.removeprefix("base_model.model.") in [f"{head}.weight" for head in _HEADS]
    ]
    settings: dict[str, Any] = {}
    if has("config.json"):
        settings["id2label"] = transformers.AutoConfig.from_pretrained(
            source, revision=revision
        ).id2label
    elif heads:
        of_base = transformers.AutoConfig.from_pretrained(base, revision=adapter.revision)
        settings = {} if of_base.num_labels == len(heads[0]) else {"num_labels": len(heads[0])}
    model = _classifier(base, adapter.revision, gets_head=bool(heads), **settings)
    merged = peft.PeftModel.from_pretrained(model, source, revision=revision).merge_and_unload()
    if has("tokenizer_config.json"):
        return merged, pretrained_tokenizer(source, revision)
    return merged, pretrained_tokenizer(base, adapter.revision)


def _is_hub_name(source: str | os.PathLike) -> bool:
    import huggingface_hub.utils

    try:
        huggingface_hub.utils.validate_repo_id(os.fspath(source))
    except ValueError:
        return False
    return isinstance(source, str)


def _check_weights(source: str | os.PathLike, missing: list[str], unexpected: list[str]) -> None:
    """transformers fills in missing weights at random, and drops those that it has no use for."""

    def some(names: list[str]) -> str:
        return ", ".join(names[:_MOST_NAMES_SHOWN])

    if missing:
        raise ValueError(
            f"{source} is not a trained token classifier: it lacks {some(sorted(missing))}"
        )
    # A base model's pooler and pre-training heads take no part in tagging.
    harmless = {"pooler", "cls", "lm_head", "position_ids"}
    unused = [name for name in unexpected if harmless.isdisjoint(name.split("."))]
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
