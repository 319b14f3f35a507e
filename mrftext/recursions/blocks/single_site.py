"""Blocks of one site, for which the conditional is a logistic regression (book: *Pseudo-likelihood*)."""

from collections.abc import Iterator, Sequence

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import csr_array

from mrftext._arguments import Array
from mrftext._parallel import iterate_chunks
from mrftext.recursions.blocks.batch import BlockBatch
from mrftext.recursions.blocks.decision_diagram import DecisionDiagram, DiagramTerm
from mrftext.theory.fields import Fields
from mrftext.theory.lattice import Lattice
from mrftext.theory.neighbourhoods import neighbourhood_graph
from mrftext.theory.polynomial import Polynomial

_CHUNK_ENTRY_COUNT = 2**20


class SingleSiteBlocks:
    """One block for each free site. Column k is the change in statistic k as the site goes from 0 to 1."""

    max_block_size = 1

    def __init__(self, statistics: Sequence[Polynomial]) -> None:
        self._statistics = statistics
        self._is_free = statistics[0].free.reshape(-1)
        self.free_site_count = int(np.count_nonzero(self._is_free))
        self.statistic_count = len(statistics)
        terms = [DiagramTerm((0,), index, column_index=index) for index in range(self.statistic_count)]
        self.diagram = DecisionDiagram(1, terms, self.statistic_count)

    def compute_columns(self, fields: Fields) -> tuple[list[Array], Array]:
        """Return the columns, which may be views, and the mask of valid sites, each as ``[field, site]``.

        A site is valid if it is free and observed, and none of its columns depends on an unobserved site.
        """
        columns = [_compute_change_statistic(statistic, fields) for statistic in self._statistics]
        is_valid = np.broadcast_to(self._is_free, columns[0].shape)
        if fields.missing is not None:
            is_undefined = np.any([np.isnan(column) for column in columns], axis=0)
            is_valid = is_valid & ~(is_undefined | fields.missing.reshape(is_valid.shape))
            columns = [np.where(is_valid, column, 0.0) for column in columns]
        return columns, is_valid

    def iterate_batches(self, fields: Fields, needs_tiles: bool = False) -> Iterator[BlockBatch]:
        """Yield the free sites, of several fields at a time if they are small. Each site is a tile."""
        chunk_field_count = _CHUNK_ENTRY_COUNT / self.statistic_count / self._is_free.size
        for start, stop in iterate_chunks(0, len(fields), chunk_field_count):
            chunk = fields[start:stop]
            all_columns, mask = self.compute_columns(chunk)
            columns = np.stack([self._select_free_sites(column) for column in all_columns])
            is_valid = self._select_free_sites(mask).astype(np.uint8)
            yield BlockBatch(
                diagram=self.diagram,
                encoder=None,
                boundaries=columns,
                observed_statistics=columns * self._select_free_sites(chunk.values.reshape(mask.shape)),
                is_valid=is_valid,
                field_indices=range(start, stop),
                tile_indices=np.arange(self.free_site_count),
                dropped_count=is_valid.size - int(np.count_nonzero(is_valid)),
            )

    def build_tile_adjacency(self) -> csr_array:
        """Link each free site to itself and its neighbours."""
        free_indices = np.flatnonzero(self._is_free)
        adjacency = sparse.eye_array(self._is_free.size, format="csr")
        for statistic in self._statistics:
            adjacency = adjacency + neighbourhood_graph(statistic).adjacency
        return adjacency[free_indices][:, free_indices].sign()

    def _select_free_sites(self, stack: Array) -> Array:
        """Return the entries of ``stack[field, site]`` at the free sites, flattened."""
        return (stack if self.free_site_count == self._is_free.size else stack[:, self._is_free]).ravel()


def _compute_change_statistic(statistic: Polynomial, fields: Fields) -> Array:
    """Return a column as ``[field, site]``. That of a covariate on a lattice is a view of the covariate."""
    if isinstance(statistic.sites, Lattice) and [term.order for term in statistic.terms] == [1]:
        changes = np.broadcast_to(statistic.terms[0].field.astype(float, copy=False), fields.values.shape)
    else:
        changes = statistic.log_odds(fields)
    return changes.reshape(len(fields), -1)
