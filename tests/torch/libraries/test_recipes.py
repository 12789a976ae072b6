"""The manual's recipes, in the real Presidio and spaCy."""

import re

import pytest

import ortops
from tests.support import ROOT
from tests.tagger.toys import capitals

presidio = pytest.importorskip("presidio_analyzer")

PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
PRESIDIO, SPACY = re.findall(r"^```py\n(.*?)^```", PAGE, re.S | re.M)
TEXT = "é, so  Ann Lee met\nBo."


@pytest.fixture(autouse=True)
def _model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ortops.save(capitals(), "ner.onnx")


def test_presidio():
    # Its usual engine would download a model.
    engine = presidio.nlp_engine.NoOpNlpEngine([{"lang_code": "en", "model_name": "none"}])
    analyzer = presidio.AnalyzerEngine(nlp_engine=engine)
    exec(PRESIDIO, {"analyzer": analyzer})
    found = analyzer.analyze(TEXT, "en", entities=["PER"])
    assert sorted(TEXT[each.start : each.end] for each in found) == ["Ann Lee", "Bo"]


def test_spacy():
    names = {}
    exec(SPACY, names)
    found = [(each.text, each.label_) for each in names["nlp"](TEXT).ents]
    assert found == [("Ann Lee", "PER"), ("Bo", "PER")]
    assert names["nlp"]("").ents == ()
