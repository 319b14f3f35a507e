"""Neighbourhoods, and the cliques that they allow (book: *Fields and cliques*)."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np

from mrftext.errors import InfeasibleError
from mrftext.theory.graph import Graph
from mrftext.theory.lattice import validate_offsets
from mrftext.theory.polynomial import HasPolynomial, get_polynomial
from mrftext.theory.potentials import list_potential_monomials
from mrftext.theory.sites import Offset

MAX_CLIQUE_COUNT = 10**6

#: For each neighbour count, one offset of each opposite pair.
_OFFSETS_BY_NEIGHBOUR_COUNT = {
    4: ((0, 1), (1, 0)),
    8: ((0, 1), (1, 0), (1, 1), (1, -1)),
    12: ((0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0)),
    24: ((0, 1), (0, 2), (1, 0), (2, 0), (1, 1), (1, 2), (2, 1), (2, 2), (1, -1), (1, -2), (2, -1), (2, -2)),
}


def neighbour_offsets(neighbours: int) -> tuple[Offset, ...]:
    """Return the offsets of a standard lattice neighbourhood, one of each opposite pair.

    Parameters
    ----------
    neighbours : {4, 8, 12, 24}
        The number of neighbours of a site.

    Examples
    --------
    >>> from mrftext.theory import neighbour_offsets
    >>> neighbour_offsets(8)
    ((0, 1), (1, 0), (1, 1), (1, -1))
    """
    if neighbours not in _OFFSETS_BY_NEIGHBOUR_COUNT:
        raise ValueError(f"neighbours must be 4, 8, 12 or 24, not {neighbours!r}")
    return _OFFSETS_BY_NEIGHBOUR_COUNT[neighbours]


def neighbourhood_graph(model: HasPolynomial) -> Graph:
    """Return the graph with an edge between two sites when a monomial of the model contains both.

    Parameters
    ----------
    model : Model or Polynomial
        On a lattice, sites are indexed from 0 in row-major order. A term with coefficient 0 adds no edge.

    Examples
    --------
    >>> from mrftext import Ising
    >>> from mrftext.theory import neighbourhood_graph
    >>> neighbourhood_graph(Ising((3, 3), beta=0.5)).neighbours(4)
    [1, 3, 5, 7]
    """
    polynomial = get_polynomial(model)
    edges = [np.empty((0, 2), int)]
    for term in polynomial.terms:
        members, _ = polynomial.sites.list_cliques(term.cliques, term.coefficient)
        position_pairs = {
            pair
            for positions, _ in list_potential_monomials(term.potential)
            for pair in combinations(positions, 2)
        }
        edges.extend(members[:, pair] for pair in position_pairs)
    return Graph.from_edges(np.concatenate(edges), polynomial.free.size)


def cliques(graph: Graph) -> list[tuple[int, ...]]:
    """Return every set of mutually adjacent sites, in order of increasing size.

    Parameters
    ----------
    graph : Graph
        It must have at most a million cliques.

    Examples
    --------
    >>> from mrftext.theory import Graph, cliques
    >>> cliques(Graph.from_edges([(0, 1), (1, 2), (0, 2)]))
    [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
    """
    successors: list[set[int]] = [set() for _ in range(graph.size)]
    for lower_site, higher_site in graph.edges.tolist():
        successors[lower_site].add(higher_site)
    return _enumerate_cliques(range(graph.size), successors.__getitem__)


def clique_shapes(offsets: Iterable[Sequence[int]]) -> list[tuple[Offset, ...]]:
    """Return the cliques of a lattice neighbourhood, up to translation.

    Parameters
    ----------
    offsets : list of (int, int)
        The offsets of a site's neighbours. Each implies its opposite.

    Examples
    --------
    >>> from mrftext.theory import clique_shapes, neighbour_offsets
    >>> clique_shapes(neighbour_offsets(4))
    [((0, 0),), ((0, 0), (0, 1)), ((0, 0), (1, 0))]
    """
    forward_offsets = {max((row, column), (-row, -column)) for row, column in validate_offsets(offsets)}
    forward_offsets.discard((0, 0))

    def get_successors(site: Offset) -> set[Offset]:
        return {(site[0] + row, site[1] + column) for row, column in forward_offsets}

    return _enumerate_cliques([(0, 0)], get_successors)


def _enumerate_cliques[Site](
    first_sites: Iterable[Site], get_successors: Callable[[Site], set]
) -> list[tuple[Site, ...]]:
    """List cliques breadth first, extending each by every later site that is adjacent to all its members."""
    queue: list[tuple[Site, ...]] = [(site,) for site in first_sites]
    for clique in queue:
        queue.extend((*clique, site) for site in sorted(set.intersection(*map(get_successors, clique))))
        if len(queue) > MAX_CLIQUE_COUNT:
            raise InfeasibleError(
                f"there are more than {MAX_CLIQUE_COUNT:,} cliques; use a smaller neighbourhood"
            )
    return queue
