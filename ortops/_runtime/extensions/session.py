"""A session for the extensions back end.

It reports kernels' errors, and keeps signals out of them.
"""

from __future__ import annotations

import contextlib
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import onnxruntime

from ortops._runtime.extensions.kernels import redeem

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)
]


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """A handler that raised inside a kernel would abort the process.

    As with native kernels, it runs afterwards.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with contextlib.ExitStack() as afterwards, contextlib.ExitStack() as restore:
        for number in _SIGNALS:
            handler: Any = signal.getsignal(number)
            if callable(handler):
                restore.callback(signal.signal, number, handler)
                signal.signal(number, functools.partial(afterwards.callback, handler))
        yield


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        with _signals_deferred():
            try:
                return method(*args, **kwargs)
            except Exception as error:
                if error.args and isinstance(error.args[0], str):
                    error.args = (redeem(error.args[0]), *error.args[1:])
                raise

    run.__doc__ = method.__doc__
    return run


class ExtensionsSession(onnxruntime.InferenceSession):
    run = _guarded(onnxruntime.InferenceSession.run)
    run_with_ort_values = _guarded(onnxruntime.InferenceSession.run_with_ort_values)
    run_with_iobinding = _guarded(onnxruntime.InferenceSession.run_with_iobinding)
    run_with_ortvaluevector = _guarded(onnxruntime.InferenceSession.run_with_ortvaluevector)

    @_guarded  # Constant folding runs kernels too.
    def __init__(self, *args: Any) -> None:
        # This fusion would merge away the Reshape that holds a kernel's outputs back until its
        # ticket is checked.
        super().__init__(*args, disabled_optimizers=["ReshapeFusion"])

    def run_async(
        self,
        output_names: Any,
        input_feed: Any,
        callback: Callable[..., Any],
        user_data: Any,
        run_options: Any = None,
    ) -> Any:
        def done(results: Any, data: Any, error: str) -> None:
            callback(results, data, redeem(error))

        return super().run_async(output_names, input_feed, done, user_data, run_options)
