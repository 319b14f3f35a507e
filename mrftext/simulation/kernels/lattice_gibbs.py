"""Gibbs sweeps of a pairwise model on a lattice, one row at a time (book: *Simulation*).

The columns are coloured so that neighbours in a row differ. The sites of one colour in one row are then
conditionally independent given the rest, and SIMD instructions update eight of them at once.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mrftext._arguments import Array
from mrftext._parallel import Job
from mrftext.simulation import cost_model
from mrftext.simulation.kernels import _lattice_gibbs
from mrftext.simulation.kernels.base import Kernel
from mrftext.theory.fields import Fields
from mrftext.theory.lattice import Lattice
from mrftext.theory.polynomial import Polynomial
from mrftext.theory.potentials import moebius
from mrftext.theory.sites import Offset

#: Rows are padded to a multiple of this many columns, and have a margin of this many more on each side.
MARGIN = 8


@dataclass(frozen=True)
class RowLayout:
    """A model whose log-odds are bias[site] + the sum of coupling[offset] × (the two states at ± offset).

    Attributes
    ----------
    is_transposed : bool
        Whether the other attributes have rows and columns swapped, to make the rows long.
    shape : (int, int)
    is_torus : bool
    couplings : dict
        By offset.
    bias : ndarray of float
        One row for each row class. It is infinite at the sites that are not free.
    row_classes : ndarray of int
        For each row of the lattice, its index in `bias`. In a homogeneous model, only rows near an edge
        differ.
    colours : ndarray of int
        The graph colour of each column, and -1 in the padding.
    colour_starts : ndarray of int
        For each colour, the index of its first column, rounded down to a multiple of `MARGIN`.
    """

    is_transposed: bool
    shape: tuple[int, int]
    is_torus: bool
    couplings: dict[Offset, float]
    bias: Array
    row_classes: Array
    colours: Array
    colour_starts: Array

    def orient_fields(self, fields: Array) -> Array:
        """Return a view of the stack `fields` that is transposed if this layout is."""
        return fields.swapaxes(-1, -2) if self.is_transposed else fields


def build_row_layout(polynomial: Polynomial) -> RowLayout | None:
    """Return the layout of a pairwise lattice model with homogeneous short-range couplings, or else None."""
    lattice = polynomial.sites
    if not isinstance(lattice, Lattice) or any(term.order > 2 for term in polynomial.terms):
        return None
    is_transposed = lattice.shape[1] < min(lattice.shape[0], cost_model.MIN_UNTRANSPOSED_COLUMN_COUNT)

    def orient_pair(pair: tuple[int, int]) -> tuple[int, int]:
        return (pair[1], pair[0]) if is_transposed else pair

    couplings: dict[Offset, float] = defaultdict(float)
    for term in (term for term in polynomial.terms if term.order == 2):
        if term.coefficient.ndim:
            return None
        down, right = orient_pair(term.cliques[1])
        offset = max((down, right), (-down, -right))
        couplings[offset] += float(term.coefficient * moebius(term.potential)[1, 1])
    shape = orient_pair(lattice.shape)
    row_count, column_count = shape
    row_radius, column_radius = _compute_radii(couplings)
    has_overlapping_neighbours = row_count <= 2 * row_radius or column_count <= 2 * column_radius
    if max(row_radius, column_radius) > MARGIN or (lattice.is_torus and has_overlapping_neighbours):
        return None

    row_classes = np.arange(row_count)
    class_count = 2 * row_radius + 1
    is_all_free = polynomial.fixed is None and lattice.region is None
    if (
        is_all_free
        and row_count > class_count
        and not any(term.coefficient.ndim for term in polynomial.terms)
    ):
        last_interior_row = row_count - 1 - row_radius
        row_classes = np.minimum(row_classes, row_radius) + np.maximum(row_classes - last_interior_row, 0)
        class_lattice = Lattice(orient_pair((class_count, column_count)), lattice.boundary)
        polynomial = Polynomial(class_lattice, polynomial.terms)
    bias = polynomial.log_odds(Fields(np.zeros((1, *polynomial.sites.shape), np.int8)))[0]
    if not is_all_free:
        bias = np.where(polynomial.free, bias, np.where(polynomial.background, np.inf, -np.inf))
    bias = bias.T if is_transposed else bias
    padded_bias = np.zeros((len(bias), -(-column_count // MARGIN) * MARGIN))
    padded_bias[:, :column_count] = bias

    period = 1 + max((right for down, right in couplings if not down), default=0)
    colours = np.full(padded_bias.shape[1], -1, np.int32)
    colours[:column_count] = np.arange(column_count) % period
    if (
        lattice.is_torus
    ):  # an incomplete last period would have the same colours as its neighbours in the first
        colours[column_count - column_count % period : column_count] += period
    colour_starts = np.unique(colours[:column_count], return_index=True)[1] // MARGIN * MARGIN
    couplings = {offset: coupling for offset, coupling in couplings.items() if coupling}
    return RowLayout(
        is_transposed, shape, lattice.is_torus, couplings, padded_bias, row_classes, colours, colour_starts
    )


def _compute_radii(couplings: dict[Offset, float]) -> list[int]:
    """Return the largest absolute row offset and the largest absolute column offset."""
    return [max((abs(offset[axis]) for offset in couplings), default=0) for axis in (0, 1)]


class LatticeGibbsKernel(Kernel):
    """Gibbs updates that are vectorised along each row. Each unit has one field."""

    def __init__(self, polynomial: Polynomial, layout: RowLayout) -> None:
        super().__init__(polynomial)
        self._layout = layout
        offsets = sorted(layout.couplings)
        self._offsets = np.array(offsets, np.intp).reshape(-1, 2)
        self._couplings = np.array([layout.couplings[offset] for offset in offsets])
        self._row_radius, self._column_radius = _compute_radii(layout.couplings)
        column_count = len(layout.colours) + cost_model.LATTICE_ROW_OVERHEAD_COLUMN_COUNT
        site_cost_ns = cost_model.LATTICE_COST_PER_SITE_NS + cost_model.LATTICE_COST_PER_OFFSET_NS * len(
            offsets
        )
        self.sweep_cost_ns = layout.shape[0] * column_count * site_cost_ns

    def pack_fields(self, fields: Array) -> Array:
        """Return `fields` in the orientation of the layout."""
        return np.ascontiguousarray(self._layout.orient_fields(fields))[:, None]

    def unpack_fields(self, states: Array, keys: Array, fields: Array) -> None:
        """Copy the first chain into `fields`."""
        self._layout.orient_fields(fields)[:] = states[:, 0]

    def run_sweeps(self, states: Array, keys: Array, start_time: int, stop_time: int, job: Job) -> None:
        """Update every site once for each time step."""
        layout = self._layout
        _lattice_gibbs.run_sweeps(
            states, keys, start_time, stop_time, layout.is_torus, self._row_radius, self._column_radius,
            self._offsets, self._couplings, layout.bias, layout.row_classes, layout.colours,
            layout.colour_starts,
        )  # fmt: skip
