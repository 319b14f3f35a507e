"""Divide cells into a header and columns, and assemble the data frame."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.files.cell_parsing import parse_cells
from mrftext.files.cells import Cells
from mrftext.files.columns import normalise_name
from mrftext.files.tables.column_types import (
    TextColumn,
    create_text_column,
    detect_number_style,
    normalise_cells,
    parse_column,
)


class TextTable(NamedTuple):
    """The name of every column, the named columns by their index, and the line number of each row."""

    names: list[str]
    columns: dict[int, TextColumn]
    line_numbers: Array


def parse_table(
    cells: Cells, names: list[str] | None = None, label_columns: Collection[str] = ()
) -> pd.DataFrame:
    """Return a data frame indexed by line number. If `names` is None, the first row is the header."""
    names, columns, line_numbers = split_columns(cells, names, label_columns)
    style = detect_number_style(columns.values(), cells.separator)
    values = {index: parse_column(column, style, line_numbers) for index, column in columns.items()}
    return create_frame(names, values, line_numbers)


def split_columns(cells: Cells, names: list[str] | None, label_columns: Collection[str]) -> TextTable:
    """Return the header and the unparsed columns, without empty rows and unnamed columns."""
    rows = np.flatnonzero((cells.text != "").any(axis=1))
    if names is None and rows.size:
        if _has_group_header(cells.text[rows[:3]]):
            rows = rows[1:]
        header = cells.text[rows[0]]
        names = normalise_cells(header).tolist()
        if not np.isinf(parse_cells(header, allow_booleans=False)).any():
            raise ValueError(
                f"line {cells.line_numbers[rows[0]]} contains only numbers, but a table must start with a "
                "header of column names"
            )
        rows = rows[1:]
    if names is None or not rows.size:
        raise ValueError("the table has no rows")
    label_names = set(map(normalise_name, label_columns))
    columns = {}
    for index, name in enumerate(names):
        if name:
            column = create_text_column(*pd.factorize(cells.text[rows, index]))
            is_quoted = cells.is_quoted is not None and _is_quoted(
                column, cells.is_quoted[rows, index], cells.separator
            )
            columns[index] = column._replace(
                is_quoted=is_quoted, is_label=normalise_name(name) in label_names
            )
    return TextTable(names, columns, np.array(cells.line_numbers)[rows])


def create_frame(names: list[str], values: dict[int, Any], line_numbers: Array) -> pd.DataFrame:
    """Return the frame of the columns in `values`, whose keys are indices into `names`."""
    table = pd.DataFrame(values, copy=False)
    table.columns = pd.Index([names[index] for index in values])
    table.index = pd.Index(line_numbers, name="line")
    return table


def _has_group_header(first_rows: Array) -> bool:
    """Return whether the first of three rows names groups of columns, above the header and a row of data."""
    if len(first_rows) < 3:
        return False
    groups, names, values = first_rows[:, (first_rows != "").any(axis=0)]
    has_wide_group = ((groups[1:] == "") | (groups[1:] == groups[:-1])).any()
    return bool(
        has_wide_group
        and len(set(names)) == len(names)
        and np.isinf(parse_cells(names, allow_booleans=False)).all()
        and np.isfinite(parse_cells(values[1:], allow_booleans=False)).any()
    )


def _is_quoted(column: TextColumn, quoted_mask: Array, separator: str) -> bool:
    """Return whether every observed cell is quoted, and not merely because it contains the separator."""
    is_observed = ~column.is_missing[column.codes]
    if not is_observed.any() or not quoted_mask[is_observed].all():
        return False
    return not all(separator in cell for cell in column.get_observed_cells())
