"""Select a sheet, and convert its values to cells."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from mrftext.files.cell_parsing import COMMENT_PATTERN, HASH_LABEL_PATTERN, is_prose
from mrftext.files.cells import Cells
from mrftext.files.limits import check_array_shape

#: The values of a row's non-empty cells, by column index.
type SparseRow = dict[int, object]
#: The (row, column) indices of the first and the last cell of a range.
type CellRange = tuple[tuple[int, int], tuple[int, int]]


class Sheet(NamedTuple):
    """The non-empty rows of a sheet by their index, and its ranges of merged cells."""

    rows: dict[int, SparseRow]
    merged_ranges: Sequence[CellRange]


def select_sheet(names: Collection[str], name: str | None, has_values: Callable[[str], bool]) -> str:
    """Return the name of the sheet to read: `name`, or if that is None, the only non-empty sheet."""
    if name is not None and name not in names:
        raise ValueError(f"there is no sheet {name!r}: the sheets are {', '.join(map(repr, names))}")
    non_empty_names = list(filter(has_values, names if name is None else [name]))
    if len(non_empty_names) > 1:
        raise ValueError(
            f"the sheets {', '.join(map(repr, non_empty_names))} all contain values; "
            "set sheet (--sheet) to one of them"
        )
    if not non_empty_names:
        raise ValueError("the sheet has no values")
    return non_empty_names[0]


def create_formula_error(row_index: int, column_index: int) -> ValueError:
    """Return the error for a formula that was never calculated, as when a script wrote it."""
    return ValueError(
        f"the formula at line {row_index + 1}, column {column_index + 1} has no result, because it was never "
        "calculated; open the workbook in a spreadsheet program, recalculate it and save it"
    )


def convert_sheet_to_cells(sheet: Sheet) -> Cells:
    """Return the cells without comments and empty margins, with a merged cell's value in its whole range."""
    rows = {index: row for index, row in sheet.rows.items() if not _is_comment(row)}
    if not rows:
        raise ValueError("the sheet has no values")
    merged_ranges = [cell_range for cell_range in sheet.merged_ranges if _holds_data(rows, *cell_range[0])]
    last_cells = [*((index, max(row)) for index, row in rows.items()), *(last for _, last in merged_ranges)]
    row_count, column_count = (np.max(last_cells, axis=0) + 1).tolist()
    check_array_shape((row_count, column_count))
    text = np.full((row_count, column_count), "", object)
    is_text = np.zeros(text.shape, bool)
    for row_index, row in rows.items():
        for column_index, value in row.items():
            text[row_index, column_index] = _format_value(value)
            is_text[row_index, column_index] = isinstance(value, str)
    for (top, left), (bottom, right) in merged_ranges:
        for array in text, is_text:
            array[top : bottom + 1, left : right + 1] = array[top, left]
    row_indices = [index for index in range(row_count) if index in rows or index not in sheet.rows]
    selection = np.s_[row_indices, min(map(min, rows.values())) :]
    return Cells(text[selection], [index + 1 for index in row_indices], ",", is_text[selection])


def _format_value(value: object) -> str:
    """Return the text of a value. The .xls and .ods formats store an integer as a float."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _holds_data(rows: dict[int, SparseRow], row_index: int, column_index: int) -> bool:
    """Return whether a cell is neither empty nor a title, which is prose that is alone in its row."""
    row = rows.get(row_index, {})
    return column_index in row and (len(row) > 1 or not is_prose(str(row[column_index])))


def _is_comment(row: SparseRow) -> bool:
    """Return whether `row` is a single cell that starts with #. In a longer row, such a cell is a label."""
    cell = str(row[min(row)])
    return len(row) == 1 and bool(re.match(COMMENT_PATTERN, cell)) and not HASH_LABEL_PATTERN.fullmatch(cell)
