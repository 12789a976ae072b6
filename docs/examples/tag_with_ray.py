"""Tags a large text data set with Ray Data.

python docs/examples/tag_with_ray.py INPUT OUTPUT_FOLDER --model ner.onnx

Needs the ray extra. INPUT is a file, or a folder of files, with a text on each line. With no model,
it takes the Chinese one of models/lac.py, which needs the lac extra.
"""

from __future__ import annotations

import os

# These are read on import: no reports to Microsoft or to Ray's makers, and Ray on loopback only.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")

import argparse
import dataclasses
import runpy
import site
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import ray

import ortops


class TagBatch:
    """Ray makes one for each actor.

    A session cannot be pickled, so each opens its own from the model's bytes.
    """

    def __init__(self, model: ray.ObjectRef) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Ray has given this actor one core.
        self._tagger = ortops.Tagger(ray.get(model), options)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, object]:
        found = self._tagger.tag(batch["text"])
        entities = [list(map(dataclasses.asdict, each)) for each in found]
        return {"text": batch["text"], "entities": entities}


def read_model(path: Path | None) -> bytes:
    if path is not None:
        return path.read_bytes()
    lac = runpy.run_path(str(Path(__file__).parents[2] / "models" / "lac.py"))
    return lac["build_model"]().SerializeToString()


def start_cluster(cores: int, home: Path) -> None:
    """Unless its home folder names a provider, Ray asks cloud metadata addresses where it runs."""
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    settings = {"HOME": str(home), "USERPROFILE": str(home), "PYTHONUSERBASE": site.getuserbase()}
    with mock.patch.dict(os.environ, settings):
        ray.init("local", num_cpus=cores, include_dashboard=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--model", type=Path, help="a file for ortops.Tagger")
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument(
        "--address", default="local", help="a Ray cluster (default: start one on this machine)"
    )
    arguments = parser.parse_args()

    if arguments.address == "local":
        home = tempfile.TemporaryDirectory()  # It lasts as long as the cluster.
        # One more slot than actors, or reading and writing would wait forever.
        start_cluster(arguments.actors + 1, Path(home.name))
    else:
        ray.init(arguments.address)

    model = ray.put(read_model(arguments.model))
    sentences = ray.data.read_text(arguments.input, drop_empty_lines=False)
    actors = ray.data.ActorPoolStrategy(size=arguments.actors)
    tagged = sentences.map_batches(
        TagBatch, fn_constructor_args=[model], compute=actors, batch_size=256, num_cpus=1
    )
    tagged.write_json(arguments.output, force_ascii=False)


if __name__ == "__main__":
    main()
