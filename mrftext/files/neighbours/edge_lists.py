"""Parse a table with a row for each pair of neighbours."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.files.cell_parsing import MISSING_TOKENS, parse_cell
from mrftext.files.columns import normalise_name
from mrftext.files.neighbours.labelled_graph import LabelledGraph
from mrftext.theory.adjacency import Link, build_labelled_matrix

#: Patterns for the names of the two endpoint columns. "src" and "nbr" are from ArcGIS's Polygon Neighbors.
_ENDPOINT_PATTERNS = [
    (rf"(.*[ _.])?({source})([ _.]?id|[ _.].*)?", rf"(.*[ _.])?({target})([ _.]?id|[ _.].*)?")
    for source, target in [
        ("from", "to"),
        ("source|src|focal|origin|input", "target|dst|nbr|destination|neighbou?r"),
    ]
] + [("i", "j"), ("u", "v"), ("id_?1", "id_?2"), ("node_?1", "node_?2")]
_NEIGHBOUR_PATTERN = r"neighbou?rs?([ _.]?ids?)?"
_WEIGHT_NAMES = ("weight", "weights", "w", "wt")
_ATTRIBUTES_PATTERN = re.compile(r"(?<=[ ,;\t])\{(?:'[^{}\n]*)?\}(?=\r?$)", re.MULTILINE)
_WEIGHT_ATTRIBUTE_PATTERN = re.compile(r"'weight': (?:np\.\w+\()?([^,)}]+)")


def replace_edge_attributes(text: str) -> str:
    """Replace the dict that NetworkX writes after each edge by its weight, whose default is 1."""
    return _ATTRIBUTES_PATTERN.sub(
        lambda match: weight[1] if (weight := _WEIGHT_ATTRIBUTE_PATTERN.search(match[0])) else "1", text
    )


def find_endpoint_columns(header: Iterable[Hashable]) -> list[int] | None:
    """Return the positions of the two columns that have the usual names of an edge's endpoints."""
    names = [normalise_name(name) for name in header]
    if {"h", "i", "j"} <= set(names) or {"t", "u", "v"} <= set(names):
        return None  # consecutive letters are the labels of a matrix
    for patterns in [*_ENDPOINT_PATTERNS, (rf"(?!unnamed: |{_NEIGHBOUR_PATTERN}$).+", _NEIGHBOUR_PATTERN)]:
        matches = [[k for k, name in enumerate(names) if re.fullmatch(pattern, name)] for pattern in patterns]
        if all(matches) and matches[0][0] != matches[1][0]:
            return [matches[0][0], matches[1][0]]
    return None


def convert_edge_frame(frame: pd.DataFrame) -> LabelledGraph:
    """Return the graph of a data frame. Of its other columns, only one that is named as a weight is used."""
    names = [normalise_name(name) for name in frame.columns]
    weight_columns = [k for k, name in enumerate(names) if name in _WEIGHT_NAMES][:1]
    if names in (["0", "1", "2"], ["v1", "v2", "v3"]):  # the default names of pandas and R
        weight_columns = [2]
    other_columns = [k for k, name in enumerate(names) if name and k not in weight_columns]
    endpoints = find_endpoint_columns(names) or other_columns
    if len(endpoints) != 2:
        raise ValueError(
            f"the adjacency, of shape {frame.shape}, is neither a square matrix nor an edge list; name the "
            "columns of an edge list from, to and optionally weight"
        )
    sources, targets, *weights = (frame.iloc[:, k].tolist() for k in endpoints + weight_columns)
    return _build_edge_graph(sources, targets, list(map(_parse_weight, weights[0])) if weights else None)


def parse_edge_cells(cells: Array) -> LabelledGraph:
    """Return the graph of an array of strings, whose first row may be a header."""
    is_text = [np.isinf(parse_cell(cell, allow_booleans=False)) for cell in cells[0]]
    has_header = find_endpoint_columns(cells[0]) or not cells[0, 0].strip() or any(is_text[2:])
    if not has_header and all(is_text):
        has_header = len(cells) > 1 and all(cell.strip().isdecimal() for cell in cells[1:, 0])
    frame = pd.DataFrame(cells[1:], columns=cells[0]) if has_header else pd.DataFrame(cells)
    return convert_edge_frame(
        frame.map(lambda cell: None if cell.strip().lower() in MISSING_TOKENS else cell)
    )


def _parse_weight(cell: Any) -> Any:
    """Return the number in a text cell, which may have a decimal comma, or else the cell unchanged."""
    return weight if isinstance(cell, str) and np.isfinite(weight := parse_cell(cell)) else cell


def _build_edge_graph(sources: list[Any], targets: list[Any], weights: Sequence[Any] | None) -> LabelledGraph:
    """Return the undirected graph. A row with no target, or an unweighted loop, only declares a site."""
    sources = [_normalise_endpoint(source) for source in sources]
    if None in sources:
        raise ValueError(f"row {sources.index(None) + 1} of the edge list has no label in its first column")
    source_labels = {str(source): source for source in sources}
    labels = set(sources)
    links: list[Link] = []
    for row_index, (source, cell) in enumerate(zip(sources, targets)):
        for target in _split_targets(cell, source_labels):
            labels.add(target)
            if weights is not None or target != source:
                links.append((source, target, 1 if weights is None else weights[row_index]))
    # This sorts integers by value, and makes the site order independent of the order of the edges.
    sorted_labels = sorted(labels, key=lambda label: (len(str(label)), str(label)))
    labelled = build_labelled_matrix(sorted_labels, links, is_undirected=True)
    return LabelledGraph.from_labelled_matrix(labelled, "edges")


def _split_targets(cell: Any, source_labels: dict[str, Hashable]) -> list[Hashable]:
    """Return the labels in one cell: none, one, a list, or several of `source_labels` with separators."""
    is_tuple_of_labels = isinstance(cell, tuple) and all(str(label) in source_labels for label in cell)
    if is_tuple_of_labels or isinstance(cell, list | set | np.ndarray):
        return [source_labels.get(str(label), label) for label in cell]
    if (target := _normalise_endpoint(cell)) is None:
        return []
    if isinstance(target, str) and target not in source_labels:
        for separator in (r"\s*[,;|]\s*", r"\s+"):
            parts = [part.strip("'\"") for part in re.split(separator, target.strip("[]")) if part]
            if 2 * sum(part in source_labels for part in parts) > len(parts) or not parts:
                return [source_labels.get(part, part) for part in parts]
    return [source_labels.get(str(target), target)]


def _normalise_endpoint(cell: Any) -> Hashable | None:
    """Return None for a missing cell, and an integer for the float that pandas stores beside one."""
    if isinstance(cell, str):
        return cell.strip() or None
    if pd.isna(cell) is True:
        return None
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
