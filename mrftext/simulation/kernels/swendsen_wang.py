"""Swendsen and Wang's cluster updates, for any pairwise model (book: *Simulation*).

Each pair whose states satisfy its coupling is bonded with probability 1 - exp(-|beta|). Each cluster of
bonded sites is then flipped as a whole, with a probability that depends on its total external field.
"""

import numpy as np

from mrftext._arguments import Array
from mrftext._parallel import Job
from mrftext.simulation import cost_model
from mrftext.simulation.kernels import _swendsen_wang
from mrftext.simulation.kernels.base import FactorGraphKernel
from mrftext.theory.polynomial import Polynomial


class SwendsenWangKernel(FactorGraphKernel):
    """Cluster updates. Each unit has one field, and one chain only."""

    def __init__(self, polynomial: Polynomial) -> None:
        super().__init__(polynomial)
        if self.graph.higher_order_factors:
            raise ValueError("Swendsen–Wang needs a pairwise model, but this has larger cliques; use Gibbs")
        higher_sites, lower_sites, couplings = self.graph.pairs
        # One pair for each site, to its nearest neighbour of lower index, comes first. These pairs form a
        # forest, so they need no union-find search. A site without one is paired with itself, at coupling 0.
        is_forest_pair = np.diff(higher_sites, append=-1) != 0
        sites = np.arange(self.graph.size, dtype=np.int32)
        parents = sites.copy()
        parents[higher_sites[is_forest_pair]] = lower_sites[is_forest_pair]
        forest_couplings = np.zeros(self.graph.size)
        forest_couplings[higher_sites[is_forest_pair]] = couplings[is_forest_pair]
        self._higher_sites = np.append(sites, higher_sites[~is_forest_pair])
        self._lower_sites = np.append(parents, lower_sites[~is_forest_pair])
        couplings = np.append(forest_couplings, couplings[~is_forest_pair])
        # In 0/1 variables the coupling is 2 beta. A negative sign means that unequal states satisfy it.
        self._signed_probabilities = np.copysign(np.expm1(-np.abs(couplings) / 2), couplings)
        pair_count = len(couplings)
        self.sweep_cost_ns = (
            cost_model.SWEEP_OVERHEAD_NS + cost_model.SWENDSEN_WANG_COST_PER_PAIR_NS * pair_count
        )

    def run_sweeps(self, states: Array, keys: Array, start_time: int, stop_time: int, job: Job) -> None:
        """Draw the bonds and flip the clusters once for each time step."""
        _swendsen_wang.run_sweeps(
            states, keys, start_time, stop_time,
            self._higher_sites, self._lower_sites, self._signed_probabilities, self.graph.external_field,
        )  # fmt: skip
