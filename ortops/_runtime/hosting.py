"""Opens a model in ONNX Runtime with the libraries that its nodes need."""

from __future__ import annotations

import contextlib
import importlib.util
import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import onnxruntime

from ortops._graph.save import fits_one_file, to_proto, weight_bytes
from ortops._graph.walk import graphs_of, tensors_of
from ortops._graph.writer import DEFAULT_IR_VERSION, DEFAULT_OPSET
from ortops._ops.spec import DOMAIN
from ortops._process import cleaning_up_first
from ortops._runtime.extensions import kernels
from ortops._runtime.extensions.session import ExtensionsSession
from ortops._runtime.native import loadable_library_path
from ortops._runtime.temporary import TemporaryExtensionsSession, TemporaryModel, TemporarySession

# As InferenceSession takes them: names, each perhaps with its options.
Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None

ONLY_FATAL = 4  # As a severity of ONNX Runtime's log.
_FEW_BYTES = 2**24  # Below this, copies of the weights in memory do not matter.


def quiet_options(*, threads: int = 0, optimise: bool = True) -> onnxruntime.SessionOptions:
    """For a session whose errors we report ourselves. ONNX Runtime would log each one too."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ONLY_FATAL
    options.intra_op_num_threads = threads
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def open_session(
    model: ir.Model,
    options: onnxruntime.SessionOptions | None,
    providers: Providers,
    *,
    unchanged: str | bytes | None = None,
) -> onnxruntime.InferenceSession:
    """`unchanged` is the model's path or bytes, if ONNX Runtime can read those instead."""
    domains = {node.domain for graph in graphs_of(model) for node in graph}
    options = _with_libraries(options, domains)
    if onnxruntime.__version__.startswith("1.18."):
        # From the second run on, its memory pattern may let tensors overlap, even of standard ops.
        options.enable_mem_pattern = False
    providers = _or_cpu(providers)
    has_our_kernels = kernels.PRIVATE_DOMAIN in domains
    if unchanged is None and weight_bytes(model) >= _FEW_BYTES:
        with cleaning_up_first():
            if files := _temporary_files(model, options):
                temporary = TemporaryExtensionsSession if has_our_kernels else TemporarySession
                return temporary(files, options, providers)
    kind = ExtensionsSession if has_our_kernels else onnxruntime.InferenceSession
    return kind(unchanged or to_proto(model).SerializeToString(), options, providers)


def open_ort_format(
    model: str | bytes, options: onnxruntime.SessionOptions | None, providers: Providers
) -> onnxruntime.InferenceSession:
    """Its nodes cannot be read here, so it gets every library whose domain it mentions."""
    domains = {DOMAIN}
    if importlib.util.find_spec("onnxruntime_extensions"):
        domains |= _mentioned(model, [kernels.PRIVATE_DOMAIN, *kernels.OWN_DOMAINS])
    if isinstance(model, str) and not model.endswith(".ort"):
        model = Path(model).read_bytes()  # ONNX Runtime tells a file's format by its name.
    kind = ExtensionsSession if kernels.PRIVATE_DOMAIN in domains else onnxruntime.InferenceSession
    return kind(model, _with_libraries(options, domains), _or_cpu(providers))


def _mentioned(model: str | bytes, words: list[str]) -> set[str]:
    if isinstance(model, bytes):
        return {word for word in words if word.encode() in model}
    with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return {word for word in words if data.find(word.encode()) >= 0}


def _or_cpu(providers: Providers) -> Providers:
    return ["CPUExecutionProvider"] if providers is None else providers


def _temporary_files(model: ir.Model, options: onnxruntime.SessionOptions) -> TemporaryModel | None:
    """None if the model is better passed as bytes."""
    if not fits_one_file(model):
        return TemporaryModel(model)
    if options.optimized_model_filepath:
        return None  # The saved model would refer to the temporary data file.
    if any(isinstance(tensor, ir.ExternalTensor) for tensor in tensors_of(model)):
        return None  # Only ONNX Runtime knows the folder, from its options.
    try:
        return TemporaryModel(model)
    except OSError:  # The disk is full or read-only.
        return None


def _with_libraries(
    given: onnxruntime.SessionOptions | None, domains: set[str]
) -> onnxruntime.SessionOptions:
    options = given or onnxruntime.SessionOptions()
    if DOMAIN in domains:
        _mark_if_lost(options)
        options.register_custom_ops_library(loadable_library_path())
    needs_our_kernels = kernels.PRIVATE_DOMAIN in domains
    if not needs_our_kernels and domains.isdisjoint(kernels.OWN_DOMAINS):
        return options

    if needs_our_kernels:
        loadable_library_path()  # They call it, and should not find it missing only in a run.
    package = kernels.load_package()
    # Registering this library twice spoils the options for good.
    is_registered = given is not None and _knows(options, kernels.OWN_DOMAINS[0], "StringUpper")
    if not is_registered:
        options.register_custom_ops_library(package.get_library_path())
    elif needs_our_kernels and not _knows(options, kernels.PRIVATE_DOMAIN, "Squeeze"):
        raise ValueError(
            "sess_options registered onnxruntime-extensions before it had the ortops kernels; "
            "leave the registration to ortops.session, or "
            "import onnxruntime_extensions before ortops"
        )
    return options


def _mark_if_lost(options: onnxruntime.SessionOptions) -> None:
    """Options from a session's `get_session_options` only seem to have the library.

    csrc/adapters/onnxruntime.cc explains the marks.
    """
    count = 0
    with contextlib.suppress(RuntimeError):
        while options.get_session_config_entry(f"ortops.mark.{count}"):
            count += 1
    if count % 2 and not _knows(options, DOMAIN, "Squeeze"):
        options.add_session_config_entry(f"ortops.mark.{count}", "1")


def _knows(options: onnxruntime.SessionOptions, domain: str, op_type: str) -> bool:
    """Options do not list their libraries.

    A node with no inputs never loads, but the error tells why.
    """
    node = onnx.helper.make_node(op_type, [], ["y"], domain=domain)
    graph = onnx.helper.make_graph(
        [node], "probe", [], [onnx.helper.make_empty_tensor_value_info("y")]
    )
    opsets = [onnx.helper.make_opsetid("", DEFAULT_OPSET), onnx.helper.make_opsetid(domain, 1)]
    probe = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=DEFAULT_IR_VERSION)
    try:
        onnxruntime.InferenceSession(probe.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:
        return "is not a registered" not in str(error)
    return True
