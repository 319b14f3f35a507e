"""Parse the cells of one grid, without its margins and labels."""

import re

import numpy as np
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.files.cell_parsing import parse_cells
from mrftext.files.cells import Cells
from mrftext.files.decimal_commas import convert_decimal_commas, has_decimal_commas
from mrftext.files.grids.classes import detect_class_grid_labels, encode_text_class, reject_truncated_rows
from mrftext.files.grids.labels import are_names, detect_labels
from mrftext.files.thresholding import LocatedValues

#: For each value of the option `labels`, the number of label rows and the number of label columns.
LABEL_COUNTS = {"none": (0, 0), "top": (1, 0), "left": (0, 1), "both": (1, 1)}
#: The values of the option `blank`.
BLANK_CHOICES = ("skip", "unobserved")
_SUMMARY_LABEL_PATTERN = re.compile(r"(grand )?totals?|sum|mean|average|all", re.IGNORECASE)


def parse_grid(
    cells: Cells, is_binary: bool, labels: str | None, blank: str | None, text_class: str | None = None
) -> LocatedValues:
    """Return the numbers in a grid. `is_binary` is true if the caller expects only two distinct values.

    If `text_class` is given, the cells are class labels, and the result is 1 for that class and 0 for others.
    """
    rows, columns = _select_rows_and_columns(cells, blank)
    line_numbers = np.array(cells.line_numbers)[rows]
    text = cells.text
    if (len(rows), len(columns)) != text.shape:
        text = text[np.ix_(rows, columns)]
    if labels:
        first_row, first_column = LABEL_COUNTS[labels]
    elif text_class is not None:
        first_row, first_column = detect_class_grid_labels(text, line_numbers[0], text_class)
    else:
        first_row, first_column = detect_labels(text, line_numbers[0], is_binary, cells.separator)
    body = text[first_row:, first_column:]
    if not body.size:
        raise ValueError("the file has labels, but no values")

    def format_location(index: list[int]) -> str:
        return f"line {line_numbers[index[0] + first_row]}, column {columns[index[1] + first_column] + 1}"

    label_cells = (text[:first_row, first_column:], text[first_row:, :first_column])
    axis_labels = [axis_cells.ravel().tolist() for axis_cells in label_cells if axis_cells.size]
    for names in axis_labels:
        if _SUMMARY_LABEL_PATTERN.fullmatch(names[-1].strip()):
            raise ValueError(
                f"the row or column labelled {names[-1]!r} holds a summary, not sites; delete it"
            )
    if text_class is None:
        values = _parse_numbers(body, line_numbers[first_row:], cells.separator)
    else:
        reject_truncated_rows(cells, body)
        values = encode_text_class(body, text_class)
    located = LocatedValues(values, format_location, axis_labels)
    if text_class is None and np.isinf(values).all() and len(set(body.flat)) <= body.size / 2:
        raise ValueError(
            f"{body[0, 0][:40]!r} at {format_location([0, 0])} is not a number; for a grid of labels, set "
            "positive (--positive) to the label of state 1"
        )
    return located.validate_cells(body)


def _parse_numbers(body: Array, line_numbers: Array, separator: str) -> Array:
    """Apply `parse_cell` to each cell, reading 1,234 as a fraction if other cells have decimal commas."""
    codes, distinct_cells = pd.factorize(body.ravel())
    if separator != "," and has_decimal_commas(distinct_cells):
        distinct_cells = convert_decimal_commas(
            distinct_cells, lambda code: line_numbers[(codes == code).argmax() // body.shape[1]]
        )
    return parse_cells(distinct_cells)[codes].reshape(body.shape)


def _select_rows_and_columns(cells: Cells, blank: str | None) -> tuple[Array, Array]:
    """Return the row and column indices to parse. An empty row or column may be unobserved, or a margin."""
    is_empty = cells.text == ""
    if blank == "unobserved":
        return np.arange(is_empty.shape[0]), np.arange(is_empty.shape[1])
    rows = np.flatnonzero(~is_empty.all(axis=1))
    columns = np.flatnonzero(~is_empty.all(axis=0))
    if not rows.size:
        raise ValueError("the file has no values")
    if blank is None:
        remedy = "set blank to skip or unobserved (--blank)"
        # Leading and trailing empty rows are margins, unless the file writes missing values as empty cells.
        has_empty_cells = is_empty[rows][:, columns].flat[1:].any()
        candidate_rows = np.arange(len(is_empty)) if has_empty_cells else np.arange(rows[0], rows[-1] + 1)
        empty_rows = np.setdiff1d(candidate_rows, rows)
        if empty_rows.size:
            line_number = cells.line_numbers[empty_rows[0]]
            raise ValueError(f"line {line_number} has only empty cells, which may be sites; {remedy}")
        # If there is a header, a column with no name and no values is dropped.
        has_header = are_names(cells.text[rows[0], columns].tolist())
        empty_columns = np.flatnonzero(is_empty.all(axis=0))
        if empty_columns.size and not has_header:
            raise ValueError(
                f"column {empty_columns[0] + 1} is empty on every line (an extra separator?); {remedy}"
            )
    return rows, columns
