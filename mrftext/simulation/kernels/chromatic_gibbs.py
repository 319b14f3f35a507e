"""Gibbs sweeps of a pairwise model on any graph (book: *Simulation*).

The graph is coloured so that neighbours differ, and the sites are updated one colour after another.
Consecutive updates then have no data dependency, so the processor pipelines them. The fields of a stack
occupy adjacent SIMD lanes, so that they share one read of each site's adjacency list.
"""

import numpy as np

from mrftext._arguments import Array
from mrftext._memory import allocate_aligned_zeros
from mrftext._parallel import Job
from mrftext.simulation import cost_model
from mrftext.simulation.kernels import _chromatic_gibbs
from mrftext.simulation.kernels.base import FactorGraphKernel
from mrftext.theory.factor_graph import get_adjacency_lists
from mrftext.theory.polynomial import Polynomial

#: The number of lanes that fills a vector register.
LANE_COUNT = 8


class ChromaticGibbsKernel(FactorGraphKernel):
    """Gibbs updates in order of colour. Each unit has `lane_count` fields, which is 1 or `LANE_COUNT`."""

    def __init__(self, polynomial: Polynomial, lane_count: int = 1) -> None:
        super().__init__(polynomial)
        self.fields_per_unit = lane_count
        coupling = self.graph.coupling
        colours = _chromatic_gibbs.colour_graph(*get_adjacency_lists(coupling)[:2])
        # Sites of equal degree are adjacent, so that the branch that ends an adjacency list is predictable.
        self._order = np.lexsort((np.diff(coupling.indptr), colours)).astype(np.int32)
        self._bias = self.graph.bias[self._order]
        self._adjacency_lists = get_adjacency_lists(coupling[self._order])
        update_cost_ns = (
            cost_model.CHROMATIC_COST_PER_SITE_NS * self.graph.size
            + cost_model.CHROMATIC_COST_PER_NEIGHBOUR_NS * coupling.nnz
        )
        if lane_count > 1:
            cache_penalty = cost_model.compute_cache_penalty(8 * lane_count * self.graph.size)
            update_cost_ns *= cost_model.CHROMATIC_ALL_LANES_FACTOR * cache_penalty
        self.sweep_cost_ns = cost_model.SWEEP_OVERHEAD_NS + update_cost_ns

    def pack_fields(self, fields: Array) -> Array:
        """Store field k in lane ``k % fields_per_unit`` of unit ``k // fields_per_unit``."""
        shape = (self.count_units(len(fields)), 1, self.graph.size, self.fields_per_unit)
        states = allocate_aligned_zeros(shape)
        states[:, 0][self._compute_lane_indices(len(fields))] = self.graph.extract_free_states(fields)
        return states

    def unpack_fields(self, states: Array, keys: Array, fields: Array) -> None:
        """Copy each lane of the first chain into its field."""
        fields[:] = self.graph.expand_to_fields(
            states[:, 0].astype(np.int8)[self._compute_lane_indices(len(fields))]
        )

    def run_sweeps(self, states: Array, keys: Array, start_time: int, stop_time: int, job: Job) -> None:
        """Update every site once for each time step."""
        _chromatic_gibbs.run_sweeps(
            states, keys, start_time, stop_time, self._order, self._bias, *self._adjacency_lists
        )

    def find_uncoalesced_fields(self, states: Array) -> Array:
        """Return, for each lane, whether the two chains differ at any site."""
        return (states[:, 0] != states[:, 1]).any(axis=1)

    def _compute_lane_indices(self, field_count: int) -> tuple[Array, slice, Array]:
        """Return the index ``[unit, site, lane]`` that selects the first `field_count` fields."""
        units, lanes = np.divmod(np.arange(field_count), self.fields_per_unit)
        return units, slice(None), lanes
