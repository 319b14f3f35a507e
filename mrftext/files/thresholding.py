"""Mask missing values and convert numbers to the two states of a field, for every file format."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from mrftext._arguments import Array, validate_finite_number
from mrftext.theory.fields import find_first_index, validate_fields

#: The most common missing-value codes in surveys and rasters.
_MISSING_VALUE_CODES = (-99, -999, -9999, -99999, -32768, 999, 9999, 99999, 32767)
_CHUNK_SITE_COUNT = 2**16


class LocatedValues(NamedTuple):
    """Parsed numbers, with their source locations for error messages.

    Attributes
    ----------
    values : ndarray
        NaN for a missing value, and infinity for a cell that could not be parsed.
    format_location : callable
        Maps an index into `values` to a string such as "line 3, column 2".
    labels : sequence of sequence of str
        The column labels and then the row labels of a grid, where present.
    mask : ndarray of bool or None
        Further unobserved sites, whose `values` are arbitrary. It spares a raster the conversion to floats.
    """

    values: Array
    format_location: Callable[[list[int]], str] = str
    labels: Sequence[Sequence[str]] = ()
    mask: Array | None = None

    def validate_cells(self, cells: Array) -> Self:
        """Return self, or raise if any of the source `cells` could not be parsed."""
        if np.isinf(self.values).any():
            index = find_first_index(np.isinf(self.values))
            cell = cells[tuple(index)][:40]
            raise ValueError(
                f"{cell!r} at {self.format_location(index)} is not a number, true/false, yes/no or NA"
            )
        return self

    def mask_missing(self, missing: float | None) -> Self:
        """Return the values with NaN in place of the missing-value code `missing`."""
        if missing is None:
            return self
        if not isinstance(missing, Real):
            raise TypeError(f"missing must be a number, such as -9999, not {missing!r}")
        return self._replace(values=np.where(self.values == missing, np.nan, self.values))

    def fill_mask(self) -> Self:
        """Return the values with NaN in place of the `mask`."""
        if self.mask is None or not self.mask.any():
            return self._replace(mask=None)
        # Floats keep their precision, so that a value still equals the option that names it.
        values = self.values.astype(self.values.dtype if self.values.dtype.kind == "f" else float, order="C")
        np.putmask(values, self.mask, np.nan)
        return self._replace(values=values, mask=None)

    def select_class(self, positive: object) -> Self:
        """Return 1 where a value equals the number `positive`, and 0 at the other observed sites."""
        if positive is None:
            return self
        located = self.fill_mask()
        try:
            label = float(positive)  # type: ignore[arg-type]
        except TypeError, ValueError:
            label = np.nan
        is_positive = located.values == label
        is_missing = np.isnan(located.values)
        # The class 0 or 1 may be absent from a binary map. Any other absent class is probably a mistake.
        if not is_positive.any() and not (label in (0, 1) and _convert_zeros_and_ones(located) is not None):
            raise ValueError(
                f"no site has the class positive={positive!r}; the levels are "
                f"{_format_levels(located.values)}"
            )
        if label not in _MISSING_VALUE_CODES:
            located.reject_missing_value_codes()
        return self._replace(values=is_positive, mask=is_missing)

    def reject_missing_value_codes(self) -> None:
        """Raise if the minimum or maximum is both a common missing-value code and an outlier."""
        values = self.fill_mask().values
        for ufunc in (np.fmin, np.fmax):
            extremum = float(ufunc.reduce(values, axis=None, initial=0))
            # GIS programs use the largest float as a code.
            is_common_code = extremum in _MISSING_VALUE_CODES or 1e30 < abs(extremum) < np.inf
            if is_common_code and not (values[values != extremum] / extremum > 0.5).any():
                location = self.format_location(find_first_index(values == extremum))
                raise ValueError(
                    f"{extremum:.17g} at {location} looks like a missing-value code; "
                    "set missing (--missing) to it, or if it is a valid value, change the units"
                )


def convert_to_field(located: LocatedValues, threshold: float | None) -> Array:
    """Return 1 where a value exceeds `threshold`. If `threshold` is None, the values must be binary."""
    if threshold is None and (field := _convert_zeros_and_ones(located)) is not None:
        return field
    located = located.fill_mask()
    values = located.values
    format_location = located.format_location
    if threshold is not None:
        located.reject_missing_value_codes()
        is_above = values > validate_finite_number("threshold", threshold)
        return validate_fields(np.ma.masked_array(is_above, np.isnan(values))).to_array()
    is_invalid = ~((values == 0) | (values == 1) | (values == -1) | np.isnan(values))
    if is_invalid.any():
        index = find_first_index(is_invalid)
        raise ValueError(
            f"the value {values[tuple(index)]} at {format_location(index)} is neither 0 nor 1, and the "
            f"levels are {_format_levels(values)}; give a threshold (--threshold), above which values become "
            "1, set positive (--positive) to the level that becomes 1, or set missing (--missing) to the "
            "level that denotes an unobserved site"
        )
    if (values == -1).any() and (values == 0).any():
        raise ValueError(
            f"two codings are mixed: -1 at {format_location(find_first_index(values == -1))} and 0 at "
            f"{format_location(find_first_index(values == 0))}; set missing (--missing) to the one that "
            "denotes an unobserved site, or give a threshold (--threshold)"
        )
    return validate_fields(values).to_array()


def _convert_zeros_and_ones(located: LocatedValues) -> Array | None:
    """Return the field if every observed value is 0 or 1, and otherwise None.

    Chunks that fit in the CPU cache make this several times faster than `validate_fields` on a large raster.
    """
    values = located.values
    if not values.size:
        return None
    if located.mask is None and values.dtype in (np.uint8, np.int8, bool):
        is_binary = values.view(np.uint8).max() <= 1
        return np.ascontiguousarray(values).view(np.int8) if is_binary else None
    field = np.empty(values.shape, np.int8)
    is_missing = None
    chunk_length = max(1, _CHUNK_SITE_COUNT * len(values) // values.size)
    for start in range(0, len(values), chunk_length):
        rows = slice(start, start + chunk_length)
        is_valid = np.equal(values[rows], 1, out=field[rows].view(bool)) | (values[rows] == 0)
        if located.mask is not None:
            is_valid |= located.mask[rows]
        if not is_valid.all():
            is_missing = np.zeros(values.shape, bool) if is_missing is None else is_missing
            if not (is_valid | np.isnan(values[rows], out=is_missing[rows])).all():
                return None
    if located.mask is not None:
        is_missing = located.mask if is_missing is None else is_missing | located.mask
    return located._replace(values=field, mask=is_missing).fill_mask().values


def _format_levels(values: Array) -> str:
    """Return the six lowest distinct `values`, without NaN."""
    levels = np.unique(values[~np.isnan(values)])
    return ", ".join(f"{level:g}" for level in levels[:6]) + ", ..." * (len(levels) > 6)
