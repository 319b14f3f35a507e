"""Gibbs and Metropolis updates of any model, one site at a time (book: *Simulation*)."""

import numpy as np

from mrftext._arguments import Array
from mrftext._parallel import Job
from mrftext.simulation import cost_model
from mrftext.simulation.kernels import _single_site
from mrftext.simulation.kernels.base import FactorGraphKernel
from mrftext.theory.factor_graph import FactorGraph, get_adjacency_lists
from mrftext.theory.polynomial import Polynomial

RULES = ("systematic", "random", "metropolis")


class SingleSiteKernel(FactorGraphKernel):
    """Updates by `rule`, which is one of `RULES`. Each unit has one field, and one chain only."""

    def __init__(self, polynomial: Polynomial, rule: str = "systematic") -> None:
        super().__init__(polynomial)
        self._rule_index = RULES.index(rule)
        self._adjacency_lists = get_adjacency_lists(self.graph.coupling)
        self._clique_tables = _index_cliques_by_site(self.graph)
        self.sweep_cost_ns = (
            cost_model.SWEEP_OVERHEAD_NS
            + cost_model.SINGLE_SITE_COST_PER_SITE_NS * self.graph.size
            + cost_model.SINGLE_SITE_COST_PER_NEIGHBOUR_NS * self.graph.coupling.nnz
            + cost_model.SINGLE_SITE_COST_PER_CLIQUE_ENTRY_NS * len(self._clique_tables[1])
        )

    def run_sweeps(self, states: Array, keys: Array, start_time: int, stop_time: int, job: Job) -> None:
        """Make as many updates as there are free sites, for each time step."""
        _single_site.run_sweeps(
            states, keys, start_time, stop_time, self._rule_index,
            self.graph.bias, *self._adjacency_lists, *self._clique_tables,
        )  # fmt: skip


def _index_cliques_by_site(graph: FactorGraph) -> tuple[Array, Array, Array, Array]:
    """Index the higher-order cliques by site, with one entry for each site of each clique.

    Returns
    -------
    entry_starts : ndarray of int
        The index of each site's first entry.
    entries : ndarray of int32
        In each row: the index of the clique, the bit mask of the site in it, and the start of its potential.
    weights : ndarray of float
        One for each clique.
    potentials : ndarray of float
        The flattened tables, concatenated.
    """
    site_arrays = [np.empty(0, np.intp)]
    entry_arrays = [np.empty((0, 3), np.int32)]
    clique_count = 0
    table_start = 0
    for members, _, potential in graph.higher_order_factors:
        clique_indices = np.arange(clique_count, clique_count + len(members))
        for position, sites in enumerate(members.T):
            bit_mask = 1 << (potential.ndim - 1 - position)
            columns = np.broadcast_arrays(clique_indices, bit_mask, table_start)
            site_arrays.append(sites)
            entry_arrays.append(np.column_stack(columns).astype(np.int32))
        clique_count += len(members)
        table_start += potential.size
    entry_sites = np.concatenate(site_arrays)
    return (
        np.append(0, np.bincount(entry_sites, minlength=graph.size).cumsum()),
        np.concatenate(entry_arrays)[np.argsort(entry_sites, kind="stable")],
        np.concatenate([np.empty(0), *(factor.weights for factor in graph.higher_order_factors)]),
        np.concatenate([np.empty(0), *(factor.potential.ravel() for factor in graph.higher_order_factors)]),
    )
