"""A monotone chain on bonds, for exact draws at any temperature (book: *Exact simulation*).

The marginal distribution of the Swendsen–Wang bonds is the random-cluster model. It does not depend on the
states of the clusters, so its chain still mixes above the critical coupling, where a chain on the spins stays
in one phase. An external field becomes a coupling to one more site, the *ghost site*, which is always in
state 1.
"""

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import csr_array

from mrftext._arguments import Array
from mrftext._parallel import Job, iterate_chunks
from mrftext.simulation import cost_model
from mrftext.simulation.kernels import _random_cluster
from mrftext.simulation.kernels.base import Kernel
from mrftext.theory.factor_graph import build_factor_graph, get_adjacency_lists
from mrftext.theory.frustration import find_gauge_transformation
from mrftext.theory.polynomial import Polynomial

_MIN_CHUNK_UPDATE_COUNT = 2**15
#: One update may search every bond, so a longer chunk has at most this many updates times bonds.
_CHUNK_SEARCH_STEP_COUNT = 2**30


def create_random_cluster_kernel(polynomial: Polynomial) -> RandomClusterKernel | None:
    """Return the chain on bonds, or None unless a gauge transformation makes every coupling attractive.

    The couplings to the ghost site are included, so the external field must then have one sign.
    """
    graph = polynomial.form(build_factor_graph)
    if graph.higher_order_factors or not graph.size:
        return None
    field = sparse.csr_array(graph.external_field[None, :])
    betas = sparse.block_array([[None, field], [field.T, graph.coupling / 2]], format="csr")
    flip_mask = find_gauge_transformation(betas)
    if flip_mask is None:
        return None
    return RandomClusterKernel(polynomial, abs(betas), flip_mask ^ flip_mask[0])


class RandomClusterKernel(Kernel):
    """Single-bond heat-bath updates. Each unit has one bond configuration.

    The state lists, for each site, one link for each neighbour: the index of the neighbour if their bond is
    open, and that of the site itself if it is closed.

    Parameters
    ----------
    polynomial : Polynomial
    betas : scipy.sparse.csr_array
        The non-negative beta of each pair, with the ghost site as site 0.
    flip_mask : ndarray of bool
        The sites that the gauge transformation complements.
    """

    def __init__(self, polynomial: Polynomial, betas: csr_array, flip_mask: Array) -> None:
        super().__init__(polynomial)
        self._graph = polynomial.form(build_factor_graph)
        self._flip_mask = flip_mask
        betas = betas.sorted_indices()
        self._link_starts, self._link_targets, _ = get_adjacency_lists(betas)
        self._link_sources = np.arange(len(flip_mask), dtype=np.int32).repeat(np.diff(betas.indptr))
        reverse_links = np.argsort(self._link_targets, kind="stable")
        links = np.flatnonzero(self._link_sources < self._link_targets)
        self._bond_links = np.column_stack([links, reverse_links[links]])
        self._probabilities = -np.expm1(-betas.data[links])
        self.sweep_cost_ns = cost_model.SWEEP_OVERHEAD_NS + cost_model.RANDOM_CLUSTER_COST_PER_BOND_NS * len(
            links
        )

    def pack_fields(self, fields: Array) -> Array:
        """Raise TypeError, since the states of the sites do not determine the bonds."""
        raise TypeError("a random-cluster chain cannot start from a field; use create_bounding_chains")

    def create_bounding_chains(self, unit_count: int) -> Array:
        """Return two chains for each unit, with all bonds open and with all bonds closed."""
        return np.tile([self._link_targets, self._link_sources], (unit_count, 1, 1))

    def unpack_fields(self, states: Array, keys: Array, fields: Array) -> None:
        """Assign state 1 to the ghost site's cluster, and a uniformly random state to each other one."""
        site_states = np.empty((len(states), len(self._flip_mask)), np.int8)
        _random_cluster.draw_cluster_states(states, keys, self._link_sources, site_states)
        fields[:] = self._graph.expand_to_fields((site_states ^ self._flip_mask)[:, 1:])

    def run_sweeps(self, states: Array, keys: Array, start_time: int, stop_time: int, job: Job) -> None:
        """Update every bond once for each time step.

        Near the critical coupling even one sweep can be slow, so `job` can interrupt it between chunks.
        """
        bond_count = len(self._probabilities)
        chunk_update_count = max(_MIN_CHUNK_UPDATE_COUNT, _CHUNK_SEARCH_STEP_COUNT // (bond_count + 1))
        for start, stop in iterate_chunks(
            start_time * bond_count, stop_time * bond_count, chunk_update_count
        ):
            _random_cluster.update_bonds(
                states, keys, start, stop,
                self._link_starts, self._link_targets, self._bond_links, self._probabilities,
            )  # fmt: skip
            job.report_progress()
