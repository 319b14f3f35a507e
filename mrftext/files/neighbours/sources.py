"""Convert the argument `adjacency` of `Survey`, an object or a path, to a labelled graph."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from mrftext.files.cells import Cells, prefix_errors_with_path
from mrftext.files.compression import read_prefix
from mrftext.files.delimited import split_text
from mrftext.files.grids import parse_grid
from mrftext.files.neighbours.adjacency_lists import find_adjacency_list, split_ragged_text
from mrftext.files.neighbours.edge_lists import (
    convert_edge_frame,
    find_endpoint_columns,
    parse_edge_cells,
    replace_edge_attributes,
)
from mrftext.files.neighbours.gal import GAL_PATTERN, parse_gal
from mrftext.files.neighbours.geometry import CONTIGUITY_REMEDY, convert_polygons, has_geometry
from mrftext.files.neighbours.labelled_graph import LabelledGraph, LabelSet
from mrftext.files.neighbours.vector_files import is_vector_file, read_vector_file
from mrftext.files.reading import read_matrix
from mrftext.files.sources import is_workbook, read_cells
from mrftext.files.text import read_text
from mrftext.files.unsupported_formats import PREFIX_LENGTH, reject_binary_format, reject_text_format
from mrftext.theory.adjacency import convert_adjacency_list, convert_to_labelled_matrix
from mrftext.theory.graph import Graph

_UNSUPPORTED_SUFFIXES = (".gwt", ".kwt", ".swm")
_ARRAY_SUFFIXES = (".npy", ".npz", ".png", ".pbm", ".bmp", ".gif", ".tif", ".tiff")


def load_adjacency(
    source: Any, contiguity: str | None, layer: str | None, encoding: str | None
) -> LabelledGraph:
    """Return the graph of `source`. The other arguments are those of `Survey`."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not is_vector_file(path):
            with prefix_errors_with_path(path):
                labelled_graph = _read_neighbour_file(path, encoding)
            return labelled_graph or _convert_matrix(*read_matrix(path))
        source = read_vector_file(path, layer, encoding)
    if has_geometry(source):
        if contiguity is None:
            raise ValueError(f"the adjacency consists of polygons; {CONTIGUITY_REMEDY}")
        return convert_polygons(source, contiguity)
    return _convert_object(source)


def is_vector_source(source: Any) -> bool:
    """Return whether `source` is a GeoDataFrame, a GeoSeries or the path of a vector file."""
    if isinstance(source, str | os.PathLike):
        return is_vector_file(Path(source).expanduser())
    return has_geometry(source)


def _convert_object(source: Any) -> LabelledGraph:
    if isinstance(source, Graph):
        return LabelledGraph(source, [], "matrix")
    if isinstance(source, pd.DataFrame):
        return _convert_frame(source)
    if isinstance(source, pd.Series):
        if source.index.nlevels == 2:  # the weight of each pair, as in libpysal's Graph.adjacency
            return convert_edge_frame(source.rename("weight").rename_axis(["from", "to"]).reset_index())
        return convert_edge_frame(pd.DataFrame({"from": source.index, "to": source.to_numpy()}))
    if _is_list_of_pairs(source):
        return convert_edge_frame(pd.DataFrame(list(source)))
    if labelled := convert_to_labelled_matrix(source):
        return LabelledGraph.from_labelled_matrix(labelled)
    return LabelledGraph(Graph(source), [], "matrix")


def _is_list_of_pairs(source: Any) -> bool:
    """Return whether `source` is an edge list. Raise if it is also a symmetric adjacency list."""
    if isinstance(source, np.ndarray):
        return source.ndim == 2 and source.shape[1] == 2 != len(source) and source.dtype.kind in "iuUO"
    if not isinstance(source, list | tuple) or not source or not all(map(np.iterable, source)):
        return False
    if any(len(row) != 2 for row in source):
        return False
    if len(source) == 2:  # a 2×2 matrix, unless it holds labels
        return any(isinstance(cell, str) for row in source for cell in row)
    with suppress(ValueError):
        convert_adjacency_list(dict(enumerate(source)))
        if all(index in source[neighbour] for index, row in enumerate(source) for neighbour in row):
            raise TypeError(
                "adjacency may list the edges, or the two neighbours of each site; give a data frame of "
                "edges, or a dict of neighbours"
            )
    return True


def _convert_frame(frame: pd.DataFrame) -> LabelledGraph:
    """Convert a square matrix, whose rows are sorted by its column labels if possible, or an edge list."""
    if frame.index.is_unique and set(frame.index) == set(frame.columns):
        frame = frame.loc[list(frame.columns)]
    elif frame.shape[0] != frame.shape[1] or _has_edge_header(list(frame.columns), len(frame)):
        return convert_edge_frame(frame)
    return _convert_matrix(frame, [list(frame.columns), list(frame.index)])


def _convert_matrix(matrix: Any, axis_labels: Any) -> LabelledGraph:
    return LabelledGraph(Graph(matrix), [LabelSet(labels) for labels in axis_labels], "matrix")


def _has_edge_header(header: list[Any], row_count: int) -> bool:
    """Return whether `header` names two endpoints, and is not the header of a wide, square matrix."""
    is_wide_matrix = len(header) > 8 and abs(len(header) - row_count) <= 1
    return not is_wide_matrix and find_endpoint_columns(header) is not None


def _read_neighbour_file(path: Path, encoding: str | None) -> LabelledGraph | None:
    """Return the graph in a text file or a workbook, or None if the file is an array or an image."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise ValueError(
            f"the {suffix} format is not supported; save the neighbours as GAL, or pass libpysal's weights"
        )
    if suffix in _ARRAY_SUFFIXES:
        return None
    if is_workbook(path):
        cells = read_cells(path)
        return find_adjacency_list(cells.text, is_declared=False) or _parse_matrix_or_edges(cells)
    reject_binary_format(read_prefix(path, PREFIX_LENGTH))
    text = read_text(path, encoding)
    if suffix == ".gal" or GAL_PATTERN.match(text):
        return parse_gal(text)
    reject_text_format(text)
    if (weighted_text := replace_edge_attributes(text)) != text:
        return parse_edge_cells(split_text(weighted_text, None).text)
    graph = find_adjacency_list(split_ragged_text(text), is_declared=suffix == ".adjlist")
    return graph or _parse_matrix_or_edges(split_text(text, None))


def _parse_matrix_or_edges(cells: Cells) -> LabelledGraph:
    """Parse `cells` as an edge list if their header or their shape implies one, and otherwise as a matrix."""
    is_filled = cells.text != ""
    rows = cells.text[is_filled.any(axis=1)][:, is_filled.any(axis=0)]
    if not rows.size:
        raise ValueError("the file has no values")
    row_count, column_count = rows.shape
    has_group_names = row_count > 1 and (rows[0] == "").any() and column_count > 2
    for start in (0, 1) if has_group_names else (0,):
        if _has_edge_header(rows[start].tolist(), row_count):
            return parse_edge_cells(rows[start:])
    if column_count <= 3 and row_count > column_count + 1:
        return parse_edge_cells(rows)
    located = parse_grid(cells, False, None, "skip")
    if located.values.shape[0] != located.values.shape[1]:
        raise ValueError(
            f"the adjacency, of shape {located.values.shape}, is neither a square matrix nor an edge list; "
            "name the columns of an edge list from, to and optionally weight"
        )
    return _convert_matrix(located.values, located.labels)
