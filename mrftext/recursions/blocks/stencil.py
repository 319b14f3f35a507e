"""The dependence of a rectangular block on its boundary (book: *Block pseudo-likelihood*).

It is the same sum of products at every position of the block. So it is computed once, with the block's top
left corner at offset (0, 0), by expanding every clique that intersects the block into monomials.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from mrftext.errors import InfeasibleError
from mrftext.recursions.blocks.batch import MixedRadixEncoder
from mrftext.recursions.blocks.decision_diagram import DecisionDiagram, DiagramTerm, Monomial
from mrftext.recursions.blocks.sum_of_products import (
    CompiledSums,
    Condition,
    Product,
    SiteFlag,
    SumOfProducts,
    select_sum_dtype,
)
from mrftext.theory.potentials import list_potential_monomials
from mrftext.theory.sites import Offset

_MAX_MONOMIAL_COUNT = 2 * 10**6


class StencilTerm(NamedTuple):
    """A term of a statistic, in hashable form. Its `coefficient` is None if that varies by site."""

    statistic_index: int
    offsets: tuple[Offset, ...]
    potential: bytes
    coefficient: float | None


class StencilSpecification(NamedTuple):
    """Everything on which a stencil depends."""

    lattice_shape: tuple[int, int]
    is_torus: bool
    has_region: bool
    has_fixed_sites: bool
    block_shape: tuple[int, int]
    statistic_count: int
    terms: tuple[StencilTerm, ...]


class Stencil:
    """The sums of products for one specification.

    Attributes
    ----------
    position_counts : list of int
        The number of positions of the block along each axis.
    padding : list of (int, int)
        For each axis, how far the block's cliques extend before and after its corner.
    padded_width : int
        The length of a padded row.
    is_irregular : bool
        Whether the lattice has a region or fixed sites, so that a cell may not be a free site.
    diagram, encoder
        As in a `BlockBatch`.
    boundaries, observed_statistics : CompiledSums
        The sums that give the batch's arrays of the same names.
    """

    def __init__(self, specification: StencilSpecification) -> None:
        self._specification = specification
        block_shape = specification.block_shape
        self.site_count = math.prod(block_shape)
        self.is_irregular = specification.has_region or specification.has_fixed_sites
        self.position_counts = [
            length if specification.is_torus else length - side + 1
            for length, side in zip(specification.lattice_shape, block_shape)
        ]
        extents = [np.ptp(term.offsets, axis=0) for term in specification.terms]
        max_extents = np.max([(0, 0), *extents], axis=0).tolist()
        self.padding = [(extent, extent + side - 1) for extent, side in zip(max_extents, block_shape)]
        self.padded_width = self.position_counts[1] + sum(self.padding[1])
        # The cells are indexed along the block's short side first, which keeps the frontier small.
        is_row_major = block_shape[0] >= block_shape[1]
        cells = sorted(np.ndindex(block_shape), key=lambda cell: cell if is_row_major else cell[::-1])
        self._cell_indices = {cell: index for index, cell in enumerate(cells)}

        coefficients, observed_statistics = self._expand_cliques()
        terms: list[DiagramTerm] = []
        columns: list[SumOfProducts] = []
        for (sites, statistic_index), coefficient in coefficients.items():
            column = {summand: weight for summand, weight in coefficient.items() if weight}
            if any(summand.conditions or summand.plane_index >= 0 for summand in column):
                terms.append(DiagramTerm(sites, statistic_index, column_index=len(columns)))
                columns.append(column)
            elif column:
                terms.append(DiagramTerm(sites, statistic_index, constant=sum(column.values())))
        self.diagram = DecisionDiagram(self.site_count, terms, specification.statistic_count)
        self.observed_statistics = CompiledSums(observed_statistics, select_sum_dtype(observed_statistics))
        dtype = select_sum_dtype(columns)
        encoder = MixedRadixEncoder(columns) if dtype is np.int16 else None
        self.encoder = encoder if encoder is not None and encoder.key_count < 2**62 else None
        self.boundaries = CompiledSums(columns, dtype) if self.encoder is None else self.encoder.compile_key()

    @cached_property
    def free_site_counter(self) -> CompiledSums:
        """The sum that counts the free sites of the block."""
        return CompiledSums([dict.fromkeys(self._list_cell_indicators(SiteFlag.FREE), 1)], np.int32)

    @cached_property
    def missing_site_detector(self) -> CompiledSums:
        """A sum that is positive if a site of the block, or of a clique that it can change, is unobserved.

        A clique whose coefficient is 0 is ignored, so the planes must be passed as absolute values.
        """
        products = self._list_cell_indicators(SiteFlag.MISSING)
        for term, plane_index in self._iterate_terms():
            for clique in self._list_cliques(term) if term.coefficient != 0 else ():
                plane_offset = self._flatten_offset(clique[0]) if plane_index >= 0 else 0
                for inner_cell, outer_cell in product(clique, clique):
                    if self._get_cell_index(inner_cell) >= 0 > self._get_cell_index(outer_cell):
                        conditions = self._build_existence_conditions(clique)
                        conditions.add((self._flatten_offset(outer_cell), SiteFlag.MISSING))
                        if self.is_irregular:
                            conditions.add((self._flatten_offset(inner_cell), SiteFlag.FREE))
                        products.append(Product(frozenset(conditions), plane_index, plane_offset))
        sums: list[SumOfProducts] = [dict.fromkeys(products, 1)]
        return CompiledSums(sums, select_sum_dtype(sums))

    def _expand_cliques(self) -> tuple[dict[tuple[Monomial, int], SumOfProducts], list[SumOfProducts]]:
        """Return the coefficient of each monomial of the block in each statistic, and each statistic."""
        coefficients: dict[tuple[Monomial, int], SumOfProducts] = defaultdict(lambda: defaultdict(float))
        statistics: list[SumOfProducts] = [
            defaultdict(float) for _ in range(self._specification.statistic_count)
        ]
        monomial_count = 0
        for term, plane_index in self._iterate_terms():
            potential = np.frombuffer(term.potential).reshape((2,) * len(term.offsets))
            monomials = list_potential_monomials(potential)
            cliques = self._list_cliques(term)
            monomial_count += len(monomials) * len(cliques)
            if monomial_count > _MAX_MONOMIAL_COUNT:
                raise InfeasibleError(
                    f"a block of {self.site_count} sites intersects more than {_MAX_MONOMIAL_COUNT:,} "
                    "monomials of this model; use a smaller block or smaller cliques"
                )
            for clique, (positions, value) in product(cliques, monomials):
                plane_offset = self._flatten_offset(clique[0]) if plane_index >= 0 else 0
                weight = value if term.coefficient is None else value * term.coefficient
                for free_cells, conditions in self._split_monomial(clique, positions):
                    sites = tuple(sorted(self._get_cell_index(cell) for cell in free_cells))
                    states = {(self._flatten_offset(cell), SiteFlag.STATE_ONE) for cell in free_cells}
                    boundary_product = Product(conditions, plane_index, plane_offset)
                    observed_product = Product(conditions | states, plane_index, plane_offset)
                    coefficients[sites, term.statistic_index][boundary_product] += weight
                    statistics[term.statistic_index][observed_product] += weight
        return coefficients, statistics

    def _iterate_terms(self) -> Iterator[tuple[StencilTerm, int]]:
        """Yield each term with the index of its plane, or with -1 if its coefficient is a scalar."""
        plane_count = 0
        for term in self._specification.terms:
            yield term, plane_count if term.coefficient is None else -1
            plane_count += term.coefficient is None

    def _list_cell_indicators(self, flag: SiteFlag) -> list[Product]:
        """Return, for each cell of the block, the indicator that it has `flag`."""
        return [Product(frozenset({(self._flatten_offset(cell), flag)})) for cell in self._cell_indices]

    def _list_cliques(self, term: StencilTerm) -> list[list[Offset]]:
        """Return the cells of each clique of `term` that intersects the block."""
        anchors = {}
        for (row, column), (row_offset, column_offset) in product(self._cell_indices, term.offsets):
            anchor = (row - row_offset, column - column_offset)
            anchors[self._wrap_cell(anchor)] = anchor
        return [
            [(row + row_offset, column + column_offset) for row_offset, column_offset in term.offsets]
            for row, column in anchors.values()
        ]

    def _split_monomial(
        self, clique: Sequence[Offset], positions: Sequence[int]
    ) -> Iterator[tuple[Sequence[Offset], frozenset[Condition]]]:
        """Yield each possible set of a monomial's free cells in the block, and the conditions on the rest."""
        cells = [clique[position] for position in positions]
        inner_cells = [cell for cell in cells if self._get_cell_index(cell) >= 0]
        unused_cells = [cell for position, cell in enumerate(clique) if position not in positions]
        conditions = self._build_existence_conditions(unused_cells)
        conditions |= {
            (self._flatten_offset(cell), SiteFlag.STATE_ONE) for cell in cells if cell not in inner_cells
        }
        min_free_count = 1 if self._specification.has_fixed_sites else max(1, len(inner_cells))
        for free_count in range(min_free_count, len(inner_cells) + 1):
            for free_cells in combinations(inner_cells, free_count):
                inner_conditions = {
                    (
                        self._flatten_offset(cell),
                        SiteFlag.FREE if cell in free_cells else SiteFlag.FIXED_AT_ONE,
                    )
                    for cell in (inner_cells if self.is_irregular else ())
                }
                yield free_cells, frozenset(conditions | inner_conditions)

    def _build_existence_conditions(self, cells: Sequence[Offset]) -> set[Condition]:
        """Return the conditions that `cells` are sites, except those that are true at every position."""
        if not self._specification.has_region:
            if self._specification.is_torus:
                return set()
            cells = [cell for cell in cells if cell not in self._cell_indices]
        return {(self._flatten_offset(cell), SiteFlag.EXISTS) for cell in cells}

    def _wrap_cell(self, cell: Offset) -> Offset:
        row_count, column_count = self._specification.lattice_shape
        return (cell[0] % row_count, cell[1] % column_count) if self._specification.is_torus else cell

    def _get_cell_index(self, cell: Offset) -> int:
        """Return the index of `cell` within the block, or -1 if it is outside."""
        return self._cell_indices.get(self._wrap_cell(cell), -1)

    def _flatten_offset(self, cell: Offset) -> int:
        """Return the offset of `cell` from the block's position, in the flat padded lattice."""
        return (cell[0] + self.padding[0][0]) * self.padded_width + cell[1] + self.padding[1][0]


#: The memoised constructor. A study or a bootstrap needs the same stencil for every replicate.
get_stencil = lru_cache(maxsize=16)(Stencil)
