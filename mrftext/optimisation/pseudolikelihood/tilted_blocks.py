"""The accumulator for models whose external field changes with theta (book: *Autologistic regression*).

A statistic of the form sum of field_i × x_i, which exponentially tilts the distribution, does not depend on
a block's boundary, only on the indices of the block's sites. So the blocks are scanned once, with one extra
statistic whose field is the site index, and any site-wise fields can be looked up later.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple, override

import numpy as np

from mrftext._arguments import Array
from mrftext.optimisation.pseudolikelihood.accumulator import BlockAccumulator, BoundaryTable
from mrftext.recursions.blocks.decision_diagram import DecisionDiagram
from mrftext.recursions.blocks.specification import ValidatedBlock, create_block_layout
from mrftext.theory.fields import Fields
from mrftext.theory.polynomial import Polynomial, Term


class _IndexedTable(NamedTuple):
    """Blocks that share a diagram: the columns of the stored statistics, and each block's site indices."""

    diagram: DecisionDiagram
    columns: Array
    site_indices: Array


class TiltedBlocks(BlockAccumulator):
    """The blocks of `fields`, for `statistics` followed by the `site_fields` of each evaluation."""

    accepts_site_fields = True

    def __init__(self, statistics: Sequence[Polynomial], block: ValidatedBlock, fields: Fields) -> None:
        sites = statistics[0].sites
        site_count = math.prod(sites.shape)
        # The indices start at 1, because a cell of a block that is not a free site reads as 0.
        index_term = Term(sites.singletons).times(np.arange(1.0, site_count + 1).reshape(sites.shape))
        super().__init__(create_block_layout([*statistics, statistics[0].with_terms([index_term])], block))
        states = np.zeros((len(fields), site_count + 1), np.int8)
        states[:, 1:] = fields.values.reshape(len(fields), site_count)
        # The state of each site, summed over the valid blocks that contain it.
        self._state_totals = np.zeros(site_count + 1)
        self._tables = []
        for batch in self.layout.iterate_batches(fields):
            self._accumulate_totals(batch)
            block_indices = np.flatnonzero(batch.is_valid)
            if not len(block_indices):
                continue
            stored_columns, index_columns = _partition_columns(batch.diagram)
            columns = batch.boundaries[stored_columns].take(block_indices, 1)
            site_indices = batch.boundaries[index_columns].take(block_indices, 1).astype(np.intp)
            self._tables.append(_IndexedTable(batch.diagram, columns, site_indices))
            blocks_per_field = len(batch.is_valid) // len(batch.field_indices)
            field_indices = batch.field_indices.start + block_indices // blocks_per_field
            block_states = states[field_indices, site_indices]
            self._state_totals += np.bincount(site_indices.ravel(), block_states.ravel(), site_count + 1)

    @override
    def _compute_observed_statistics(self, site_fields: Array) -> Array:
        return np.concatenate([self._observed_statistics[:-1], site_fields @ self._state_totals])

    @override
    def _iterate_tables(self, site_fields: Array) -> Iterator[BoundaryTable]:
        for diagram, stored_columns, site_indices in self._tables:
            cell_count, block_count = site_indices.shape
            columns = np.empty((len(stored_columns) + len(site_fields) * cell_count, block_count))
            columns[: len(stored_columns)] = stored_columns
            field_columns = columns[len(stored_columns) :].reshape(len(site_fields), cell_count, block_count)
            site_fields.take(site_indices, axis=1, out=field_columns, mode="wrap")  # "raise" would buffer
            yield BoundaryTable(_extend_diagram(diagram, len(site_fields)), columns, np.ones(block_count))


def _partition_columns(diagram: DecisionDiagram) -> tuple[list[int], list[int]]:
    """Return the columns of the stored statistics, and those of the last statistic: the site indices."""
    last_index = diagram.statistic_count - 1
    terms = [term for term in diagram.terms if term.column_index >= 0]
    stored_columns = [term.column_index for term in terms if term.statistic_index < last_index]
    index_columns = [term.column_index for term in terms if term.statistic_index == last_index]
    return stored_columns, index_columns


@lru_cache(maxsize=256)
def _extend_diagram(diagram: DecisionDiagram, site_field_count: int) -> DecisionDiagram:
    """Return `diagram` with its last statistic repeated `site_field_count` times, each with new columns."""
    last_index = diagram.statistic_count - 1
    terms = [term for term in diagram.terms if term.statistic_index < last_index]
    index_terms = [term for term in diagram.terms if term.statistic_index == last_index]
    for statistic_index in range(last_index, last_index + site_field_count):
        terms += [term._replace(statistic_index=statistic_index) for term in index_terms]
    column_indices = count()
    terms = [
        term if term.column_index < 0 else term._replace(column_index=next(column_indices)) for term in terms
    ]
    return DecisionDiagram(diagram.site_count, terms, last_index + site_field_count)
