"""Validate input arrays, and convert them to the canonical form that the algorithms take."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.theory.sites import Sites


@dataclass(frozen=True)
class Fields:
    """A validated stack of fields, which shares no memory with the input array.

    Attributes
    ----------
    values : ndarray of int8
        0 or 1, with the fields on the first axis. Unobserved sites, and entries outside a region, are 0.
    missing : ndarray of bool or None
        The mask of unobserved sites, or None if all are observed.
    is_stacked : bool
        Whether the input was a stack, so that results keep their leading axis.
    """

    values: Array
    missing: Array | None = None
    is_stacked: bool = True

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Array) -> Fields:
        return Fields(self.values[index], None if self.missing is None else self.missing[index])

    def match_input_shape(self, results: Array) -> Array:
        """Return `results`, which has one entry per field, without its leading axis if the input had none."""
        return results if self.is_stacked else results[0]

    def get_complete_values(self, caller_name: str) -> Array:
        """Return the values, or raise a ValueError that names `caller_name` if any site is unobserved."""
        if self.missing is not None:
            raise ValueError(
                f"{caller_name} needs every site observed, but {np.count_nonzero(self.missing)} are not, "
                f"the first at {find_first_index(self.match_input_shape(self.missing))}"
            )
        return self.values

    def to_array(self) -> Array:
        """Return int8 values, or floats with NaN if some sites are unobserved."""
        values = self.values if self.missing is None else np.where(self.missing, np.nan, self.values)
        return self.match_input_shape(values)


def validate_fields(x: ArrayLike, sites: Sites | None = None) -> Fields:
    """Validate one field or a stack, coded 0/1 or ±1, with NaN or a mask for unobserved sites.

    Without `sites`, `x` is treated as a single field, whatever its shape.

    Examples
    --------
    >>> from mrftext.theory.fields import validate_fields
    >>> validate_fields([[1, -1], [float("nan"), 1]]).to_array()
    array([[ 1.,  0.],
           [nan,  1.]])
    """
    array, missing = _convert_to_numeric(x)
    shape = array.shape if sites is None else sites.shape
    is_stacked = array.ndim == len(shape) + 1
    if array.shape[is_stacked:] != shape:
        hint = "; are rows and columns swapped?" if array.shape[::-1][:2] == shape else ""
        raise ValueError(
            f"the field has shape {array.shape}, but {sites} needs {shape}, "
            f"or a stack of shape (n, {', '.join(map(str, shape))}){hint}"
        )
    if not array.size:
        raise ValueError("there are no fields: the array is empty")

    is_ignored = missing
    if sites is not None and sites.region is not None:
        is_ignored = ~sites.region if missing is None else missing | ~sites.region
        missing = None if missing is None else missing & sites.region
    is_one = np.equal(array, 1, order="C")
    _require_binary_coding(array, is_one, is_ignored)
    if is_ignored is not None:
        is_one &= ~is_ignored
    if missing is not None:
        missing = np.array(missing, order="C").reshape(-1, *shape) if missing.any() else None
    return Fields(is_one.view(np.int8).reshape(-1, *shape), missing, is_stacked)


def find_first_index(mask: Array) -> list[int]:
    """Return the multi-dimensional index of the first True in `mask`."""
    return [int(i) for i in np.unravel_index(mask.argmax(), mask.shape)]


def require_array(x: object, reader_name: str) -> None:
    """Raise a TypeError that recommends `reader_name` if `x` is a path, a Pillow image or a list of images.

    NumPy would convert a white pixel to state 1, whereas the package reads it as state 0.
    """
    if isinstance(x, str | PathLike):
        raise TypeError(
            f"a field must be an array, not the name {str(x)!r}; to load a file, use {reader_name}"
        )
    items = x if isinstance(x, list | tuple) else [x]
    if any(hasattr(item, "getpixel") for item in items):
        raise TypeError(
            "a field must be an array, not a Pillow image, whose pixel values increase from black to white; "
            f"pass the image's path to {reader_name}"
        )


def convert_objects_to_floats(array: Array) -> Array:
    """Return an object array as floats, with NaN for None and for the ``pd.NA`` of a nullable data frame."""
    return np.where(pd.isna(array), np.nan, array).astype(float)


def _convert_to_numeric(x: ArrayLike) -> tuple[Array, Array | None]:
    """Return `x` as a numeric array, and the mask of its NaN or masked entries (None if there are none)."""
    require_array(x, "read_field")
    try:
        if type(x) is np.ndarray:
            array = x
            missing = None
        else:
            masked_array: Any = np.ma.asanyarray(x)
            array = np.asarray(masked_array)
            missing = np.ma.getmaskarray(masked_array)
        if array.dtype == object:
            array = convert_objects_to_floats(array)
    except (TypeError, ValueError) as error:
        raise ValueError(f"a field must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise TypeError(f"a field must be an array of 0 and 1, not {type(x).__name__} of {array.dtype}")
    if array.dtype.kind == "f":
        missing = np.isnan(array) if missing is None else missing | np.isnan(array)
    return array, missing if missing is not None and missing.any() else None


def _require_binary_coding(array: Array, is_one: Array, is_ignored: Array | None) -> None:
    """Raise unless the entries of `array` that are neither 1 nor ignored are all 0, or all -1."""
    is_exempt = is_one if is_ignored is None else is_one | is_ignored
    for low_value in (0, -1):
        is_valid = array == low_value
        is_valid |= is_exempt
        if is_valid.all():
            return
    is_non_binary = ~(is_valid | (array == 0))
    if is_non_binary.any():
        index = find_first_index(is_non_binary)
        raise ValueError(
            f"a field must contain only 0 and 1, or -1 and 1, but there is {array[tuple(index)]} at {index}; "
            "choose a threshold, as in x > 0, and mark unobserved sites with NaN"
        )
    raise ValueError(
        f"the field mixes two codings: -1 at {find_first_index(is_valid & ~is_exempt)} and 0 at "
        f"{find_first_index(~is_valid)}; mark unobserved sites with NaN"
    )
