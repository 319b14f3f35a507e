"""Sum a block out, site by site, with its gradient and Hessian (book: *Block pseudo-likelihood*).

When site t is eliminated, the result depends only on the *frontier*: the later sites that share a
monomial with t or with an earlier site. Each configuration of each frontier is a node, and its two
children are the nodes of the previous step, with site t in state 0 and in state 1. If all the sites
interact, the nodes form the full binary tree and this is enumeration. If the block is a sublattice,
they merge and it is the lag-r recursion. It never costs more than either.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mrftext._arguments import Array
from mrftext._memory import check_memory
from mrftext._parallel import iterate_chunks
from mrftext.recursions.backend import Moments
from mrftext.recursions.blocks import _decision_diagram
from mrftext.theory.ordering import compute_bandwidth_order, compute_frontiers

_CHUNK_OPERATION_COUNT = 2e8
#: If a frontier of the given site order has more sites than this, a bandwidth order is tried too.
_MAX_DEFAULT_FRONTIER_WIDTH = 8

#: The indices, within the block, of the sites whose states are multiplied.
type Monomial = tuple[int, ...]


class DiagramTerm(NamedTuple):
    """One monomial of the block's sites, in one statistic.

    Its coefficient is read from column `column_index`, or is `constant` in every block if that is -1.
    """

    sites: Monomial
    statistic_index: int
    column_index: int = -1
    constant: float = 0.0


class _Nodes(NamedTuple):
    """The nodes of a diagram, and the nodes to which each monomial contributes.

    Node 0 is the empty sum. Within a step, bit b of a node's index is the state of frontier site b,
    and a monomial contributes to the nodes in which all the bits of its mask are set.
    """

    step_offsets: Array  # the index of each step's first node
    children: Array
    monomial_steps: dict[Monomial, int]
    monomial_masks: dict[Monomial, int]


class DecisionDiagram:
    """The nodes for all the blocks that have `site_count` sites and the same monomials."""

    def __init__(self, site_count: int, terms: Sequence[DiagramTerm], statistic_count: int) -> None:
        self.site_count = site_count
        self.terms = tuple(terms)
        self.statistic_count = statistic_count
        nodes = _build_nodes(site_count, sorted({term.sites for term in terms}), statistic_count)
        terms = sorted(terms, key=lambda term: nodes.monomial_steps[term.sites])
        steps = [nodes.monomial_steps[term.sites] for term in terms]
        rows = [(nodes.monomial_masks[term.sites], term.statistic_index, term.column_index) for term in terms]
        self._node_count = len(nodes.children)
        self._kernel_arrays = (
            nodes.step_offsets,
            nodes.children,
            np.searchsorted(steps, np.arange(site_count + 1)),
            np.array(rows, np.intp).reshape(-1, 3),
            np.array([term.constant for term in terms], float),
        )

    def sum_moments(self, columns: Array, counts: Array, weights: Array, covariance_size: int) -> Moments:
        """Sum the moments of many blocks, each weighted by its count.

        Parameters
        ----------
        columns : ndarray of int16 or float, shape (column_count, block_count)
            The coefficients that differ between blocks.
        counts : ndarray of float, shape (block_count,)
        weights : ndarray of float, shape (statistic_count,)
            The coefficient of each statistic in log q.
        covariance_size : int
            The number of leading statistics whose covariance is computed.
        """
        mean = np.zeros(self.statistic_count)
        covariance = np.zeros((covariance_size, covariance_size))
        log_partition = self._run_kernel(columns, counts, weights, mean, covariance, None)
        return Moments(log_partition, mean, covariance)

    def compute_block_means(self, columns: Array, weights: Array) -> Array:
        """Return the mean of each statistic in each block, as ``[statistic, block]``."""
        block_means = np.empty((self.statistic_count, columns.shape[1]))
        self._run_kernel(columns, np.zeros(columns.shape[1]), weights, None, None, block_means)
        return block_means

    def _run_kernel(self, columns: Array, counts: Array, weights: Array, *outputs: Array | None) -> float:
        operations_per_block = self._node_count * (self.statistic_count + 6) ** 2
        chunk_block_count = max(16, _CHUNK_OPERATION_COUNT / operations_per_block)
        log_partition = 0.0
        for start, stop in iterate_chunks(0, len(counts), chunk_block_count):
            log_partition += _decision_diagram.accumulate_moments(
                *self._kernel_arrays, columns, counts, start, stop, weights, *outputs
            )
        return log_partition


def _build_nodes(site_count: int, monomials: Sequence[Monomial], statistic_count: int) -> _Nodes:
    """Select an elimination order, and link each node to its children."""
    order = list(range(site_count))
    frontiers = compute_frontiers(order, monomials)
    width = max(map(len, frontiers))
    if width > _MAX_DEFAULT_FRONTIER_WIDTH:
        edges = [pair for sites in monomials for pair in combinations(sites, 2)]
        bandwidth_order = compute_bandwidth_order(site_count, edges)
        bandwidth_frontiers = compute_frontiers(bandwidth_order, monomials)
        if max(map(len, bandwidth_frontiers)) < width:
            order = bandwidth_order
            frontiers = bandwidth_frontiers
    node_count = sum(2.0 ** min(len(frontier), 500) for frontier in frontiers)
    bytes_per_node = (2 * statistic_count + 4) * 8 * 16
    check_memory(
        node_count * bytes_per_node, f"summing over a block of {site_count} sites", "use a smaller block"
    )
    step_offsets = np.cumsum([1, *(2 ** len(frontier) for frontier in frontiers)])
    children = np.zeros((step_offsets[-1], 2), np.intp)
    for step in range(1, site_count):
        configurations = np.arange(2 ** len(frontiers[step]))
        step_children = children[step_offsets[step] : step_offsets[step + 1]]
        step_children += step_offsets[step - 1]
        for bit, site in enumerate(frontiers[step - 1]):
            if site == order[step]:
                step_children[:, 1] += 1 << bit
            else:
                step_children += ((configurations >> frontiers[step].index(site) & 1) << bit)[:, None]
    site_steps = {site: step for step, site in enumerate(order)}
    monomial_steps = {sites: min(site_steps[site] for site in sites) for sites in monomials}
    monomial_masks = {
        sites: sum(1 << frontiers[step].index(site) for site in sites if site != order[step])
        for sites, step in monomial_steps.items()
    }
    return _Nodes(step_offsets, children, monomial_steps, monomial_masks)
