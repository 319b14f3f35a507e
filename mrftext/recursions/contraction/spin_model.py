"""A four-neighbour polynomial as three arrays, in spins s = 2x - 1 (book: *Contraction*).

    log q = constant + sum of field * s + sum of horizontal * s * s_left + sum of vertical * s * s_above

A site that is fixed, or lies outside a region, remains in the rectangle as a *padding site*: a uniformly
distributed spin with no neighbours. The constant compensates for the factor of 2 that it contributes to Z.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrftext._arguments import Array
from mrftext._memory import check_memory
from mrftext.theory import potentials
from mrftext.theory.factor_graph import ROUNDING_TOLERANCE
from mrftext.theory.lattice import Lattice
from mrftext.theory.polynomial import Polynomial

SPINS = np.array([-1.0, 1.0])
_NEIGHBOUR_OFFSETS = {(0, 1), (0, -1), (1, 0), (-1, 0)}


class SpinExpectations(NamedTuple):
    """The means of s, s * s_left and s * s_above, laid out like the arrays of a `SpinLatticeModel`."""

    field: Array
    horizontal: Array
    vertical: Array

    def transpose_axes(self) -> SpinExpectations:
        """Return the same means with rows and columns exchanged."""
        return SpinExpectations(self.field.T, self.vertical.T, self.horizontal.T)


@dataclass(frozen=True, eq=False)
class SpinLatticeModel:
    """The coefficients of a four-neighbour model on a rectangle of at least 2×2 sites.

    Attributes
    ----------
    constant : float
    field : ndarray of shape (rows, columns)
    horizontal : ndarray of shape (rows, columns + 1)
        The coupling of each site with the one on its left. The first and last columns are 0.
    vertical : ndarray of shape (rows + 1, columns)
        The coupling of each site with the one above it. The first and last rows are 0.
    """

    constant: float
    field: Array
    horizontal: Array
    vertical: Array

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """The field and the two couplings."""
        return self.field, self.horizontal, self.vertical

    @property
    def max_coupling(self) -> float:
        """The maximum magnitude of a coupling."""
        return float(max(np.abs(self.horizontal).max(), np.abs(self.vertical).max()))

    @cached_property
    def is_mirrored(self) -> bool:
        """Whether the model is invariant under `reverse_rows`."""
        return all(np.allclose(a, a[::-1], rtol=1e-15, atol=0) for a in self.arrays)

    def transpose_axes(self) -> SpinLatticeModel:
        """Return the model with rows and columns exchanged."""
        return SpinLatticeModel(self.constant, self.field.T, self.vertical.T, self.horizontal.T)

    def reverse_rows(self) -> SpinLatticeModel:
        """Return the model with its rows in reverse order."""
        return SpinLatticeModel(self.constant, self.field[::-1], self.horizontal[::-1], self.vertical[::-1])

    def add_scaled_model(self, step: float, other: SpinLatticeModel) -> SpinLatticeModel:
        """Return the model with `step` times the field and couplings of `other` added."""
        return SpinLatticeModel(self.constant, *(a + step * b for a, b in zip(self.arrays, other.arrays)))

    def compute_local_field(self, spins: Array) -> Array:
        """Return, for each site, the sum over its neighbours of coupling × spin."""
        s = np.pad(spins, 1)
        return (
            self.horizontal[:, :-1] * s[1:-1, :-2]
            + self.horizontal[:, 1:] * s[1:-1, 2:]
            + self.vertical[:-1] * s[:-2, 1:-1]
            + self.vertical[1:] * s[2:, 1:-1]
        )

    def compute_log_q(self, spins: Array) -> float:
        """Return log q of one array of spins."""
        return self.constant + float(np.sum(spins * (self.field + self.compute_local_field(spins) / 2)))

    def compute_expectation(self, moments: SpinExpectations) -> float:
        """Return the mean of log q, minus its constant, under a distribution with these moments."""
        return float(sum(np.sum(a * mean) for a, mean in zip(self.arrays, moments)))


def can_contract(polynomial: Polynomial) -> bool:
    """Return whether `polynomial` is on a free lattice and couples only the four nearest neighbours.

    Examples
    --------
    >>> from mrftext import Ising, Lattice
    >>> from mrftext.recursions.contraction.spin_model import can_contract
    >>> can_contract(Ising((4096, 4096), beta=0.8).polynomial)
    True
    >>> can_contract(Ising(Lattice((8, 8), boundary="torus"), beta=0.8).polynomial)
    False
    """
    if not isinstance(polynomial.sites, Lattice) or polynomial.sites.is_torus:
        return False
    for term in polynomial.terms:
        if not term.coefficient.any():
            continue
        for positions, _ in potentials.list_potential_monomials(term.potential):
            offsets = np.array([term.cliques[position] for position in positions])
            if len(offsets) > 2:
                return False
            if len(offsets) == 2 and tuple(offsets[1] - offsets[0]) not in _NEIGHBOUR_OFFSETS:
                return False
    return True


def count_padding_sites(polynomial: Polynomial) -> int:
    """Return the number of sites of the spin model that are not free sites of `polynomial`."""
    return math.prod(max(2, side) for side in polynomial.sites.shape) - int(np.count_nonzero(polynomial.free))


def build_spin_model(polynomial: Polynomial) -> SpinLatticeModel:
    """Return the spin model of a polynomial for which `can_contract` is true.

    Call it as ``polynomial.form(build_spin_model)``, which caches the result.
    """
    sites = polynomial.sites
    assert isinstance(sites, Lattice)
    row_count, column_count = (max(2, side) for side in sites.shape)
    total_bytes = 200 * row_count * column_count
    check_memory(total_bytes, f"contracting {sites}", "use a pseudo-likelihood or simulation")
    unpadded = np.s_[: sites.shape[0], : sites.shape[1]]
    field = np.zeros((row_count, column_count))
    field_scale = np.zeros((row_count, column_count))
    horizontal = np.zeros((row_count, column_count + 1))
    vertical = np.zeros((row_count + 1, column_count))
    constant = polynomial.constant - count_padding_sites(polynomial) * math.log(2)

    for term in polynomial.terms:
        if not term.coefficient.any():
            continue
        field_views, scale_views, horizontal_views, vertical_views = (
            sites.gather(term.cliques, array[unpadded])
            for array in (field, field_scale, horizontal, vertical)
        )
        weights = np.broadcast_to(sites.align(term.cliques, term.coefficient), field_views[0].shape)
        for positions, value in potentials.list_potential_monomials(term.potential):
            # x = (1 + s) / 2, and x x' = (1 + s + s' + s s') / 4.
            coefficients = weights * (value / 2 ** len(positions))
            constant += float(coefficients.sum())
            for position in positions:
                field_views[position] += coefficients
                scale_views[position] += np.abs(coefficients)
            if len(positions) == 2:
                first, last = sorted(positions, key=lambda position: term.cliques[position])
                is_horizontal = term.cliques[first][0] == term.cliques[last][0]
                coupling_views = horizontal_views if is_horizontal else vertical_views
                coupling_views[last] += coefficients
    field[np.abs(field) <= ROUNDING_TOLERANCE / 100 * field_scale] = 0

    # A fixed site acts on its neighbours as an external field.
    free_mask = np.zeros((row_count, column_count))
    free_mask[unpadded] = polynomial.free
    fixed_spins = np.zeros((row_count, column_count))
    fixed_spins[unpadded] = np.where(polynomial.free, 0, 2 * polynomial.background - 1)
    unconditioned = SpinLatticeModel(constant, field, horizontal, vertical)
    constant = unconditioned.compute_log_q(fixed_spins)
    field = free_mask * (field + unconditioned.compute_local_field(fixed_spins))
    horizontal[:, 1:-1] *= free_mask[:, 1:] * free_mask[:, :-1]
    vertical[1:-1] *= free_mask[1:] * free_mask[:-1]
    return SpinLatticeModel(constant, field, horizontal, vertical)
