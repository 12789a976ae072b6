"""Reads a tokenizer as users have it."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import Any, Protocol

import tokenizers

from ortops._signature.metadata import TextSettings
from ortops._text import as_text

_CONFIG = "tokenizer_config.json"
_NO_LIMIT = 10**9  # transformers writes a still larger number for "none".


class FastTokenizer(Protocol):
    """transformers' wrapper."""

    backend_tokenizer: tokenizers.Tokenizer
    model_max_length: int


TokenizerLike = str | os.PathLike | tokenizers.Tokenizer | FastTokenizer


def parse_tokenizer(definition: str, where: str) -> tokenizers.Tokenizer:
    try:
        return tokenizers.Tokenizer.from_str(definition)
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError(f"{where} is not in the format of a tokenizer.json: {error}") from None


def tokenizer_file(path: str | os.PathLike) -> Path:
    return Path(path, "tokenizer.json") if os.path.isdir(path) else Path(path)


def read_tokenizer(given: TokenizerLike) -> TextSettings:
    if isinstance(given, tokenizers.Tokenizer):
        return TextSettings(_definition(given))
    if isinstance(given, str | os.PathLike):
        return _from_path(Path(given))
    if not hasattr(given, "backend_tokenizer"):
        raise TypeError(
            f"tokenizer is a {type(given).__name__}, but must be one of transformers' fast "
            "tokenizers, a tokenizers.Tokenizer, a tokenizer.json or a model's folder"
        )
    limit = given.model_max_length
    return TextSettings(_definition(given.backend_tokenizer), limit if limit < _NO_LIMIT else None)


def _definition(tokenizer: tokenizers.Tokenizer) -> str:
    try:
        return tokenizer.to_str()
    except Exception as error:  # The library raises nothing narrower.
        raise ValueError(
            f"the tokenizer cannot be stored, since one of its steps is Python code: {error}. "
            "Export the model without it, and feed the file ids"
        ) from None


def _from_path(path: Path) -> TextSettings:
    file = tokenizer_file(path)
    # transformers lets a config overrule tokenizer.json.
    has_config = path.is_dir() and (path / _CONFIG).exists()
    if has_config or (path.is_dir() and not file.exists()):
        return read_tokenizer(pretrained_tokenizer(path))
    if not file.exists():
        raise FileNotFoundError(f"there is no {path}; the tokenizer must be a file or a folder")
    with file.open("rb") as opened:
        try:
            definition = as_text(opened).read()
        except UnicodeError:
            raise ValueError(f"{file} is not text; give a tokenizer.json or a folder") from None
    return read_tokenizer(parse_tokenizer(definition, str(file)))


def pretrained_tokenizer(source: str | os.PathLike, revision: str | None = None) -> Any:
    """Only transformers knows the rules that go with a bare vocab.txt or a SentencePiece model."""
    if importlib.util.find_spec("transformers") is None:
        raise ValueError(
            f"only transformers reads a {_CONFIG} or a bare vocabulary, as in {source}. Install "
            "it, or name a tokenizer.json that holds all the settings"
        )
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(
        source, revision=revision, trust_remote_code=False
    )
    # Without its files, transformers makes one that turns every word into the unknown token.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(f"{source} has no tokenizer files; save the tokenizer there too")
    return tokenizer
