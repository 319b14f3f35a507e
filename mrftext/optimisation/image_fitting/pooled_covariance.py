"""Second moments of a field, pooled over nested blocks of sites (book: *Hidden fields*).

Independent noise adds nothing to the mean product of two different sites. A block of m sites has about m² / 2
pairs, so large blocks show a dependence that is far too weak to detect between neighbours.
"""

from collections.abc import Iterator

import numpy as np
lazy from scipy import sparse

from mrftext._arguments import Array
from mrftext.theory.graph import Graph
from mrftext.theory.sites import Sites

#: Each level has blocks about four times as large as the last: on a lattice, squares of side 2 to 32.
LEVEL_COUNT = 5


class BlockHierarchy:
    """Nested partitions of the sites where `is_observed` is true.

    Attributes
    ----------
    block_sizes : list of ndarray
        For each level, the number of observed sites in each block.
    pair_counts : ndarray
        The number of pairs in each sum of `sum_products`.
    """

    def __init__(self, sites: Sites, is_observed: Array) -> None:
        self.sites = sites
        self.is_observed = is_observed
        self._parents = list(_coarsen_graph(sites) if isinstance(sites, Graph) else _coarsen_lattice(sites))
        self.block_sizes = self.sum_blocks(np.ones(sites.shape))
        self.pair_counts = self.sum_products(np.ones(sites.shape))

    def sum_blocks(self, values: Array) -> list[Array]:
        """Return, for each level, the sum of the observed `values` in each block."""
        sums = [np.ravel(values * self.is_observed)]
        for parents in self._parents:
            sums.append(np.bincount(parents, sums[-1]))
        return sums[1:]

    def sum_products(self, values: Array) -> Array:
        """Sum products over neighbours, then over the pairs that first share a block at each level.

        The pairs in the smallest blocks are excluded, since most of them are neighbours.
        """
        values = values * self.is_observed
        neighbours = sum(
            np.vdot(*self.sites.gather(pairs, values)) for pairs, _ in self.sites.neighbour_pairs()
        )
        return np.append(neighbours, np.diff([sums @ sums for sums in self.sum_blocks(values)]) / 2)


def _coarsen_lattice(sites: Sites) -> Iterator[Array]:
    """Yield, for each level, the index of the 2 × 2 block that contains each block of the level below."""
    shape = sites.shape
    for _ in range(LEVEL_COUNT):
        indices = np.indices(shape) // 2
        shape = tuple((side + 1) // 2 for side in shape)
        yield np.ravel_multi_index(tuple(indices), shape).ravel()


def _coarsen_graph(graph: Graph) -> Iterator[Array]:
    """Yield the same for a graph, in which each node joins the nearest of a random quarter of the nodes."""
    adjacency = abs(graph.adjacency)
    rng = np.random.default_rng(0)
    for _ in range(LEVEL_COUNT):
        nodes = np.arange(adjacency.shape[0])
        centres = rng.permutation(nodes)[::4]
        *_, nearest = sparse.csgraph.dijkstra(
            adjacency, indices=centres, return_predecessors=True, unweighted=True, min_only=True
        )
        parents = np.unique(np.where(nearest < 0, nodes, nearest), return_inverse=True)[1]
        membership = sparse.csr_array((np.ones(len(nodes)), (nodes, parents)))
        adjacency = sparse.csr_array(membership.T @ adjacency @ membership)
        yield parents
