"""What concerns the whole process: the start of the command, and signals.

This imports no dependency, since it has to act before they load.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def is_the_command() -> bool:
    """Its script, or `python -m ortops`. Either imports the package before `main` can run."""
    program, *arguments = getattr(sys, "argv", None) or [""]
    if program == "-m":
        module = sys.orig_argv[-1 - len(arguments)]
        return module.removeprefix("-m") == "ortops"
    return Path(program).name.lower() in ("ortops", "ortops.exe")


def start_command() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        # Until there is something to clean up, Ctrl-C ends it with no traceback.
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def catch_ctrl_c() -> None:
    if is_the_command() and signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)


class _Ended(BaseException):
    """Unwinds the stack for a signal, past any `except Exception`."""


@contextlib.contextmanager
def cleaning_up_first() -> Iterator[None]:
    """SIGTERM still ends the process, but only after the code within has removed its files.

    A program's own handler stays, and only the main thread can set one.
    """
    is_main = threading.current_thread() is threading.main_thread()
    ours = [x for x in _ENDING_SIGNALS if is_main and signal.getsignal(x) is signal.SIG_DFL]
    received = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second must not cut the cleaning short.
            raise _Ended

    try:
        for number in ours:
            signal.signal(number, unwind)
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Only its owner can read it. Left out, `parent` is the system's temporary folder."""
    prefix = "ortops-" if parent is None else ".ortops-"
    with cleaning_up_first(), tempfile.TemporaryDirectory(prefix=prefix, dir=parent) as folder:
        yield Path(folder)
