"""What every later release must keep. Add to the files that these tests read; never change what they hold."""

import inspect

import numpy as np
import onnx
import pytest
from support import DATA, assert_same, stock_session

import ortops
from ortops._cli import _parser
from ortops._ops import OPS


@pytest.mark.parametrize("op", OPS)
def test_saved_model_gives_the_same_results(op, backend):
    inputs, outputs = (dict(np.load(DATA / "v1" / f"{op}.{part}.npz")) for part in ("inputs", "outputs"))
    session = ortops.session(DATA / "v1" / f"{op}.onnx", backend=backend)
    assert_same(session.run(list(outputs), inputs), outputs.values(), 1e-6 * (op == "CrfMarginals"))


def test_saved_fallback_model_gives_the_same_results(backend):
    inputs, outputs = (dict(np.load(DATA / "v1" / f"CrfDecoding.{part}.npz")) for part in ("inputs", "outputs"))
    path = DATA / "v1" / "CrfDecoding.fallback.onnx"
    for session in (ortops.session(path, backend=backend), stock_session(onnx.load(path))):
        assert_same(session.run(list(outputs), inputs), outputs.values())


def signature(function):
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return str(inspect.Signature(bare))


def public_names(module):
    for name in module.__all__:
        item, full = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(item):
            yield from public_names(item)
        else:
            yield full + (signature(item) if callable(item) else f" = {item!r}")
        for member, method in vars(item).items() if inspect.isclass(item) else ():
            if inspect.isfunction(method) and not member.startswith("_"):
                yield f"{full}.{member}{signature(method)}"


def op_signatures():
    for name in OPS:
        schema = onnx.defs.get_schema(name, 1, ortops.DOMAIN)
        inputs, outputs = (
            ", ".join(f"{p.name}{'?' * (p.option.name == 'Optional')}: {p.type_str}" for p in ports)
            for ports in (schema.inputs, schema.outputs)
        )
        yield f"op {name}({inputs}) -> ({outputs})"
        yield from (f"op {name} attribute {a.name} = {a.default}" for a in OPS[name].attributes)


def flags():
    for command, parser in _parser()._subparsers._group_actions[0].choices.items():
        yield from (f"command {command} {flag}" for action in parser._actions for flag in action.option_strings)


def pinned(*, torch):
    lines = (DATA / "public_api.txt").read_text(encoding="utf-8").splitlines()
    return {line for line in lines if line.startswith("ortops.torch.") == torch}


def test_public_names_and_signatures():
    assert {*public_names(ortops), *public_names(ortops.paddle), *op_signatures(), *flags()} == pinned(torch=False)


def test_public_torch_names_and_signatures():
    pytest.importorskip("torch")
    assert set(public_names(ortops.torch)) == pinned(torch=True)
