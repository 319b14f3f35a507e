"""Blocks that are listed site by site, on a lattice or a graph (book: *Block pseudo-likelihood*)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import csr_array

from mrftext._arguments import Array
from mrftext._parallel import iterate_chunks
from mrftext.recursions.blocks.batch import BlockBatch
from mrftext.recursions.blocks.decision_diagram import DecisionDiagram, DiagramTerm
from mrftext.theory.factor_graph import Factor, iterate_free_factors
from mrftext.theory.fields import Fields
from mrftext.theory.polynomial import Polynomial
from mrftext.theory.potentials import list_potential_monomials

_CHUNK_ENTRY_COUNT = 2**20


class _MonomialTable(NamedTuple):
    """The monomials of the statistics, with one row for each group that a monomial intersects."""

    group_indices: Array
    statistic_indices: Array
    weights: Array
    site_indices: Array  # all the monomial's sites, padded with -1
    local_indices: Array  # each site's index within the group, or -1


class _GroupClass(NamedTuple):
    """Groups that share a diagram, and the matrices that sum the rows of the monomial table for them."""

    diagram: DecisionDiagram
    group_indices: Array
    column_matrix: csr_array
    statistic_matrix: csr_array


class SiteGroupBlocks:
    """Any groups of sites, given by their flat indices. Sites that are not free are ignored."""

    def __init__(self, statistics: Sequence[Polynomial], groups: Sequence[Array]) -> None:
        self.statistic_count = len(statistics)
        self._is_free = statistics[0].free.ravel()
        free_indices = np.cumsum(self._is_free) - 1
        groups = [free_indices[group[self._is_free[group]]] for group in groups if self._is_free[group].any()]
        if not groups:
            raise ValueError("block lists no groups that contain a free site")
        free_site_count = free_indices[-1] + 1
        group_sizes = np.array([len(group) for group in groups])
        self.max_block_size = int(group_sizes.max())
        # Entry [site, group] is 1 plus the site's index within the group.
        entries = np.concatenate([np.arange(1, size + 1) for size in group_sizes])
        group_indices = np.repeat(np.arange(len(groups)), group_sizes)
        self._membership = sparse.csr_array(
            (entries, (np.concatenate(groups), group_indices)), shape=(free_site_count, len(groups))
        )

        factors = [
            (statistic_index, factor)
            for statistic_index, statistic in enumerate(statistics)
            for factor in iterate_free_factors(statistic)
            if factor.potential.ndim
        ]
        max_order = max((factor.potential.ndim for _, factor in factors), default=1)
        tables = [_MonomialTable(*np.empty((3, 0), int), *np.empty((2, 0, max_order), int))]
        for statistic_index, factor in factors:
            tables.extend(self._iterate_monomials(statistic_index, factor, max_order))
        monomials = _MonomialTable(*map(np.concatenate, zip(*tables)))
        self._monomial_sites = monomials.site_indices
        self._boundary_sites = np.where(monomials.local_indices < 0, monomials.site_indices, -1)
        # Entry [group, site] is positive if the site is in the group, or in a clique that intersects it.
        self._dependencies = self._membership.T.tocsr().astype(float)
        for _, factor in factors:
            members = factor.members
            clique_indices = np.arange(len(members)).repeat(members.shape[1])
            incidence = sparse.csr_array(
                (np.ones(members.size), (clique_indices, members.ravel())), (len(members), free_site_count)
            )
            self._dependencies += (incidence @ self._membership).T @ incidence
        self._classes = list(self._classify_groups(monomials, group_sizes))

    def iterate_batches(self, fields: Fields, needs_tiles: bool = False) -> Iterator[BlockBatch]:
        """Yield one batch for each diagram and each chunk of fields. Each group is a tile."""
        chunk_field_count = _CHUNK_ENTRY_COUNT / max(1, self._monomial_sites.size)
        for start, stop in iterate_chunks(0, len(fields), chunk_field_count):
            chunk = fields[start:stop]
            # The padding index -1 selects an extra row of ones, which leaves a product unchanged.
            states = np.vstack([self._select_free_sites(chunk.values), np.ones((1, len(chunk)), np.int8)])
            boundary_products = states[self._boundary_sites].min(axis=1)
            monomial_values = states[self._monomial_sites].min(axis=1)
            is_group_valid = np.ones((self._dependencies.shape[0], len(chunk)), np.uint8)
            if chunk.missing is not None:
                is_group_valid[self._dependencies @ self._select_free_sites(chunk.missing) > 0] = 0
            for diagram, group_indices, column_matrix, statistic_matrix in self._classes:
                columns = _order_by_field(column_matrix @ boundary_products, len(group_indices))
                observed_statistics = _order_by_field(statistic_matrix @ monomial_values, len(group_indices))
                is_valid = is_group_valid[group_indices].T.ravel()
                yield BlockBatch(
                    diagram=diagram,
                    encoder=None,
                    boundaries=np.ascontiguousarray(columns, float),
                    observed_statistics=observed_statistics * is_valid,
                    is_valid=is_valid,
                    field_indices=range(start, stop),
                    tile_indices=group_indices,
                    dropped_count=is_valid.size - int(np.count_nonzero(is_valid)),
                )

    def build_tile_adjacency(self) -> csr_array:
        """Link each group to the groups that contain a site on which it depends."""
        return (self._dependencies @ self._membership).sign()

    def _select_free_sites(self, stack: Array) -> Array:
        """Return the entries of `stack` at the free sites, as ``[site, field]``."""
        return stack.reshape(len(stack), -1)[:, self._is_free].T

    def _iterate_monomials(
        self, statistic_index: int, factor: Factor, max_order: int
    ) -> Iterator[_MonomialTable]:
        """Yield each monomial of each clique, once for every group that contains one of its sites."""
        memberships = [self._membership[column] for column in factor.members.T]
        clique_indices, group_indices = sum(memberships[1:], memberships[0]).nonzero()
        if not len(clique_indices):
            return
        clique_sites = factor.members[clique_indices]
        local_indices = np.column_stack([rows[clique_indices, group_indices] - 1 for rows in memberships])
        for positions, coefficient in list_potential_monomials(factor.potential):
            intersects_group = (local_indices[:, positions] >= 0).any(axis=1)
            padding = [(0, 0), (0, max_order - len(positions))]
            weights = coefficient * factor.weights[clique_indices[intersects_group]]
            yield _MonomialTable(
                group_indices[intersects_group],
                np.full(len(weights), statistic_index),
                weights,
                np.pad(clique_sites[intersects_group][:, positions], padding, constant_values=-1),
                np.pad(local_indices[intersects_group][:, positions], padding, constant_values=-1),
            )

    def _classify_groups(self, monomials: _MonomialTable, group_sizes: Array) -> Iterator[_GroupClass]:
        """Partition the groups into classes with the same size and the same diagram terms."""
        # Rows with the same statistic and the same sites within the group belong to one diagram term.
        signatures = np.column_stack([monomials.statistic_indices, np.sort(monomials.local_indices, axis=1)])
        row_count = len(signatures)
        term_ids = np.zeros(row_count, int)
        for column in signatures.T:
            keys = term_ids * (self.max_block_size + 1) + column
            _, first_rows, term_ids = np.unique(keys, return_index=True, return_inverse=True)
        ones = np.ones(row_count)
        group_terms = sparse.csr_array(
            (ones, (monomials.group_indices, term_ids)), shape=(len(group_sizes), len(first_rows))
        )
        group_terms.sum_duplicates()
        classes = defaultdict(list)
        for group_index, group_term_ids in enumerate(np.split(group_terms.indices, group_terms.indptr[1:-1])):
            classes[group_sizes[group_index], tuple(group_term_ids.tolist())].append(group_index)
        group_rows = sparse.csr_array(
            (ones, (monomials.group_indices, np.arange(row_count))), shape=(len(group_sizes), row_count)
        )
        for (site_count, class_term_ids), group_indices in classes.items():
            class_signatures = signatures[first_rows[list(class_term_ids)]].tolist()
            terms = [
                DiagramTerm(tuple(site for site in sites if site >= 0), statistic_index, column_index)
                for column_index, (statistic_index, *sites) in enumerate(class_signatures)
            ]
            group_count = len(group_indices)
            group_positions, rows = group_rows[group_indices].nonzero()
            column_targets = np.searchsorted(class_term_ids, term_ids[rows]) * group_count + group_positions
            statistic_targets = monomials.statistic_indices[rows] * group_count + group_positions
            weights = monomials.weights[rows]
            yield _GroupClass(
                DecisionDiagram(int(site_count), terms, self.statistic_count),
                np.array(group_indices),
                sparse.csr_array((weights, (column_targets, rows)), (len(terms) * group_count, row_count)),
                sparse.csr_array(
                    (weights, (statistic_targets, rows)), (self.statistic_count * group_count, row_count)
                ),
            )


def _order_by_field(sums: Array, group_count: int) -> Array:
    """Rearrange ``sums[(target, group), field]`` as ``[target, (field, group)]``."""
    field_count = sums.shape[1]
    transposed = sums.reshape(-1, group_count, field_count).transpose(0, 2, 1)
    return transposed.reshape(-1, group_count * field_count)
