"""Infer the grid, of any origin and spacing, on which the coordinates in a table lie."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.files.columns import format_row_name, get_column, normalise_name, parse_coordinate_column
from mrftext.files.limits import MAX_SITE_COUNT, compute_max_cell_count

#: The pairs of column names that identify a table with a line for each site.
COORDINATE_NAME_PAIRS = [
    *[(row, column) for row in ("row", "rows") for column in ("col", "cols", "column", "columns")],
    *[(east, north) for east in ("lon", "lng", "long", "longitude") for north in ("lat", "latitude")],
    ("x", "y"), ("easting", "northing"), ("east", "north"), ("i", "j"), ("var1", "var2"),
    ("point_x", "point_y"), ("xcoord", "ycoord"), ("decimallongitude", "decimallatitude"),
]  # fmt: skip
#: Names of a matrix row index, which increases downwards.
ROW_INDEX_NAMES = ("row", "rows", "i", "var1")
#: Names of a matrix column index.
COLUMN_INDEX_NAMES = ("col", "cols", "column", "columns", "j", "var2")
#: Names of a map coordinate that increases upwards.
Y_AXIS_NAMES = ("y", "lat", "latitude", "north", "northing", "point_y", "ycoord", "decimallatitude")
#: The maximum distance from a coordinate to its grid line, in spacings. It allows for rounding in files.
GRID_TOLERANCE = 0.05


class Grid(NamedTuple):
    """Each site's row and column index, the bounding shape, and each coordinate's spacing or NaN."""

    row_indices: Array
    column_indices: Array
    shape: tuple[int, int]
    spacing: dict[Hashable, float]


def parse_coordinate_names(coords: str | Sequence[Hashable]) -> list[Hashable]:
    """Return the column names in a sequence, or in a comma-separated string such as ``"X,Y"``."""
    names = [name.strip() for name in coords.split(",")] if isinstance(coords, str) else list(coords)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"coords must name distinct columns, such as X,Y, not {coords!r}")
    return list(names)


def find_coordinate_pair(header: Iterable[Hashable]) -> list[Hashable] | None:
    """Return the first of `COORDINATE_NAME_PAIRS` that is in `header`, with the header's spelling."""
    names = {normalise_name(name): name for name in header}
    # Consecutive letters are the column labels of a grid, not coordinate names.
    if {"h", "i", "j", "k"} <= set(names) or {"v", "w", "x", "y"} <= set(names):
        return None
    return next(([names[a], names[b]] for a, b in COORDINATE_NAME_PAIRS if a in names and b in names), None)


def find_grid(table: pd.DataFrame, names: Sequence[Hashable], remedy: str) -> Grid:
    """Return the grid indices of each row of `table`. If there is no grid, the error ends with `remedy`.

    `names` is interpreted as (x, y), with y increasing upwards, unless the names imply other axes.
    """
    if len(names) != 2:
        raise ValueError(f"a grid has two coordinates, not {len(names)}; {remedy}")
    first_name, second_name = map(normalise_name, names)
    is_vertical_first = first_name in ROW_INDEX_NAMES + Y_AXIS_NAMES or second_name in COLUMN_INDEX_NAMES
    x_name, y_name = names[::-1] if is_vertical_first else names
    is_downward = normalise_name(y_name) in ROW_INDEX_NAMES or normalise_name(x_name) in COLUMN_INDEX_NAMES
    rows, y_spacing = _compute_axis_indices(table, y_name, remedy)
    columns, x_spacing = _compute_axis_indices(table, x_name, remedy)
    shape = (int(rows.max()) + 1, int(columns.max()) + 1)
    max_cell_count = compute_max_cell_count(len(table))
    if shape[0] * shape[1] > max_cell_count:
        name = y_name if shape[0] > shape[1] else x_name
        indices = rows if shape[0] > shape[1] else columns
        outlier = int(np.abs(indices - np.median(indices)).argmax())
        raise ValueError(
            f"the coordinates span a grid of {shape[0]:,}×{shape[1]:,} cells, which exceeds the limit of "
            f"{max_cell_count:,} for {len(table):,} rows; check {name} = "
            f"{get_column(table, name).iloc[outlier]} at {format_row_name(table, outlier)}, or {remedy}"
        )
    rows = rows if is_downward else rows.max() - rows
    return Grid(rows.astype(np.intp), columns.astype(np.intp), shape, {x_name: x_spacing, y_name: y_spacing})


def check_distinct_sites(
    table: pd.DataFrame, names: Sequence[Hashable], site_indices: Array, remedy: str
) -> None:
    """Raise if two rows of `table` have the same value in `site_indices`."""
    order = np.argsort(site_indices, kind="stable")
    duplicates = np.flatnonzero(np.diff(site_indices[order]) == 0)
    if duplicates.size:
        first, second = order[duplicates[0] :][:2]
        coordinates = ", ".join(f"{name} = {get_column(table, name).iloc[first]}" for name in names)
        raise ValueError(
            f"{format_row_name(table, first)} and {format_row_name(table, second)} have duplicate "
            f"coordinates, {coordinates} ({duplicates.size:,} duplicate row{'s' * (duplicates.size > 1)} "
            f"in total); {remedy}"
        )


def _compute_axis_indices(table: pd.DataFrame, name: Hashable, remedy: str) -> tuple[Array, float]:
    """Return each row's grid index along the coordinate `name`, from 0 at the minimum, and the spacing."""
    values = parse_coordinate_column(table, name)
    distinct_values = np.unique(values)
    steps = np.diff(distinct_values)
    steps = steps[steps > 1e-12 * np.abs(distinct_values[1:])]  # merges 0.1 + 0.2 with 0.3
    if not steps.size:
        return np.zeros(len(values)), np.nan
    # Use the median, not the minimum: one typo, such as 15 among 10, 20 and 30, must not halve the spacing.
    median_step = np.quantile(steps, 0.5, method="lower")
    spacing = steps[np.abs(steps - median_step) <= 4 * GRID_TOLERANCE * median_step].mean()
    if len(steps) == 1 and spacing > MAX_SITE_COUNT:  # a single step this large is a typo, not a spacing
        spacing = 1.0
    offsets = (values - np.quantile(values, 0.5, method="lower")) / spacing
    indices = offsets.round()
    is_off_grid = np.abs(offsets - indices) > GRID_TOLERANCE
    if is_off_grid.any():
        position = int(is_off_grid.argmax())
        raise ValueError(
            f"the sites do not lie on a grid: {name} has a spacing of {spacing:g}, but "
            f"{values[position]:.12g} at {format_row_name(table, position)} lies between grid lines; "
            f"correct it, or {remedy}"
        )
    return indices - indices.min(), float(spacing)
