"""The manual's packed MiniLM, in the libraries that people embed with."""

import re

import numpy as np
import onnx
import pytest

from ortops._cli import main
from tests.support import ROOT

pytest.importorskip("fastembed")
sentence_transformers = pytest.importorskip("sentence_transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")

TEXTS = ["Rome", "Ada met Bob in Rome, and then went on to Constantinople.", "", "Bob lives here."]
PAGE = (ROOT / "docs" / "padding.md").read_text(encoding="utf-8")
SNIPPETS = re.findall(r"^```py\n(.*?)^```", PAGE, re.S | re.M)
WITHOUT_LIBRARY = re.sub(r".*# Optional\.\n", "", SNIPPETS[1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedders")
    (name,) = re.findall(r"^\$ hf download (\S+)", PAGE, re.M)
    files = ["*.json", "onnx/model.onnx"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        huggingface_hub.utils.reset_sessions()
        huggingface_hub.snapshot_download(name, local_dir=folder / "minilm", allow_patterns=files)
        patch.chdir(folder)
        assert main(re.findall(r"^\$ ortops (.*minilm.*)", PAGE, re.M)[0].split()) == 0
    huggingface_hub.utils.reset_sessions()
    return folder


def test_all_of_it_is_packed(folder):
    packed = onnx.load(folder / "minilm" / "onnx" / "fast.onnx")
    (loop,) = [node for node in packed.graph.node if node.op_type == "Loop"]
    assert [node.op_type for node in loop.attribute[0].g.node].count("MaskedAttention") == 6


def of_length_one(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize(
    "snippet", [*SNIPPETS, WITHOUT_LIBRARY], ids=["fastembed", "with the library", "stock"]
)
def test_manual(snippet, folder, monkeypatch):
    monkeypatch.chdir(folder)
    settings = {"file_name": "onnx/model.onnx"}
    original = sentence_transformers.SentenceTransformer(
        "minilm", backend="onnx", model_kwargs=settings
    )
    names = {"texts": TEXTS}
    exec(snippet, names)
    found = of_length_one(np.array(names["vectors"]))
    np.testing.assert_allclose(found, of_length_one(original.encode(TEXTS)), atol=1e-5)
