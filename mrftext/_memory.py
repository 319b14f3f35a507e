"""The memory limit, and aligned arrays for the kernels."""

import ctypes
import math
from typing import Any

import numpy as np

from mrftext._arguments import Array
from mrftext.errors import InfeasibleError

#: An operation that would allocate more bytes than this raises before it starts.
MEMORY_LIMIT_BYTES = 4 * 2**30
_CACHE_LINE_BYTES = 64


def check_memory(byte_count: float, operation: str, remedy: str) -> None:
    """Raise InfeasibleError, naming `operation` and `remedy`, if `byte_count` exceeds the memory limit."""
    if byte_count > MEMORY_LIMIT_BYTES:
        raise InfeasibleError(
            f"{operation} would need {byte_count / 2**30:.3g} GB of memory, and the limit is "
            f"{MEMORY_LIMIT_BYTES / 2**30:g} GB; {remedy}"
        )


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: Any = float) -> Array:
    """Return an array of zeros aligned to a cache line, where SIMD loads are fastest."""
    buffer = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))
    return np.ndarray(shape, dtype, buffer, -address % _CACHE_LINE_BYTES)
