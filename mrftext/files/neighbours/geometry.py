"""Find the contiguous polygons, or the centroids, of a GeoDataFrame.

Contiguity is decided on the shapes and not on their vertices, which libpysal compares by default. So two
polygons are also neighbours if a corner of one lies on an edge of the other, or if they overlap.
"""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import shapely

from mrftext._arguments import Array
from mrftext.files.columns import format_row_name
from mrftext.files.neighbours.labelled_graph import LabelledGraph, LabelSet
from mrftext.theory.graph import Graph

#: The values of the option `contiguity`.
CONTIGUITY_CHOICES = ("rook", "queen")
#: The remedy for polygons without that option.
CONTIGUITY_REMEDY = "set contiguity (--contiguity) to rook for a shared edge, or queen for a shared point"
#: Coordinates that agree to this many significant digits are equal, which absorbs rounding error.
_SIGNIFICANT_DIGIT_COUNT = 11


def has_geometry(source: Any) -> bool:
    """Return whether `source` is a GeoDataFrame or a GeoSeries, without importing GeoPandas."""
    return hasattr(type(source), "geom_type") and hasattr(source, "crs")


def has_only_points(frame: Any) -> bool:
    """Return whether every geometry of `frame` is a point."""
    return bool((frame.geom_type.dropna() == "Point").all())


def compute_centroids(frame: Any) -> Array:
    """Return the x and y coordinates of the centroid of each geometry."""
    return shapely.get_coordinates(shapely.centroid(_get_geometries(frame)))


def build_contiguity_graph(frame: Any, contiguity: str) -> Graph:
    """Return the graph of the polygons that share a point ("queen") or a line ("rook"), in row order."""
    geometries = _get_geometries(frame)
    if (is_other := shapely.get_dimensions(geometries) != 2).any():
        position = int(is_other.argmax())
        raise ValueError(
            f"contiguity requires polygons, but {format_row_name(frame, position)} is a "
            f"{geometries[position].geom_type}; for points, set radius (--radius) or nearest (--nearest)"
        )
    if (is_duplicate := pd.Index(shapely.to_wkb(geometries)).duplicated()).any():
        raise ValueError(
            f"{format_row_name(frame, int(is_duplicate.argmax()))} duplicates the polygon of an earlier row; "
            "delete one, or set replicate (--replicate) to the column that identifies each field"
        )
    polygons = shapely.make_valid(geometries, method="structure")
    magnitude = math.ceil(math.log10(np.abs(shapely.total_bounds(geometries)).max() or 1))
    tolerance = 10.0 ** (magnitude - _SIGNIFICANT_DIGIT_COUNT)
    pairs = shapely.STRtree(polygons).query(polygons, "dwithin", tolerance).T
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    if contiguity == "rook":
        intersections = shapely.intersection(*polygons[pairs.T], grid_size=tolerance)
        pairs = pairs[shapely.length(intersections) > 10 * tolerance]
    return Graph.from_edges(pairs, len(polygons))


def find_identifier_columns(frame: Any) -> list[Hashable]:
    """Return the names of the columns of distinct text or integers. A GeoSeries has none."""
    names = []
    for name, column in frame.items() if frame.ndim == 2 else []:
        is_numeric = column.dtype.kind in "iuf"
        is_label = (column % 1 == 0).all() if is_numeric else all(isinstance(cell, str) for cell in column)
        if is_label and column.is_unique:
            names.append(name)
    return names


def convert_polygons(frame: Any, contiguity: str) -> LabelledGraph:
    """Return the contiguity graph, labelled by the index and by each column that may be an identifier."""
    label_sets = [LabelSet(frame.index.tolist(), frame.index.name)]
    label_sets += [LabelSet(frame[name].tolist(), name) for name in find_identifier_columns(frame)]
    return LabelledGraph(build_contiguity_graph(frame, contiguity), label_sets, "polygons")


def _get_geometries(frame: Any) -> Array:
    """Return the array of geometries. Raise if one is missing or empty."""
    geometries = frame.geometry.to_numpy()
    if not len(geometries):
        raise ValueError("there are no geometries")
    if (is_missing := shapely.is_missing(geometries) | shapely.is_empty(geometries)).any():
        raise ValueError(f"the geometry is missing at {format_row_name(frame, int(is_missing.argmax()))}")
    return geometries
