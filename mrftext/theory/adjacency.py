"""Convert adjacency lists, NetworkX graphs and libpysal weights to a sparse matrix with site labels.

The objects of those libraries are recognised by their attributes, so neither is imported.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import csr_array

#: A source label, a target label and a weight.
type Link = tuple[Hashable, Hashable, float]

_DIRECTED_REMEDY = "list each pair in both directions, or for nearest neighbours set nearest (--nearest)"


class LabelledMatrix(NamedTuple):
    """A symmetric matrix of weights, and the label of each of its rows."""

    matrix: csr_array
    labels: list[Hashable]


def convert_to_labelled_matrix(source: Any) -> LabelledMatrix | None:
    """Return the weights and labels of a graph object or an adjacency list, or None for any other type."""
    if _has_attributes(source, "id_order", "neighbors", "weights"):  # libpysal.weights.W
        links = [
            (label, neighbour, weight)
            for label in source.id_order
            for neighbour, weight in zip(source.neighbors[label], source.weights[label])
        ]
        return build_labelled_matrix(source.id_order, links, binary_remedy="set w.transform = 'b'")
    if _has_attributes(source, "unique_ids", "adjacency", "transformation"):  # libpysal.graph.Graph
        links = [(*pair, weight) for pair, weight in source.adjacency.items()]
        return build_labelled_matrix(source.unique_ids, links, binary_remedy="pass graph.transform('b')")
    if _has_attributes(source, "nodes", "edges", "is_directed"):  # networkx.Graph
        links = list(source.edges(data="weight", default=1))
        return build_labelled_matrix(source.nodes, links, is_undirected=not source.is_directed())
    if isinstance(source, Mapping) and not sparse.issparse(source):
        return convert_adjacency_list(source)
    return convert_adjacency_list(dict(enumerate(source))) if _is_list_of_neighbours(source) else None


def _is_list_of_neighbours(source: Any) -> bool:
    """Return whether `source` is a list of collections that are all too short to be rows of a matrix."""
    return isinstance(source, list | tuple) and (
        all(isinstance(row, list | tuple | set) or np.ndim(row) == 1 for row in source)
        and all(len(row) < len(source) for row in source)
    )


def convert_adjacency_list(neighbours: Mapping[Any, Any]) -> LabelledMatrix:
    """Convert a mapping from each label to its neighbours' labels, or to a mapping of them to weights.

    Either every pair is listed under both of its sites, or every pair under only one.
    """
    links: list[Link] = []
    for label, row in neighbours.items():
        if isinstance(row, str) or not isinstance(row, Iterable):
            raise TypeError(f"the neighbours of {_format_label(label)} must be a list, not {row!r}")
        weights = row if isinstance(row, Mapping) else dict.fromkeys(row, 1)
        if not isinstance(row, Mapping | set) and isinstance(row, Sequence) and len(weights) < len(row):
            raise ValueError(
                f"the adjacency is neither a square matrix nor a list of neighbours: the row of "
                f"{_format_label(label)} has a duplicate entry"
            )
        for neighbour, weight in weights.items():
            # NetworkX's dict of dicts has the attributes of an edge in place of its weight.
            links.append(
                (label, neighbour, weight.get("weight", 1) if isinstance(weight, Mapping) else weight)
            )
    pairs = {link[:2] for link in links}
    is_listed_once = not any((target, source) in pairs for source, target in pairs)
    return build_labelled_matrix(neighbours, links, is_undirected=is_listed_once)


def build_labelled_matrix(
    site_labels: Iterable[Hashable],
    links: Iterable[Link],
    *,
    is_undirected: bool = False,
    binary_remedy: str = "give the weights before scaling",
) -> LabelledMatrix:
    """Return the matrix of `links`. Unless `is_undirected`, each must also be listed in reverse.

    The sites are in the order of `site_labels`, except that the labels 0 to n - 1 are their own indices.
    """
    labels = list(site_labels)
    if not labels:
        raise ValueError("the adjacency has no sites")
    if all(isinstance(label, Integral) for label in labels) and set(labels) == set(range(len(labels))):
        labels = list(range(len(labels)))
    indices = {label: index for index, label in enumerate(labels)}
    weights: dict[tuple[int, int], float] = {}
    for source, target, value in links:
        if target not in indices:
            raise ValueError(
                f"{_format_label(source)} has the neighbour {_format_label(target)}, which is not among the "
                f"{len(labels):,} sites, {_format_label(labels[0])} to {_format_label(labels[-1])}"
            )
        weight = _validate_weight(source, target, value)
        pair = (indices[source], indices[target])
        for key in (pair, pair[::-1]) if is_undirected else (pair,):
            if not _are_close(weights.setdefault(key, weight), weight):
                raise _create_asymmetry_error(source, target, weights[key], weight, binary_remedy)
    for (i, j), weight in weights.items():
        if weight and not weights.get((j, i)):
            raise ValueError(
                f"the adjacency is not symmetric: {_format_label(labels[i])} has the neighbour "
                f"{_format_label(labels[j])}, but not the reverse; {_DIRECTED_REMEDY}"
            )
    for (i, j), weight in weights.items():
        if not _are_close(weight, weights.get((j, i), 0)):
            raise _create_asymmetry_error(labels[i], labels[j], weight, weights[j, i], binary_remedy)
    rows, columns = np.array(list(weights), np.intp).reshape(-1, 2).T
    values = np.array(list(weights.values()))
    return LabelledMatrix(sparse.csr_array((values, (rows, columns)), (len(labels),) * 2), labels)


def _validate_weight(source: Hashable, target: Hashable, value: Any) -> float:
    """Return `value` as a finite float, which must be 0 if `source` and `target` are the same site."""
    try:
        weight = float(value)
    except TypeError, ValueError:
        weight = np.nan
    if not abs(weight) < np.inf:
        raise ValueError(
            f"the weight of {_format_label(source)} and {_format_label(target)} must be a finite number, "
            f"not {value!r}"
        )
    if weight and source == target:
        raise ValueError(f"site {_format_label(source)} is its own neighbour")
    return weight


def _create_asymmetry_error(
    source: Hashable, target: Hashable, weight: float, other_weight: float, remedy: str
) -> ValueError:
    return ValueError(
        f"the adjacency is not symmetric: {_format_label(source)} and {_format_label(target)} have the "
        f"weights {weight:g} and {other_weight:g}. Unequal weights, such as row-standardised ones, define no "
        f"joint distribution; {remedy}"
    )


def _are_close(weight: float, other_weight: float) -> bool:
    return abs(weight - other_weight) <= 1e-12 * abs(weight)


def _has_attributes(source: Any, *names: str) -> bool:
    """Return whether `source` has all `names`, without evaluating a property or a data frame's column."""
    return all(hasattr(type(source), name) or name in getattr(source, "__dict__", ()) for name in names)


def _format_label(label: Hashable) -> str:
    return repr(label.item() if isinstance(label, np.generic) else label)
