"""Text and JSON output of the commands."""

import json
import logging
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy import numpy as np

lazy from mrftext._arguments import Array

_ASCII_SYMBOLS = str.maketrans({"×": "x", "→": "->", "∞": "infinity", "−": "-", "–": "-", "±": "+/-"})


def print_text(text: str, *, use_stderr: bool = False) -> None:
    """Print and flush `text`, with ASCII for its mathematical symbols if the stream is not UTF-8."""
    stream = sys.stderr if use_stderr else sys.stdout
    is_unicode = "utf" in (stream.encoding or "utf").lower()
    print(text if is_unicode else text.translate(_ASCII_SYMBOLS), file=stream)
    stream.flush()


class _MessageHandler(logging.Handler):
    """Prints each distinct message once on standard error, since a command may decode a file twice."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._printed_messages: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._printed_messages:
            self._printed_messages.add(message)
            print_text(message, use_stderr=True)


@contextmanager
def print_logged_warnings() -> Iterator[None]:
    """Print the warnings that the library logs in the context, such as the encoding of a file."""
    logger = logging.getLogger("mrftext")
    handler = _MessageHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def describe_fields(x: Array) -> str:
    """Return the shape, fraction of ones and missing count of `x`, which reveal a misparsed file."""
    missing_count = int(np.count_nonzero(np.isnan(x)))
    fraction = np.count_nonzero(x == 1) / max(1, x.size - missing_count)
    prefix = f"{len(x):,} field{'s' * (len(x) != 1)} of " if x.ndim == 3 else ""
    return (
        f"{prefix}{x.shape[-2]}×{x.shape[-1]} sites, {fraction:.1%} ones (black), {missing_count:,} missing"
    )


def format_json(value: Any) -> str:
    """Return `value` as strict JSON, which has no infinity or NaN: each becomes ``null``."""
    return json.dumps(_replace_non_finite(value), indent=2, allow_nan=False)


def _replace_non_finite(value: Any) -> Any:
    """Return `value` with None for each non-finite float, at any depth."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
