"""Where external data may lie, and saving through a link."""

import os
from pathlib import Path

import onnx
import pytest

import ortops
from tests.graph.files import PATH, ZERO, decoded, encoder, in_hub_cache, save_external, tagger


def hard_linked(model):
    save_external(model, "a/model.onnx", data="b/weights")
    os.link("b/weights", "a/weights")
    return "a/model.onnx"


def in_linked_folder(model):
    save_external(model, "a/model.onnx", "inner/weights", "a/inner/weights")
    os.symlink("a", "link")
    return "link/model.onnx"


@pytest.mark.parametrize("store", [in_hub_cache, hard_linked, in_linked_folder])
def test_links_are_followed(store, backend):
    path = store(tagger())
    ortops.check(path)
    ortops.save(path, "copy.onnx")
    for model in (path, "copy.onnx", ortops.lower(path)):
        assert decoded(model, backend) == PATH


def test_attach_in_the_hub_cache():
    assert decoded(ortops.attach_crf(in_hub_cache(encoder()), ZERO, mask=False)) == PATH


@pytest.mark.parametrize("use", [ortops.check, ortops.session, ortops.lower])
@pytest.mark.parametrize("location", ["../b/weights", "{}/a/weights", "link", "folder/weights"])
def test_data_outside_the_folder_is_refused(use, location):
    save_external(tagger(), "a/model.onnx", location.format(Path.cwd()), "b/weights")
    Path("a/weights").write_bytes(Path("b/weights").read_bytes())
    os.symlink("../b/weights", "a/link")
    os.symlink("../b", "a/folder")
    with pytest.raises(ValueError, match="outside the model's folder"):
        use("a/model.onnx")


def test_location_is_checked_without_a_folder():
    save_external(tagger(), "a/model.onnx", "../weights", "weights")
    with pytest.raises(ValueError, match="outside the model's folder"):
        ortops.check(Path("a/model.onnx").read_bytes())


@pytest.mark.parametrize("link", ["a/link.onnx", "b/link.onnx"])
@pytest.mark.parametrize("external", [False, True])
def test_model_saved_through_a_symlink_opens_at_both_paths(link, external):
    source = save_external(tagger(), "source.onnx") if external else tagger()
    os.mkdir("a")
    os.mkdir("b")
    os.symlink("../b/real.onnx", link)
    for _ in range(2):
        ortops.save(source, link)
        assert os.path.islink(link)
        assert decoded(link) == decoded("b/real.onnx") == PATH
    assert decoded(onnx.load("b/real.onnx")) == PATH
