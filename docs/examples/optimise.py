"""Runs other tools on a small BERT-CRF with random weights. It writes to the current folder."""

import numpy as np
import onnx
import torch
import torchcrf
import transformers

import ortops

torch.manual_seed(0)
labels = ["O", "B-PER", "I-PER"]
sizes = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}
config = transformers.BertConfig(vocab_size=100, num_labels=3, initializer_range=0.2, **sizes)
bert, crf = (
    transformers.BertForTokenClassification(config).eval(),
    torchcrf.CRF(3, batch_first=True),
)
ids, mask = torch.randint(100, (2, 9)), torch.arange(9) < torch.tensor([[9], [5]])
feed = {"input_ids": ids.numpy(), "attention_mask": mask.long().numpy()}
axes = {name: {0: "batch", 1: "steps"} for name in [*feed, "logits"]}
names = {"input_names": list(feed), "output_names": ["logits"], "dynamic_axes": axes}
torch.onnx.export(bert, (ids, mask.long()), "encoder.onnx", dynamo=False, opset_version=17, **names)


def attach(encoder):
    transition = ortops.transitions.from_pytorch_crf(
        **{k: v.numpy() for k, v in crf.state_dict().items()}
    )
    return ortops.attach_crf(
        encoder, transition, labels=labels, marginals=True, spans=True, n_best=2
    )


def assert_tags(model, tolerance):
    """The model keeps the fast path, stays near the original, and decodes as pytorch-crf does."""
    ortops.check(model)
    assert "CrfDecoding" in [node.op_type for node in onnx.load(model).graph.node]
    logits, path, marginals = ortops.session(model).run(["logits", "path", "marginals"], feed)
    (original,) = ortops.session("tagger.onnx").run(["marginals"], feed)
    np.testing.assert_allclose(marginals, original, atol=tolerance)
    expected = crf.decode(torch.tensor(logits).float(), mask)
    assert path[mask].tolist() == [tag for row in expected for tag in row]


ortops.save(attach("encoder.onnx"), "tagger.onnx")

# Fusions, on the encoder or on the whole tagger.
from onnxruntime.transformers.optimizer import optimize_model

optimize_model("encoder.onnx").save_model_to_file("fused_encoder.onnx")
ortops.save(attach("fused_encoder.onnx"), "fused.onnx")
assert_tags("fused.onnx", 1e-4)

optimize_model("tagger.onnx", opt_level=0).save_model_to_file("fused.onnx")
assert_tags("fused.onnx", 1e-4)

# float16, on the encoder.
from onnxruntime.transformers import float16

ortops.save(attach(float16.convert_float_to_float16(onnx.load("encoder.onnx"))), "half.onnx")
assert_tags("half.onnx", 0.01)

# float16, on the whole tagger.
from onnxruntime.transformers.onnx_model import OnnxModel

blocked = [*float16.DEFAULT_OP_BLOCK_LIST, "CrfDecoding", "CrfMarginals", "CrfNBest"]
half = OnnxModel(onnx.load("tagger.onnx"))
half.convert_float_to_float16(op_block_list=blocked, force_fp16_initializers=True)
half.save_model_to_file("half.onnx")
assert_tags("half.onnx", 0.01)

# int8.
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


quantization.quantize_dynamic("tagger.onnx", "int8.onnx")
assert_tags("int8.onnx", 0.1)

ortops.save(ortops.embed_fallback("tagger.onnx"), "everywhere.onnx")
quantization.quantize_static(
    "everywhere.onnx", "int8.onnx", Samples(), op_types_to_quantize=["MatMul"]
)
assert_tags("int8.onnx", 0.1)

# onnxscript and onnxslim.
import onnxruntime
import onnxscript.optimizer
import onnxslim

optimised = onnxscript.optimizer.optimize(onnx.load("tagger.onnx"))
ortops.save(onnxslim.slim(ortops.embed_fallback(optimised)), "slim.onnx")
assert_tags("slim.onnx", 1e-4)
(spans,) = onnxruntime.InferenceSession("slim.onnx").run(["spans"], feed)
assert spans.tolist() == ortops.session("tagger.onnx").run(["spans"], feed)[0].tolist()
