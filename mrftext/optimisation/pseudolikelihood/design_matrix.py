"""The accumulator for a large regression with single sites (book: *Autologistic regression*).

With covariates no two sites have the same boundary, so every evaluation reads all the sites, and its cost
is dominated by memory traffic. So the covariates are not stored a second time. They are copied a few
thousand sites at a time into a table that fits in the CPU cache.
"""

from collections.abc import Iterator, Sequence
from typing import Self, override

import numpy as np

from mrftext._arguments import Array
from mrftext._parallel import iterate_chunks
from mrftext.optimisation.pseudolikelihood.accumulator import BlockAccumulator, BoundaryTable
from mrftext.recursions.blocks.single_site import SingleSiteBlocks
from mrftext.theory.fields import Fields
from mrftext.theory.polynomial import Polynomial

#: The pilot uses one site in this many. A prime is least likely to divide the length of a row.
_PILOT_STRIDE = 17
_CHUNK_SITE_COUNT = 6000


class DesignMatrix(BlockAccumulator):
    """The columns of a logistic regression, with its responses and its valid sites, as ``[field, site]``."""

    layout: SingleSiteBlocks

    def __init__(
        self, blocks: SingleSiteBlocks, columns: Sequence[Array], states: Array, is_valid: Array
    ) -> None:
        super().__init__(blocks)
        self._columns = columns
        self._states = states
        self._is_valid = is_valid
        self.term_count = int(np.count_nonzero(is_valid))
        responses = (states * is_valid).astype(float)
        self._observed_statistics[:] = [np.einsum("ij,ij", column, responses) for column in columns]

    @classmethod
    def from_fields(cls, statistics: Sequence[Polynomial], fields: Fields) -> Self:
        """Return the design matrix of all the sites of `fields`."""
        blocks = SingleSiteBlocks(statistics)
        columns, is_valid = blocks.compute_columns(fields)
        matrix = cls(blocks, columns, fields.values.reshape(is_valid.shape), is_valid)
        matrix.dropped_count = len(fields) * blocks.free_site_count - matrix.term_count
        return matrix

    @override
    def create_pilot(self) -> DesignMatrix:
        sites = np.s_[:, ::_PILOT_STRIDE]
        columns = [np.ascontiguousarray(column[sites]) for column in self._columns]
        return DesignMatrix(self.layout, columns, self._states[sites], self._is_valid[sites])

    @override
    def _iterate_tables(self, site_fields: Array) -> Iterator[BoundaryTable]:
        for field_index, is_valid in enumerate(self._is_valid):
            for start, stop in iterate_chunks(0, len(is_valid), _CHUNK_SITE_COUNT):
                columns = np.array([column[field_index, start:stop] for column in self._columns])
                yield BoundaryTable(self.layout.diagram, columns, is_valid[start:stop].astype(float))
