"""Gibbs sweeps of 64 four-neighbour fields at once, one in each bit of a word (book: *Simulation*).

A site's conditional probability of state 1 depends on how many of its horizontal and of its vertical
neighbours are in state 1, so it has at most nine values, or *levels*. For each level the kernel generates a
word of Bernoulli bits with that probability. It then selects each bit from the level that its neighbours
determine.
"""

from functools import cached_property

import numpy as np

from mrftext._arguments import Array
from mrftext._memory import allocate_aligned_zeros
from mrftext._parallel import Job
from mrftext.simulation import cost_model
from mrftext.simulation.kernels import _multispin_gibbs
from mrftext.simulation.kernels.base import Kernel
from mrftext.simulation.kernels.lattice_gibbs import MARGIN, RowLayout
from mrftext.theory.polynomial import Polynomial


def supports_multispin_coding(layout: RowLayout) -> bool:
    """Return whether the model has four neighbours and at most `MAX_MULTISPIN_THRESHOLD_COUNT` thresholds."""
    has_four_neighbours = set(layout.couplings) <= {(0, 1), (1, 0)}
    return has_four_neighbours and 9 * layout.bias.size <= cost_model.MAX_MULTISPIN_THRESHOLD_COUNT


class MultispinGibbsKernel(Kernel):
    """Gibbs updates by bitwise operations. Each unit has 64 fields."""

    fields_per_unit = 64

    def __init__(self, polynomial: Polynomial, layout: RowLayout) -> None:
        super().__init__(polynomial)
        self._layout = layout
        horizontal_coupling = layout.couplings.get((0, 1), 0.0)
        vertical_coupling = layout.couplings.get((1, 0), 0.0)
        self._is_horizontal_repulsive = horizontal_coupling < 0
        self._is_vertical_repulsive = vertical_coupling < 0
        local_fields = np.add.outer(horizontal_coupling * np.arange(3), vertical_coupling * np.arange(3))
        self._local_fields, levels = np.unique(local_fields, return_inverse=True)
        self._levels = levels.reshape(3, 3)
        level_count = len(self._local_fields)
        column_count = len(layout.colours) + cost_model.MULTISPIN_ROW_OVERHEAD_COLUMN_COUNT
        word_cost_ns = (
            cost_model.MULTISPIN_COST_PER_WORD_NS + cost_model.MULTISPIN_COST_PER_LEVEL_NS * level_count
        )
        cache_penalty = cost_model.compute_cache_penalty(layout.bias.nbytes * level_count)
        self.sweep_cost_ns = layout.shape[0] * column_count * word_cost_ns * cache_penalty

    def pack_fields(self, fields: Array) -> Array:
        """Store field k in bit k % 64 of unit k // 64, with margins and a last row of zeros."""
        layout = self._layout
        shape = (self.count_units(len(fields)), 1, layout.shape[0] + 1, len(layout.colours) + 2 * MARGIN)
        states = allocate_aligned_zeros(shape, np.uint64)
        _multispin_gibbs.pack_fields(np.ascontiguousarray(layout.orient_fields(fields)), states)
        return states

    def unpack_fields(self, states: Array, keys: Array, fields: Array) -> None:
        """Copy each bit of the first chain into its field."""
        oriented_fields = np.empty((len(fields), *self._layout.shape), np.int8)
        _multispin_gibbs.unpack_fields(states, oriented_fields)
        self._layout.orient_fields(fields)[:] = oriented_fields

    def run_sweeps(self, states: Array, keys: Array, start_time: int, stop_time: int, job: Job) -> None:
        """Update every site once for each time step."""
        layout = self._layout
        _multispin_gibbs.run_sweeps(
            states, keys, start_time, stop_time, layout.shape[1], layout.is_torus,
            self._is_horizontal_repulsive, self._is_vertical_repulsive,
            self._levels, self._thresholds, layout.row_classes, layout.colours, layout.colour_starts,
        )  # fmt: skip

    def find_uncoalesced_fields(self, states: Array) -> Array:
        """Return, for each bit, whether the two chains differ at any site."""
        differences = np.bitwise_or.reduce(states[:, 0] ^ states[:, 1], axis=(1, 2))
        return (differences[:, None] >> np.arange(64, dtype=np.uint64) & 1).astype(bool)

    @cached_property
    def _thresholds(self) -> Array:
        return _compute_fixed_point_probabilities(self._layout.bias[:, None, :] + self._local_fields[:, None])


def _compute_fixed_point_probabilities(log_odds: Array) -> Array:
    """Return the first 64 binary digits of the probability that each of `log_odds` gives."""
    smaller_odds = np.exp(-np.abs(log_odds))
    digits = (smaller_odds / (1 + smaller_odds) * 2.0**64).astype(np.uint64)
    return np.where(log_odds > 0, ~digits, digits)
