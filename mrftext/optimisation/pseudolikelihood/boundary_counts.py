"""The general accumulator, which counts the distinct boundaries (book: *Block pseudo-likelihood*).

A block's conditional distribution depends on the data only through its boundary. So the boundaries
are counted once, and the cost of an evaluation is then independent of the number of fields. Boundaries
that have no integer key, as with covariates, are stored individually.
"""

from collections import defaultdict
from typing import Self, override

import numpy as np

from mrftext._arguments import Array
from mrftext.optimisation.pseudolikelihood._hash_counter import HashCounter
from mrftext.optimisation.pseudolikelihood.accumulator import BlockAccumulator, BoundaryTable
from mrftext.recursions.blocks.batch import BlockBatch, BlockLayout, MixedRadixEncoder
from mrftext.recursions.blocks.decision_diagram import DecisionDiagram
from mrftext.theory.fields import Fields

#: Above this fraction of valid blocks, giving the rest a count of 0 is cheaper than removing them.
_MIN_VALID_FRACTION = 0.9


class BoundaryCounts(BlockAccumulator):
    """The sufficient statistics of the block pseudo-likelihood, for the fields added so far."""

    def __init__(self, blocks: BlockLayout) -> None:
        super().__init__(blocks)
        self._counters: dict[tuple[DecisionDiagram, MixedRadixEncoder], HashCounter]
        self._counters = defaultdict(HashCounter)
        self._unencoded_tables: list[BoundaryTable] = []
        self._decoded_tables: list[BoundaryTable] | None = None

    def add_fields(self, fields: Fields) -> Self:
        """Count the blocks of `fields`, and return this accumulator."""
        for batch in self.layout.iterate_batches(fields):
            self._accumulate_totals(batch)
            if batch.encoder is None:
                self._unencoded_tables.append(_build_unencoded_table(batch))
                continue
            counter = self._counters[batch.diagram, batch.encoder]
            if batch.encoder.key_count < min(2**15, len(batch.is_valid) / 16):
                counter.add_small_keys(batch.boundaries[0], batch.is_valid, batch.encoder.key_count)
            else:
                counter.add_keys(batch.boundaries[0], batch.is_valid)
        self._decoded_tables = None
        return self

    @override
    def _iterate_tables(self, site_fields: Array) -> list[BoundaryTable]:
        if self._decoded_tables is None:
            self._decoded_tables = []
            for (diagram, encoder), counter in self._counters.items():
                keys, counts = counter.get_entries()
                self._decoded_tables.append(BoundaryTable(diagram, encoder.decode_keys(keys), counts))
        return self._unencoded_tables + self._decoded_tables


def _build_unencoded_table(batch: BlockBatch) -> BoundaryTable:
    """Return a table with one boundary for each block of `batch`."""
    if np.count_nonzero(batch.is_valid) > _MIN_VALID_FRACTION * len(batch.is_valid):
        return BoundaryTable(batch.diagram, batch.boundaries, batch.is_valid.astype(float))
    columns = batch.boundaries.compress(batch.is_valid, axis=1)
    return BoundaryTable(batch.diagram, columns, np.ones(columns.shape[1]))
