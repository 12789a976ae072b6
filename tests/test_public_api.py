"""No release may break what tests/data/public_api.txt records. Additions need no line there."""

import inspect
import re

import onnx
import pytest

import ortops
import ortops.paddle
from ortops._cli import make_parser
from ortops._ops import OPS
from tests.support import DATA

PINNED = (DATA / "public_api.txt").read_text(encoding="utf-8").splitlines()
EMPTY = inspect.Parameter.empty
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def pinned(prefix):
    return [line for line in PINNED if line.startswith(prefix)]


def parse(text):
    """Takes "(a, *, b=0)"."""
    return inspect.signature(eval(f"lambda {text[1:-1]}: None"))


def breaks(old, new):
    """The ways in which a call that fits the old signature can fail or change under the new one."""
    for place, (name, before) in enumerate(old.parameters.items()):
        after = new.parameters.get(name)
        if after is None:
            yield f"{name} is lost"
            continue
        is_wider = before.kind not in VARIADIC and after.kind == after.POSITIONAL_OR_KEYWORD
        has_moved = list(new.parameters).index(name) != place
        if after.kind != before.kind and not is_wider:
            yield f"{name} is passed in another way"
        elif has_moved and before.kind in (*POSITIONAL, before.VAR_POSITIONAL):
            yield f"{name} has moved"
        if before.default is not EMPTY and repr(after.default) != repr(before.default):
            yield f"{name} has another default"
    for name, added in new.parameters.items():
        if name not in old.parameters and added.default is EMPTY and added.kind not in VARIADIC:
            yield f"{name} is new and required"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("(a, /, b=0, *c, d, **e)", "(a, /, b=0, *c, d, **e)", []),
        ("(a, *, b=0)", "(a, c=1, *, d=2, b=0, **rest)", []),
        ("(a, /, *, b=0)", "(a=1, b=0)", []),
        ("(a, b)", "(a)", ["b is lost"]),
        ("(a, **rest)", "(a)", ["rest is lost"]),
        ("(a)", "(b)", ["a is lost", "b is new and required"]),
        ("(a, b=0)", "(a, c=0, b=0)", ["b has moved"]),
        ("(a, *rest)", "(a, b=0, *rest)", ["rest has moved"]),
        ("(a, b=0)", "(a, *, b=0)", ["b is passed in another way"]),
        ("(a)", "(a, /)", ["a is passed in another way"]),
        ("(a=0)", "(a=False)", ["a has another default"]),
        ("(a=0)", "(a)", ["a has another default"]),
        ("(a)", "(a, *, b)", ["b is new and required"]),
    ],
)
def test_what_counts_as_a_break(old, new, expected):
    assert list(breaks(parse(old), parse(new))) == expected


def find(dotted_name):
    """A function, class or constant that its module exports, or a method, inherited or not."""
    item = ortops
    for name in dotted_name.split(".")[1:]:
        # These are imported only on demand.
        if inspect.ismodule(item) and name not in ("crfsuite", "paddle", "torch"):
            assert name in item.__all__
        item = getattr(item, name)
    return item


def python_lines():
    for line in pinned("ortops."):
        marks = [pytest.mark.extras] if line.startswith("ortops.torch.") else []
        name, rest = re.fullmatch(r"([\w.]+)(.*)", line).groups()
        yield pytest.param(name, rest, id=name, marks=marks)


@pytest.mark.parametrize(("name", "recorded"), list(python_lines()))
def test_name_is_kept(name, recorded):
    if name.startswith("ortops.torch."):
        pytest.importorskip("torch")
    item = find(name)
    if name == "ortops.OPSET_VERSION":
        assert item >= int(recorded.removeprefix(" = "))
    elif recorded.startswith(" = "):
        assert f" = {item!r}" == recorded
    else:
        assert list(breaks(parse(recorded), inspect.signature(item))) == []


def op_lines(name):
    def spell(ports):
        return ", ".join(
            f"{p.name}{'?' * (p.option.name == 'Optional')}: {p.type_str}" for p in ports
        )

    schema = onnx.defs.get_schema(name, OPS[name].since_version, ortops.DOMAIN)
    yield f"op {name}({spell(schema.inputs)}) -> ({spell(schema.outputs)})"
    for attribute in OPS[name].attributes:
        yield f"op {name} attribute {attribute.name} = {attribute.default}"


def test_released_ops_never_change():
    """Not even by an optional input or attribute, which a deployed library would not know."""
    names = {re.match(r"op (\w+)", line)[1] for line in pinned("op ")}
    assert {line for name in names for line in op_lines(name)} == set(pinned("op "))


def flag_lines():
    for command, parser in make_parser()._subparsers._group_actions[0].choices.items():
        for action in parser._actions:
            yield from (f"command {command} {flag}" for flag in action.option_strings)


def test_flags_are_kept():
    assert set(pinned("command ")) - set(flag_lines()) == set()


def test_every_line_is_checked():
    assert pinned(("ortops.", "op ", "command ")) == PINNED
