"""The manual's snippets run, its links lead somewhere, and its operator reference is fresh."""

import importlib.util
import re
import runpy
import shutil

import onnx
import pytest

from tests.paddle.recordings import saved
from tests.processes import python
from tests.support import DATA, ROOT
from tests.tagger.toys import capitals

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    for language, code in re.findall(
        r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M
    ):
        if language == "python":
            yield code
        else:
            for command in re.findall(r"^ortops (.*)", code, re.M):
                yield f"import ortops._cli; assert ortops._cli.main({command.split()}) == 0"


def needs_torch(page):
    return any(
        re.search(r"^(import|from) .*(torch|transformers)", code, re.M) for code in snippets(page)
    )


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.extras] if needs_torch(page) else [])
        for page in PAGES
        if any(snippets(page))
    ],
)
def test_snippets_run(page, tmp_path):
    source = "\n".join(snippets(page))
    for package in ("torch", "torchcrf", "transformers", "onnxscript", "onnxslim"):
        is_imported = re.search(rf"^(import|from) .*\b{package}\b", source, re.M)
        if is_imported and importlib.util.find_spec(package) is None:
            pytest.skip(f"needs {package}")
    (tmp_path / "saved_model").mkdir()
    saved(tmp_path / "saved_model", 3, "bigru_crf")
    shutil.copy(ROOT / "docs" / "examples" / "decoder.onnx", tmp_path)
    shutil.copy(DATA / "places.crfsuite", tmp_path / "model.crfsuite")
    onnx.save(capitals(), tmp_path / "ner.onnx")
    (tmp_path / "snippets.py").write_text(source + "\nprint('finished')", encoding="utf-8")
    script = "import runpy; runpy.run_path('snippets.py')"
    assert python(script, cwd=tmp_path, with_torch=needs_torch(page)).endswith("finished\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_operator_reference_is_fresh():
    writer = runpy.run_path(str(ROOT / "docs" / "write_operators.py"))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"](), "run: make docs"


@pytest.mark.extras
def test_optimisers_example(tmp_path):
    for package in ("torchcrf", "transformers", "onnxscript", "onnxslim"):
        pytest.importorskip(package)
    example = ROOT / "docs" / "examples" / "optimise.py"
    python("import runpy; runpy.run_path(sys.argv[1])", example, cwd=tmp_path, with_torch=True)
    assert (tmp_path / "slim.onnx").exists()
