"""Imports PaddleNLP's models without the packages that the rest of it needs."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from unittest import mock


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
