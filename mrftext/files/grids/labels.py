"""Detect the row and column labels that R, pandas and spreadsheets write around a grid of numbers."""

import re

import numpy as np

from mrftext._arguments import Array
from mrftext.files.cell_parsing import parse_cell


def detect_labels(cells: Array, line_number: int, is_binary: bool, separator: str) -> tuple[int, int]:
    """Return the number of label rows and the number of label columns, each 0 or 1."""
    if len(cells) == 1 or not separator:
        return int(len(cells) == 1 and are_names(cells[0].tolist())), 0
    header = cells[0].tolist()
    corner = header[0].strip()
    column_labels = header[1:]
    row_labels = cells[1:, 0].tolist()
    # R and pandas leave the corner empty when they label both axes, unless the row index has a name.
    if (
        not corner
        and are_names(column_labels)
        and (are_consecutive(row_labels) or not _are_binary(row_labels))
    ):
        return 1, 1
    # An adjacency matrix with numeric labels has the same labels on both axes.
    if not corner and column_labels == row_labels and not _are_binary(row_labels):
        return 1, 1
    are_columns_numbered = are_consecutive(column_labels) or (
        _are_evenly_spaced(column_labels) and not _are_binary(column_labels)
    )
    if are_columns_numbered and (not corner or are_names([corner])):
        is_unambiguous = not _are_binary(column_labels + row_labels) and (is_binary or max(cells.shape) > 3)
        if are_names(row_labels) or (_are_evenly_spaced(row_labels) and is_unambiguous):
            return 1, 1
        raise create_ambiguity_error(f"line {line_number}", header)

    has_label_row = are_names(header)
    if are_consecutive(header) and not (separator == " " and header == ["0", "1"]):
        if not is_binary or _are_binary(header):
            raise create_ambiguity_error(f"line {line_number}", header)
        has_label_row = True
    row_labels = cells[int(has_label_row) :, 0].tolist()
    has_label_column = len(header) > 1 and are_names(row_labels)
    if len(header) > 1 and are_consecutive(row_labels) and not _are_binary(row_labels):
        if not is_binary:
            raise create_ambiguity_error("the first column", row_labels)
        has_label_column = True
    return int(has_label_row), int(has_label_column)


def create_ambiguity_error(location: str, cells: list[str]) -> ValueError:
    """Return the error for `cells` that may be either labels or values."""
    return ValueError(
        f"the cells of {location} ({', '.join(cells[:5])}) may be labels or values; "
        "set labels to none, top, left or both (--labels)"
        + ", and for a single column of values, set shape (--shape)"
        * (len(cells) == 1)
    )


def are_names(cells: list[str]) -> bool:
    """Return whether the cells are distinct names, which cannot be parsed as values."""
    name_flags = [
        np.isinf(parse_cell(cell)) and bool(re.match(r"[^#]*?([^\W\d]|\d])", cell)) for cell in cells
    ]
    # A minority may also be parsed as values, as F and N are in a sequence of single letters.
    are_names_or_letters = all(
        is_name or (cell.isalpha() and len(cell) == 1) for is_name, cell in zip(name_flags, cells)
    )
    return are_names_or_letters and 2 * sum(name_flags) > len(cells) and len(set(cells)) == len(cells)


def are_consecutive(cells: list[str]) -> bool:
    """Return whether the cells are consecutive integers.

    A sequence that starts at 1 needs at least two cells, and one that starts above 1 at least four.
    """
    cells = [cell.strip() for cell in cells]
    if not cells or not cells[0].isdecimal():
        return False
    start = int(cells[0])
    return len(cells) >= min(2 * start, 4) and cells == [str(start + i) for i in range(len(cells))]


def _are_evenly_spaced(cells: list[str]) -> bool:
    """Return whether the cells are evenly spaced numbers, such as coordinates."""
    values = np.array([parse_cell(cell) for cell in cells])
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    return bool(steps.all() and np.allclose(steps, steps[:1], rtol=0.01))


def _are_binary(cells: list[str]) -> bool:
    """Return whether every cell is -1, 0, 1 or missing."""
    return all(value in (-1, 0, 1) or np.isnan(value) for value in map(parse_cell, cells))
