"""Parse a field from a long-format table, which has a line for each site, with its coordinates."""

from collections.abc import Hashable, Sequence

import numpy as np
lazy import pandas as pd

from mrftext.files.cell_parsing import parse_cells
from mrftext.files.cells import Cells
from mrftext.files.columns import find_columns, parse_response_column
from mrftext.files.coordinates import (
    check_distinct_sites,
    find_coordinate_pair,
    find_grid,
    parse_coordinate_names,
)
from mrftext.files.grids import are_names
from mrftext.files.thresholding import LocatedValues


def has_coordinates(cells: Cells) -> bool:
    """Return whether the header names a pair of coordinates."""
    return find_coordinate_pair(_get_header(cells)) is not None


def reject_ambiguous_layout(cells: Cells) -> None:
    """Raise if the cells may be either a grid or a table whose first two columns are coordinates."""
    if _resembles_site_list(cells):
        order_hint = ". A table is read as row, column and value, unless coords is x,y (--coords)"
        raise ValueError(
            f"the table from line {cells.line_numbers[0]} may be a list of sites with their coordinates, or "
            f"a grid of {cells.text.shape[1]} columns; set layout to table or grid (--layout)"
            f"{'' if _has_names(cells) else order_hint}"
        )


def is_table_of_classes(cells: Cells, is_text_class: bool) -> bool:
    """Return whether `positive` refers to a column of a table, although no known coordinates are named."""
    if not is_text_class:
        return _has_names(cells) and _resembles_site_list(cells)
    values = parse_cells(cells.text[1:100], allow_booleans=False)
    is_numeric_column = np.isfinite(values).any(axis=0) & ~np.isinf(values).any(axis=0)
    return bool(2 <= is_numeric_column.sum() < len(is_numeric_column))


def _has_names(cells: Cells) -> bool:
    """Return whether the first row holds column names, apart from an empty corner."""
    header = _get_header(cells)
    return are_names(header if header[0].strip() else header[1:])


def _resembles_site_list(cells: Cells) -> bool:
    """Return whether the first two columns may be coordinates."""
    header = _get_header(cells)
    first_column = int(len(header) > 3 and not header[0].strip())  # skips the row labels of R and pandas
    has_header = are_names(header[first_column:])
    column_count = len(header) - first_column
    if column_count != 3 and not (has_header and 3 < column_count <= len(cells.text) / 5):
        return False
    first_row = int(has_header or first_column)
    values = parse_cells(cells.text[first_row:, first_column : first_column + 3])
    values = values[np.isfinite(values[:, :2]).all(axis=1)]
    point_count = len(np.unique(values[:, :2], axis=0))
    if not (np.abs(values[:, :2]) > 1).any() or point_count < 0.9 * len(values):
        return False
    level_counts = [len(np.unique(values[:, k])) for k in (0, 1)]
    is_on_grid = max(level_counts) < point_count and level_counts[0] * level_counts[1] <= 4 * point_count
    has_binary_response = min(level_counts) > 3 and not (np.abs(values[:, 2]) > 1).any()
    return is_on_grid or has_binary_response


def parse_long_table(
    table: pd.DataFrame,
    coords: str | Sequence[str] | None,
    response: str | None,
    positive: object,
    missing: float | None,
) -> LocatedValues:
    """Return the grid of responses, with NaN in each cell that has no line."""
    columns = list(table.columns)
    if coords is None and len(set(columns)) < min(3, len(columns)):
        raise ValueError("the file seems to be a grid, but response applies only to a table")
    coordinate_names: Sequence[Hashable] | None = (
        find_coordinate_pair(columns) if coords is None else parse_coordinate_names(coords)
    )
    if coordinate_names is None:
        if len(columns) != 3:
            raise ValueError(
                f"set coords (--coords) to the coordinate columns, from {', '.join(columns[:20])}"
            )
        coordinate_names = [name for name in columns if name != response][:2]
    grid = find_grid(table, coordinate_names, "fit it as a survey, with a radius (--radius)")
    if response is None:
        coordinate_positions = [k for name in coordinate_names for k in find_columns(table, name)]
        candidates = [name for k, name in enumerate(columns) if k not in coordinate_positions]
        if len(candidates) != 1:
            raise ValueError(
                f"name the response (--response), from {', '.join(candidates[:20]) or 'a third column'}"
            )
        response = candidates[0]

    site_indices = grid.row_indices * grid.shape[1] + grid.column_indices
    remedy = "delete one, or fit the table as a survey with replicate (--replicate)"
    check_distinct_sites(table, coordinate_names, site_indices, remedy)
    responses = parse_response_column(table, response, positive, missing)
    values = np.full(grid.shape, np.nan)
    values.flat[site_indices] = responses.values

    def format_location(index: list[int]) -> str:
        site_index = index[0] * grid.shape[1] + index[1]
        return responses.format_location([int((site_indices == site_index).argmax())])

    return LocatedValues(values, format_location)


def create_default_header(cells: Cells, coords: str | Sequence[str] | None) -> list[str] | None:
    """Return column names for a three-column table that has no header, or None for any other table.

    `coords` names the first two columns, and so determines the orientation of each axis.
    """
    first_row = _get_header(cells)
    if len(first_row) != 3:
        return None
    if not np.isfinite(parse_cells(np.array(first_row[:2], object), allow_booleans=False)).all():
        return None
    return [*map(str, parse_coordinate_names(coords or "row,column")[:2]), "value"]


def _get_header(cells: Cells) -> list[str]:
    """Return the first row that is not empty."""
    return next((row.tolist() for row in cells.text if any(row)), [""])
