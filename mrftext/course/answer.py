"""Call a student's function, and detect whether it calls mrftext."""

import gc
import os
import reprlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

import mrftext
from mrftext.course.checks import WrongAnswerError

#: The hint for an answer that calls mrftext. The placeholder is the call's location or target.
LIBRARY_CALL_HINT = (
    "This part is yours to write, but it calls the library ({}). "
    "Use NumPy and SciPy here, and compare with mrftext outside the function."
)

_LIBRARY_PREFIX = f"{Path(mrftext.__file__).parent}{os.sep}"
#: Library code is allowed to run if a caller's file name has one of these prefixes.
_ALLOWED_CALLER_PREFIXES = (
    *(_LIBRARY_PREFIX + name for name in ("course", "datasets", "exercises", "plot")),
    "<frozen importlib",
)
#: Tracing is slow, so after this many calls only one call in this many is traced.
_TRACE_INTERVAL_CALL_COUNT = 32


class Answer:
    """A wrapper that passes copies of arrays to a student's function, and may forbid it to call mrftext.

    A library call is detected by the file name of the running frame, so it is detected through any alias,
    lazy import or private module.
    """

    def __init__(self, function: Callable[..., Any], name: str, is_library_allowed: bool) -> None:
        self._function = function
        self._name = name
        self._is_library_allowed = is_library_allowed
        self._call_count = 0
        self._library_call_location = ""
        self._is_collecting_garbage = False
        self._last_arguments: tuple[Any, ...] | None = None

    def __call__(self, *arguments: Any) -> Any:
        """Return the function's result for copies of `arguments`."""
        self._last_arguments = arguments
        self._call_count += 1
        is_sampled = (
            self._call_count < _TRACE_INTERVAL_CALL_COUNT
            or self._call_count % _TRACE_INTERVAL_CALL_COUNT == 0
        )
        copies = [_copy_argument(argument) for argument in arguments]
        if self._is_library_allowed or not is_sampled:
            return self._function(*copies)
        previous_trace_function = sys.gettrace()
        gc.callbacks.append(self._record_gc_phase)
        threading.settrace(self._trace_call)
        sys.settrace(self._trace_call)
        try:
            return self._function(*copies)
        finally:
            sys.settrace(previous_trace_function)
            threading.settrace(None)
            gc.callbacks.remove(self._record_gc_phase)
            if self._library_call_location:  # even if the function caught the exception
                raise WrongAnswerError(LIBRARY_CALL_HINT.format(self._library_call_location))

    def format_last_call(self) -> str:
        """Return the last call with abbreviated arguments, or an empty string before the first call."""
        if self._last_arguments is None:
            return ""
        return f"{self._name}({', '.join(map(_format_argument, self._last_arguments))})"

    def _record_gc_phase(self, phase: str, details: Any) -> None:
        """Suspend detection during garbage collection, which can finalise a check's library objects."""
        self._is_collecting_garbage = phase == "start"

    def _trace_call(self, frame: FrameType, event: str, argument: Any) -> None:
        """Raise WrongAnswerError if `frame` is library code with no allowed caller."""
        if self._is_collecting_garbage or not frame.f_code.co_filename.startswith(_LIBRARY_PREFIX):
            return
        caller: FrameType | None = frame
        while caller and caller.f_code is not Answer.__call__.__code__:
            if caller.f_code.co_filename.startswith(_ALLOWED_CALLER_PREFIXES):
                return
            caller = caller.f_back
        caller = frame.f_back
        if caller and caller.f_code is not Answer.__call__.__code__:
            self._library_call_location = f"{Path(caller.f_code.co_filename).name}, line {caller.f_lineno}"
        else:  # the answer is an alias of a library function
            self._library_call_location = frame.f_code.co_qualname
        raise WrongAnswerError


def _copy_argument(value: Any) -> Any:
    if isinstance(value, list):
        return [_copy_argument(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def _format_argument(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.size <= 6:
            return str(value.round(4).tolist() if value.dtype.kind == "f" else value.tolist())
        return f"<{'×'.join(map(str, value.shape))} array>"
    if isinstance(value, np.random.Generator):
        return "rng"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_format_argument, value[:4])) + ", ..." * (len(value) > 4)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    return "<function>" if callable(value) else reprlib.repr(value)
