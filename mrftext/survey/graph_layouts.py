"""Assign each row of a table to a site of a graph, with a disconnected part for each replicate field."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
lazy from scipy import sparse
lazy from scipy.spatial import KDTree

from mrftext._arguments import Array, validate_finite_number, validate_integer
from mrftext.files.columns import format_row_name, parse_coordinate_column
from mrftext.files.coordinates import check_distinct_sites
from mrftext.files.neighbours.geometry import build_contiguity_graph, find_identifier_columns
from mrftext.files.neighbours.labelled_graph import LabelledGraph
from mrftext.survey.labels import LabelMatch, match_labels
from mrftext.survey.layout import DUPLICATE_SITE_REMEDY, Layout
from mrftext.theory.graph import Graph

#: The maximum number of neighbour pairs that `radius` or `nearest` may give.
MAX_PAIR_COUNT = 2**24


def build_distance_layout(
    table: pd.DataFrame,
    coordinate_names: Sequence[Hashable],
    replicate_rows: list[Array],
    radius: float | None,
    nearest: int | None,
) -> Layout:
    """Connect the sites of each field by `radius` or by `nearest`, indexed in order of coordinates."""
    points = np.column_stack([parse_coordinate_column(table, name) for name in coordinate_names])
    graphs = []
    local_indices = []
    pair_count = 0
    for rows in replicate_rows:
        distinct_points, point_indices = np.unique(points[rows], axis=0, return_inverse=True)
        check_distinct_sites(table.iloc[rows], coordinate_names, point_indices.ravel(), DUPLICATE_SITE_REMEDY)
        if nearest is None:
            tree = KDTree(distinct_points)
            ordered_pair_count = int(tree.count_neighbors(tree, validate_finite_number("radius", radius)))
            pair_count += (ordered_pair_count - len(rows)) // 2
        else:
            pair_count += len(rows) * min(len(rows), validate_integer("nearest", nearest, 1))
        if pair_count > MAX_PAIR_COUNT:
            option = f"radius={radius:g}" if nearest is None else f"nearest={nearest}"
            raise ValueError(f"{option} gives more than {MAX_PAIR_COUNT:,} neighbour pairs")
        graphs.append(Graph.from_coordinates(distinct_points, radius, nearest=nearest))
        local_indices.append(point_indices.ravel())
    if not any(len(graph.edges) for graph in graphs):
        raise ValueError(f"no two sites are within radius={radius:g}, in the units of the coordinates")
    description = f"neighbours within {radius:g}" if nearest is None else f"neighbours by nearest {nearest}"
    return _join_fields(graphs, local_indices, replicate_rows, description)


def build_contiguity_layout(table: pd.DataFrame, contiguity: str, replicate_rows: list[Array]) -> Layout:
    """Connect the contiguous polygons of each field of a GeoDataFrame, indexed in order of rows."""
    graphs = [build_contiguity_graph(table.iloc[rows], contiguity) for rows in replicate_rows]
    if not any(len(graph.edges) for graph in graphs):
        raise ValueError(
            f"no two polygons have {contiguity} contiguity; to connect their centroids, set radius "
            "(--radius) or nearest (--nearest)"
        )
    local_indices = [np.arange(len(rows)) for rows in replicate_rows]
    description = f"neighbours by {contiguity} contiguity"
    key_columns = find_identifier_columns(table.iloc[replicate_rows[0]])
    return _join_fields(graphs, local_indices, replicate_rows, description, key_columns)


def build_adjacency_layout(
    table: pd.DataFrame,
    adjacency: LabelledGraph,
    replicate_rows: list[Array],
    id_column: Hashable | None,
    source_name: str,
) -> Layout:
    """Give each field the subgraph of the sites that its rows match, by label or else by position."""
    graph = adjacency.graph
    match = match_labels(table, adjacency, replicate_rows, id_column)
    match = match or _match_positions(table, graph.size, replicate_rows)
    # The extra, empty row and column stand for every island that an edge list omits, whose index is -1.
    matrix = sparse.block_diag([graph.adjacency, sparse.csr_array((1, 1))], format="csr")
    graphs = []
    local_indices = []
    for rows in replicate_rows:
        order = np.argsort(match.indices[rows], kind="stable")
        indices = match.indices[rows][order]
        graphs.append(Graph(matrix[indices][:, indices]))
        local_indices.append(np.argsort(order))
    description = f"neighbours by {'weighted ' * bool((graph.weights != 1).any())}{source_name}"
    description += f", {match.description}"
    if omitted_count := np.setdiff1d(np.arange(graph.size), match.indices).size:
        description += f", omitting {omitted_count:,} site{'s' * (omitted_count > 1)} with no row"
    key_columns = () if match.column_name is None else (match.column_name,)
    return _join_fields(graphs, local_indices, replicate_rows, description, key_columns)


def _match_positions(table: pd.DataFrame, site_count: int, replicate_rows: list[Array]) -> LabelMatch:
    """Match the rows of each field to the sites in order. Raise unless their numbers are equal."""
    indices = np.empty(len(table), np.intp)
    for rows in replicate_rows:
        if len(rows) != site_count:
            is_single = len(replicate_rows) == 1
            subject = (
                "the table" if is_single else f"the field that starts at {format_row_name(table, rows[0])}"
            )
            raise ValueError(
                f"the adjacency has {site_count:,} sites, but {subject} has {len(rows):,} rows; these may "
                "differ only if the adjacency has labels that a column of the table holds"
            )
        indices[rows] = np.arange(site_count)
    return LabelMatch(indices, "in the order of the rows")


def _join_fields(
    graphs: list[Graph],
    local_indices: list[Array],
    replicate_rows: list[Array],
    description: str,
    key_columns: Sequence[Hashable] = (),
) -> Layout:
    """Return the disjoint union of `graphs`. `local_indices` holds each row's site in its field's graph."""
    union = graphs[0] if len(graphs) == 1 else Graph(sparse.block_diag([graph.adjacency for graph in graphs]))
    site_indices = np.empty(union.size, np.intp)
    offset = 0
    for rows, indices in zip(replicate_rows, local_indices):
        site_indices[rows] = offset + indices
        offset += len(rows)
    degrees = np.bincount(union.edges.ravel(), minlength=union.size)
    description += f", from {degrees.min()} to {degrees.max()} for each site"
    if island_count := np.count_nonzero(degrees == 0):
        description += f", {island_count:,} island{'s' * int(island_count > 1)}"
    return Layout(union, site_indices, description, key_columns)
