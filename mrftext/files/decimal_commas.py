"""Recognise and convert decimal commas in the distinct cells of a grid or of a column."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from mrftext._arguments import Array

#: Matches a number whose comma cannot be a thousands separator.
_DECIMAL_COMMA_PATTERN = re.compile(r"\s*[+-]?(\d+,(\d\d?|\d{4,})|(0|\d{4,}),\d+|\d,\d+[eE][+-]?\d+)\s*")
_COMMA_NUMBER_PATTERN = re.compile(r"\s*[+-]?\d+,\d+([eE][+-]?\d+)?\s*")
_THOUSANDS_POINT_PATTERN = re.compile(r"\s*[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?\s*")


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Return whether a cell, such as 12,5, has a comma that is not a thousands separator."""
    return any(_DECIMAL_COMMA_PATTERN.fullmatch(cell) for cell in cells if "," in cell)


def convert_decimal_commas(cells: Array, get_line_number: Callable[[int], int]) -> Array:
    """Return `cells` with decimal points. `get_line_number` maps an index into `cells` to a line number."""
    for index, cell in enumerate(cells):
        if "." in cell and _THOUSANDS_POINT_PATTERN.fullmatch(cell):
            raise ValueError(
                f"the file has decimal commas, so the point in {cell.strip()} on line "
                f"{get_line_number(index)} may be a thousands separator; save it with one decimal mark and "
                "no thousands separators"
            )
    return np.array(
        [cell.replace(",", ".") if _COMMA_NUMBER_PATTERN.fullmatch(cell) else cell for cell in cells], object
    )
