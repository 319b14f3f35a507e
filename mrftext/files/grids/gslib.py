"""Parse a GSLIB (Geo-EAS) or SGeMS file: a title, the variable count, their names, and a line for each site.

The sites of a grid are listed from the south-west corner, with x varying fastest, then y, then z.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrftext.files.cell_parsing import parse_cell, parse_cells
from mrftext.files.cells import Cells
from mrftext.files.delimited.separators import check_cell_counts
from mrftext.files.limits import check_array_shape
from mrftext.files.shapes import format_shape
from mrftext.files.text import normalise_line_endings
from mrftext.files.thresholding import LocatedValues

#: SGeMS writes this value for an uninformed site.
_SGEMS_NO_DATA_VALUE = -9966699
#: GSLIB's default trimming limit: a value of this magnitude or more is missing.
_TRIMMING_LIMIT = 1e21
_MAX_HEADER_LENGTH = 2**16
_VARIABLE_COUNT_PATTERN = re.compile(r"\s*([1-9]\d{0,3})(\s+[-+.\deE]+)*\s*")
#: The patterns of nx, ny and optionally nz: numbers at the start of a line, and SGeMS's "name (7x6x1)".
_SIZE_LIST_PATTERN = re.compile(r"\s*([1-9]\d*)\s+([1-9]\d*)(?:\s+([1-9]\d*))?(?!\S)")
_SIZE_PRODUCT_PATTERN = re.compile(r"\b([1-9]\d*) ?[x×] ?([1-9]\d*)(?: ?[x×] ?([1-9]\d*))?\b")


class GslibHeader(NamedTuple):
    """The names of the variables, and the declared (layers, rows, columns), if any."""

    names: list[str]
    shape: tuple[int, ...] | None


def parse_gslib_header(text: str) -> GslibHeader | None:
    """Return the header, or None if `text` is not a GSLIB file."""
    lines = normalise_line_endings(text[:_MAX_HEADER_LENGTH]).split("\n")
    if len(lines) < 4 or not (count_match := _VARIABLE_COUNT_PATTERN.fullmatch(lines[1])):
        return None
    variable_count = int(count_match[1])
    names = [line.strip() for line in lines[2 : 2 + variable_count]]
    first_row = next((line.split() for line in lines[2 + variable_count :] if line.strip()), [])
    if len(first_row) != variable_count or any(_is_word(cell) for cell in first_row):
        return None
    if not all(name and _is_word(name.split()[0]) and re.search(r"[^\W\d]", name) for name in names):
        return None
    size_match = (
        _SIZE_LIST_PATTERN.match(lines[1], count_match.end(1))
        or _SIZE_LIST_PATTERN.match(lines[0])
        or _SIZE_PRODUCT_PATTERN.search(lines[0])
    )
    return GslibHeader(names, tuple(map(int, size_match.groups("1")[::-1])) if size_match else None)


def split_gslib_rows(text: str, header: GslibHeader) -> Cells:
    """Return the cells below the header, with NA in place of the format's missing-value codes."""
    header_line_count = 2 + len(header.names)
    body_lines = normalise_line_endings(text).split("\n")[header_line_count:]
    lines = {number: line for number, line in enumerate(body_lines, header_line_count + 1) if line.strip()}
    check_array_shape((len(lines), len(header.names)))
    check_cell_counts(lines, " ", len(header.names))
    cells = np.array(" ".join(body_lines).split(), object).reshape(len(lines), -1)
    values = parse_cells(cells)
    cells[(values == _SGEMS_NO_DATA_VALUE) | (np.isfinite(values) & (np.abs(values) >= _TRIMMING_LIMIT))] = (
        "NA"
    )
    return Cells(cells, list(lines), " ")


def parse_gslib_grid(
    cells: Cells, header: GslibHeader, variable: str | None, shape: Sequence[int] | None
) -> LocatedValues:
    """Return one variable with north on top. Layers or successive realisations form a leading axis."""
    column_index = _select_variable(header.names, variable)
    shape = _select_shape(header.shape, shape, len(cells.text))
    row_indices = np.arange(len(cells.text)).reshape(shape)[..., ::-1, :]
    text = cells.text[row_indices, column_index]

    def format_location(index: list[int]) -> str:
        return f"line {cells.line_numbers[row_indices[tuple(index)]]}, column {column_index + 1}"

    return LocatedValues(parse_cells(text), format_location).validate_cells(text)


def _is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a missing value."""
    return math.isinf(parse_cell(cell, allow_booleans=False))


def _select_variable(names: list[str], variable: str | None) -> int:
    """Return the index of `variable`, or of the only variable."""
    if variable is None and len(names) == 1:
        return 0
    if variable is None or names.count(variable) != 1:
        problem = "has several variables" if variable is None else f"has no unique variable {variable!r}"
        name_list = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
        raise ValueError(f"the GSLIB file {problem}; set variable (--variable) to one of {name_list}")
    return names.index(variable)


def _select_shape(
    declared_shape: tuple[int, ...] | None, shape: Sequence[int] | None, value_count: int
) -> tuple[int, ...]:
    """Return the shape of the values, from the header or from the option `shape`."""
    if (
        declared_shape
        and shape
        and value_count % math.prod(declared_shape) == 0
        and tuple(shape[-2:]) != declared_shape[1:]
    ):
        raise ValueError(
            f"shape={format_shape(shape)} differs from the GSLIB header, which declares "
            f"{declared_shape[1]} rows and {declared_shape[2]} columns"
        )
    grid_shape = shape or declared_shape
    if grid_shape is None:
        raise ValueError(
            f"the GSLIB file has {value_count:,} values but does not declare its grid; set shape (--shape) "
            "to its rows and columns, which are ny and nx"
        )
    layer_count, row_count, column_count = (1, *grid_shape)[-3:]
    realisation_count, remainder = divmod(value_count, math.prod(grid_shape))
    if remainder or min(layer_count, realisation_count) > 1:
        raise ValueError(
            f"the GSLIB file has {value_count:,} values, but its grid of {format_shape(grid_shape)} needs "
            f"{math.prod(grid_shape):,}"
        )
    field_count = layer_count * realisation_count
    return (row_count, column_count) if field_count == 1 else (field_count, row_count, column_count)
