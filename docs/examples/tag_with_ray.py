"""Tags a large text data set with Ray Data.

python docs/examples/tag_with_ray.py INPUT OUTPUT_FOLDER

Needs the lac and ray extras. INPUT is a file, or a folder of files, with a sentence on each line.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import ray

sys.path.insert(0, str(Path(__file__).parents[2] / "models"))
import lac


class TagBatch:
    """Ray makes one for each actor.

    A session cannot be pickled, so each opens its own from the model's bytes.
    """

    def __init__(self, model: ray.ObjectRef) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Ray has given this actor one core.
        self._tagger = lac.Tagger(ray.get(model), options=options)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        tagged = list(self._tagger.annotate(batch["text"], batch_size=32))
        return {"text": batch["text"], "tagged": np.array(tagged, object)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument(
        "--address", default="local", help="a Ray cluster (default: start one on this machine)"
    )
    arguments = parser.parse_args()

    if arguments.address == "local":
        # One more slot than actors, or reading and writing would wait forever.
        ray.init("local", num_cpus=arguments.actors + 1, include_dashboard=False)
    else:
        ray.init(arguments.address)
    # Workers have ortops installed, but not this checkout.
    ray.cloudpickle.register_pickle_by_value(lac)

    model = ray.put(lac.build_model().SerializeToString())
    sentences = ray.data.read_text(arguments.input, drop_empty_lines=False)
    actors = ray.data.ActorPoolStrategy(size=arguments.actors)
    tagged = sentences.map_batches(
        TagBatch, fn_constructor_args=[model], compute=actors, batch_size=256, num_cpus=1
    )
    tagged.write_json(arguments.output, force_ascii=False)


if __name__ == "__main__":
    main()
