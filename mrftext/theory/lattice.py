"""Rectangular lattices: free or periodic, optionally masked to a region (book: *Fields and cliques*)."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array, make_read_only, validate_choice, validate_integer
from mrftext.theory.sites import Cliques, Offset, Sites, require_broadcast

#: The maximum number of sites in a lattice. The kernels use 32-bit site indices.
MAX_SITE_COUNT = 2**30

HORIZONTAL = ((0, 0), (0, 1))
VERTICAL = ((0, 0), (1, 0))


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Lattice(Sites):
    """A rectangle of sites, indexed ``[row, column]`` with row 0 on top.

    Parameters
    ----------
    shape : (int, int)
        The numbers of rows and of columns.
    boundary : {"free", "torus"}
        On a torus the last row is adjacent to the first, and likewise the columns.
    region : array_like of bool, optional
        The mask of the entries that are sites. The values of a field outside the region are ignored.

    Examples
    --------
    >>> from mrftext import Lattice
    >>> Lattice((2, 3), region=[[1, 1, 0], [1, 1, 1]])
    Lattice((2, 3), region=<5 sites>)
    """

    shape: tuple[int, int]
    boundary: str
    region: Array | None

    def __init__(self, shape: Sequence[int], boundary: str = "free", region: ArrayLike | None = None) -> None:
        if np.ndim(shape) != 1 or len(shape) != 2:
            raise ValueError(f"a lattice's shape must be (rows, columns), not {shape!r}")
        row_count, column_count = (validate_integer("each side of a lattice", side, 1) for side in shape)
        if row_count * column_count > MAX_SITE_COUNT:
            raise ValueError(
                f"a {row_count}×{column_count} lattice exceeds the limit of {MAX_SITE_COUNT:,} sites"
            )
        object.__setattr__(self, "shape", (row_count, column_count))
        object.__setattr__(self, "boundary", validate_choice("boundary", boundary, ("free", "torus")))
        object.__setattr__(self, "region", None if region is None else _validate_region(region, self.shape))

    def __repr__(self) -> str:
        boundary = ", boundary='torus'" if self.is_torus else ""
        region = "" if self.region is None else f", region=<{self.size} sites>"
        return f"Lattice({self.shape}{boundary}{region})"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Lattice)
            and (self.shape, self.boundary) == (other.shape, other.boundary)
            and np.array_equal(np.asarray(self.region), np.asarray(other.region))
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.boundary))

    @property
    def is_torus(self) -> bool:
        """Whether the boundary is periodic."""
        return self.boundary == "torus"

    @property
    def singletons(self) -> Cliques:
        """The family of single-site cliques: the shape with one offset."""
        return ((0, 0),)

    def neighbour_pairs(self) -> list[tuple[Cliques, Array | float]]:
        """Return the horizontal and the vertical pair, each with weight 1."""
        return [(HORIZONTAL, 1.0), (VERTICAL, 1.0)]

    def checked(self, cliques: Cliques, coefficient: Array) -> Cliques:
        """Validate the offsets, and return them relative to the first; on a torus, with minimal magnitude."""
        require_broadcast(coefficient, self.shape)
        input_offsets = validate_offsets(cliques)
        origin_row, origin_column = input_offsets[0]
        offsets = [(row - origin_row, column - origin_column) for row, column in input_offsets]
        if self.is_torus:
            row_count, column_count = self.shape
            offsets = [
                (_wrap_offset(row, row_count), _wrap_offset(column, column_count)) for row, column in offsets
            ]
        if len(set(offsets)) < len(offsets):
            raise ValueError(f"the clique {input_offsets} pairs a site with itself on {self}")
        return tuple(offsets)

    def fits(self, offsets: Sequence[Offset]) -> bool:
        """Return whether a clique with these offsets fits anywhere in the rectangle."""
        if self.is_torus:
            return True
        return all(max(shifts) - min(shifts) < side for shifts, side in zip(zip(*offsets), self.shape))

    def gather(self, cliques: Cliques, values: Array) -> list[Array]:
        """Return one shifted copy or view of `values` for each offset."""
        if self.is_torus:
            return [
                np.roll(values, (-row, -column), (-2, -1)) if row or column else values
                for row, column in cliques
            ]
        return [values[self._get_window(cliques, offset)] for offset in cliques]

    def scatter(self, cliques: Cliques, position: int, values: Array, total: Array) -> None:
        """Add `values`, shifted by one of the offsets, to `total`."""
        if self.is_torus:
            total += np.roll(values, cliques[position], (-2, -1))
        else:
            total[self._get_window(cliques, cliques[position])] += values

    def add_field(self, cliques: Cliques, values: Array, total: Array) -> None:
        """Add `values` to `total`, since every site is a clique."""
        total += values

    def align(self, cliques: Cliques, coefficient: Array) -> Array:
        """Return the coefficient at the first site of each clique, or 0 if it leaves the region."""
        if coefficient.ndim and not self.is_torus:
            coefficient = np.broadcast_to(coefficient, self.shape)[self._get_window(cliques, (0, 0))]
        if self.region is None:
            return coefficient
        return coefficient * reduce(operator.and_, self.gather(cliques, self.region))

    def _get_window(self, offsets: Sequence[Offset], offset: Offset) -> tuple[Any, ...]:
        """Return the slices that select the site at `offset` in every clique of a free lattice."""
        return _compute_window(self.shape, tuple(offsets), offset)


@lru_cache(maxsize=1024)
def _compute_window(shape: tuple[int, int], offsets: tuple[Offset, ...], offset: Offset) -> tuple[Any, ...]:
    window = []
    for axis_shifts, shift, side in zip(zip(*offsets), offset, shape):
        start = shift - min(axis_shifts)
        length = max(0, side - max(axis_shifts) + min(axis_shifts))
        window.append(slice(start, start + length))
    return (..., *window)


def validate_offsets(offsets: Iterable[Sequence[int]]) -> list[Offset]:
    """Return a list of ``(row, column)`` pairs of ints, or raise."""
    try:
        pairs = [(operator.index(row), operator.index(column)) for row, column in offsets]
    except TypeError, ValueError:
        pairs = []
    if not pairs:
        raise ValueError(f"offsets must be a list of (row, column) pairs of integers, not {offsets!r}")
    return pairs


def validate_sites(sites: Sites | Sequence[int]) -> Sites:
    """Return `sites`, or the free lattice if it is a shape."""
    return sites if isinstance(sites, Sites) else Lattice(sites)


def validate_lattice(sites: Sites | Sequence[int], caller_name: str) -> Lattice:
    """Return `sites` as a lattice, or raise a TypeError that names `caller_name` if it is a graph."""
    sites = validate_sites(sites)
    if not isinstance(sites, Lattice):
        raise TypeError(f"{caller_name} needs a lattice, with rows and columns, not {sites}")
    return sites


def _wrap_offset(shift: int, side: int) -> int:
    """Return the integer of least magnitude that is congruent to `shift` modulo `side`."""
    return (shift + (side - 1) // 2) % side - (side - 1) // 2


def _validate_region(region: ArrayLike, shape: tuple[int, int]) -> Array | None:
    """Return `region` as a read-only Boolean mask, or None if it includes every site."""
    mask = np.asarray(region)
    if mask.shape != shape:
        raise ValueError(f"the region has shape {mask.shape} but the lattice has shape {shape}")
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise ValueError("the region must contain only True and False, or 1 and 0")
    if not mask.any():
        raise ValueError("the region contains no sites")
    return None if mask.all() else make_read_only(mask.astype(bool, order="C"))
