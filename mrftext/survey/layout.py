"""Assign each row of a table to a site of a lattice; `graph_layouts` does so for a graph.

Replicate fields may differ in shape, covariates and missing values. So they are not stacked, but become
mutually disconnected parts of one lattice or graph, which makes them independent. Throughout,
`replicate_rows` holds the row positions of each replicate field.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mrftext._arguments import Array
from mrftext.files.columns import find_columns, format_row_name, get_column
from mrftext.files.coordinates import GRID_TOLERANCE, check_distinct_sites, find_grid
from mrftext.files.limits import compute_max_cell_count
from mrftext.theory.lattice import Lattice
from mrftext.theory.sites import Sites

_OFF_GRID_REMEDY = "give a radius (--radius), within which sites are neighbours, or set nearest (--nearest)"
DUPLICATE_SITE_REMEDY = "delete one, or set replicate (--replicate) to the column that identifies each field"


class Layout(NamedTuple):
    """The sites, each table row's flat site index, a description, and the columns that identify a site."""

    sites: Sites
    site_indices: Array
    description: str
    key_columns: Sequence[Hashable] = ()


def parse_replicate_names(table: pd.DataFrame, replicate: Hashable | Sequence[Hashable]) -> list[Hashable]:
    """Return the column names in `replicate`: None, one name, a sequence, or a comma-separated string."""
    if replicate is None:
        return []
    if isinstance(replicate, Hashable) and find_columns(table, replicate):
        return [replicate]
    if isinstance(replicate, str):
        return [name.strip() for name in replicate.split(",")]
    return list(replicate) if isinstance(replicate, Iterable) else [replicate]


def group_rows_by_replicate(table: pd.DataFrame, names: Sequence[Hashable]) -> list[Array]:
    """Return the row positions for each combination of values in the columns `names`, in sorted order."""
    group_codes = np.zeros(len(table), np.intp)
    for name in names:
        codes, levels = get_column(table, name).factorize(sort=True)
        if codes.min() < 0:
            row_name = format_row_name(table, int(codes.argmin()))
            raise ValueError(f"the replicate {name!r} is missing at {row_name}")
        group_codes = np.unique(group_codes * len(levels) + codes, return_inverse=True)[1]
    return np.split(np.argsort(group_codes, kind="stable"), np.bincount(group_codes).cumsum()[:-1])


def build_lattice_layout(
    table: pd.DataFrame, coordinate_names: Sequence[Hashable], replicate_rows: list[Array], boundary: str
) -> Layout:
    """Concatenate the replicate fields along their longer axis, separated by an empty row or column."""
    if boundary == "torus" and len(replicate_rows) > 1:
        raise ValueError("boundary='torus' does not support replicate fields; fit them as a stack of arrays")
    grids = [find_grid(table.iloc[rows], coordinate_names, _OFF_GRID_REMEDY) for rows in replicate_rows]
    shapes = np.array([grid.shape for grid in grids])
    axis = int(shapes.max(axis=0).argmax())  # minimises the lattice width, and so the cost of the recursions
    cell_indices = np.empty((2, len(table)), np.intp)
    offset = 0
    for rows, grid in zip(replicate_rows, grids):
        cell_indices[0, rows] = grid.row_indices
        cell_indices[1, rows] = grid.column_indices
        cell_indices[axis, rows] += offset
        offset += grid.shape[axis] + 1
    lattice = Lattice((cell_indices.max(axis=1) + 1).tolist())
    if lattice.size > compute_max_cell_count(len(table)):
        raise ValueError(
            f"together the fields span {lattice.size:,} cells, most of them empty; {_OFF_GRID_REMEDY}"
        )
    site_indices = cell_indices[0] * lattice.shape[1] + cell_indices[1]
    check_distinct_sites(table, coordinate_names, site_indices, DUPLICATE_SITE_REMEDY)
    region = np.zeros(lattice.shape, bool)
    region.flat[site_indices] = True

    # Scattered points with coordinates rounded to integers also lie on a grid, but few are adjacent.
    pair_count = np.count_nonzero(region[1:] & region[:-1]) + np.count_nonzero(region[:, 1:] & region[:, :-1])
    if 4 * pair_count < len(table) - len(replicate_rows):
        raise ValueError(
            f"the sites seem scattered: on the inferred grid, {len(table):,} sites have only "
            f"{pair_count:,} neighbour pairs; {_OFF_GRID_REMEDY}"
        )
    spacings = pd.DataFrame([grid.spacing for grid in grids]).dropna(axis=1, how="all")
    for name, axis_spacings in spacings.items():
        if axis_spacings.max() > (1 + GRID_TOLERANCE) * axis_spacings.min():
            raise ValueError(
                f"{name} has a spacing of {axis_spacings.min():g} in one field, but {axis_spacings.max():g} "
                f"in another; {_OFF_GRID_REMEDY}"
            )
    description = ", ".join(f"{name} by {spacing:g}" for name, spacing in spacings.mean().items())
    return Layout(Lattice(lattice.shape, boundary, region), site_indices, description)
