"""Arrange a single column or row of values as a grid."""

import math
from collections.abc import Sequence
from numbers import Integral

import numpy as np

from mrftext.files.thresholding import LocatedValues


def validate_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the option `shape` as a tuple of two or three positive integers."""
    lengths = tuple(shape) if isinstance(shape, Sequence | np.ndarray) else ()
    if len(lengths) not in (2, 3) or not all(isinstance(n, Integral) and n > 0 for n in lengths):
        raise ValueError(f"shape must be (rows, columns), with positive integers, not {shape!r}")
    return tuple(map(int, lengths))


def format_shape(shape: Sequence[int]) -> str:
    """Return `shape` as in "6×7"."""
    return "×".join(map(str, shape))


def apply_shape(located: LocatedValues, shape: Sequence[int] | None) -> LocatedValues:
    """Return a single column or row of values with `shape`, in row-major order. None changes nothing."""
    source_shape = located.values.shape
    if shape is None or tuple(shape) == source_shape:
        return located
    if located.values.size != max(source_shape):
        raise ValueError(
            f"shape={format_shape(shape)} applies to a single column or row of values, but the file has "
            f"{format_shape(source_shape)}"
        )
    if located.values.size != math.prod(shape):
        raise ValueError(
            f"shape={format_shape(shape)} needs {math.prod(shape):,} values, but the file has "
            f"{located.values.size:,}"
        )

    def format_location(index: list[int]) -> str:
        source_index = np.unravel_index(np.ravel_multi_index(index, shape), source_shape)
        return located.format_location([int(i) for i in source_index])

    return located._replace(values=located.values.reshape(shape), format_location=format_location, labels=())
