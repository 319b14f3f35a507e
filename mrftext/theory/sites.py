"""The index set of the variables: a lattice or a graph (book: *Fields and cliques*).

Both implement one interface for a family of cliques, so that a polynomial works on either. On a lattice
a family is one shape, given as offsets and repeated wherever it fits. On a graph it is a table with one
row of site indices for each clique.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mrftext._arguments import Array

type Offset = tuple[int, int]
#: A shape such as ``((0, 0), (0, 1))`` on a lattice, or an integer array on a graph.
type Cliques = Any


class Sites(ABC):
    """The base class of `Lattice` and `Graph`.

    Attributes
    ----------
    shape : tuple of int
        The shape of one field.
    region : ndarray of bool or None
        The mask of the entries of a field that are sites, or None if all are.
    """

    shape: tuple[int, ...]
    region: Array | None = None

    @property
    def size(self) -> int:
        """The number of sites."""
        return math.prod(self.shape) if self.region is None else int(np.count_nonzero(self.region))

    @property
    @abstractmethod
    def singletons(self) -> Cliques:
        """The family in which every site is a clique by itself."""

    @abstractmethod
    def neighbour_pairs(self) -> list[tuple[Cliques, Array | float]]:
        """Return the families of adjacent pairs, each with its weights."""

    @abstractmethod
    def checked(self, cliques: Cliques, coefficient: Array) -> Cliques:
        """Return `cliques` in canonical form, or raise if they or `coefficient` are invalid."""

    @abstractmethod
    def gather(self, cliques: Cliques, values: Array) -> list[Array]:
        """Return `values` at the first site of every clique, then at the second, and so on."""

    @abstractmethod
    def scatter(self, cliques: Cliques, position: int, values: Array, total: Array) -> None:
        """Add one value for each clique to `total`, at the site with index `position` in the clique."""

    @abstractmethod
    def align(self, cliques: Cliques, coefficient: Array) -> Array:
        """Return coefficients that broadcast against `gather`, with 0 where a clique leaves the region."""

    def mask_outside_region(self, values: Array) -> Array:
        """Return a copy of a field-shaped array, or of a stack of them, with NaN outside the region."""
        return np.where(True if self.region is None else self.region, values, np.nan)

    def add_field(self, cliques: Cliques, values: Array, total: Array) -> None:
        """Add to `total` one value for each clique of a family of single sites."""
        self.scatter(np.asarray(cliques), 0, values, total)

    def list_cliques(self, cliques: Cliques, coefficient: Array) -> tuple[Array, Array]:
        """Return a table with a row of flat site indices for each clique, and the coefficient of each.

        Cliques whose coefficient is 0 are omitted.
        """
        columns = self.gather(cliques, np.arange(math.prod(self.shape)).reshape(self.shape))
        members = np.stack([column.ravel() for column in columns], axis=1)
        weights = np.broadcast_to(self.align(cliques, coefficient), columns[0].shape).ravel()
        return (members, weights) if weights.all() else (members[weights != 0], weights[weights != 0])


def require_broadcast(coefficient: Array, shape: tuple[int, ...]) -> None:
    """Raise unless `coefficient` broadcasts to `shape`."""
    lengths = zip(coefficient.shape[::-1], shape[::-1])
    if coefficient.ndim > len(shape) or any(actual not in (1, expected) for actual, expected in lengths):
        raise ValueError(f"coefficients of shape {coefficient.shape} do not broadcast to {shape}")
