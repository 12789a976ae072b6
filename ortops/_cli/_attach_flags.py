"""The flags that follow from `AttachOptions`."""

from __future__ import annotations

import argparse
import dataclasses

from ortops._passes.attach.options import AttachOptions

_SET_TO_FALSE = {"mask": "--no-mask", "keep_outputs": "--drop-outputs"}


def add_attach_flags(parser: argparse.ArgumentParser) -> None:
    for field in dataclasses.fields(AttachOptions):
        flag = f"--{field.name.replace('_', '-')}"
        doc = field.metadata["doc"]
        metavar = field.metadata["metavar"]
        if field.default == ():
            parser.add_argument(
                flag,
                action="append",
                default=[],
                metavar=metavar,
                help=f"{doc} Repeat the flag for each.",
            )
        elif metavar:
            read = int if str(field.type).startswith("int") else str
            parser.add_argument(flag, type=read, default=field.default, metavar=metavar, help=doc)
        elif field.default is None:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=doc)
        elif field.default is False:
            parser.add_argument(flag, action="store_true", help=doc)
        if field.name in _SET_TO_FALSE:
            parser.add_argument(
                _SET_TO_FALSE[field.name],
                dest=field.name,
                action="store_false",
                default=field.default,
                help=f"See {flag}." if metavar else "Leave out the model's own outputs.",
            )


def attach_options(arguments: argparse.Namespace) -> AttachOptions:
    names = [field.name for field in dataclasses.fields(AttachOptions)]
    return AttachOptions(**{name: getattr(arguments, name) for name in names})
