"""Slide a rectangular block over the fields of a lattice (book: *Block pseudo-likelihood*)."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import csr_array

from mrftext._arguments import Array
from mrftext._parallel import iterate_chunks
from mrftext.recursions.blocks.batch import BlockBatch
from mrftext.recursions.blocks.stencil import StencilSpecification, StencilTerm, get_stencil
from mrftext.recursions.blocks.sum_of_products import LANE_COUNT, SiteFlag
from mrftext.theory.fields import Fields
from mrftext.theory.lattice import Lattice
from mrftext.theory.polynomial import Polynomial

_CHUNK_SUM_COUNT = 600_000


class SlidingWindowBlocks:
    """Every block of one shape: one for each site of a torus, and all that fit on a free lattice."""

    def __init__(self, lattice: Lattice, statistics: Sequence[Polynomial], shape: tuple[int, int]) -> None:
        self._lattice = lattice
        self._template = statistics[0]  # all the statistics have the same fixed sites
        self._planes = []
        terms = []
        for statistic_index, statistic in enumerate(statistics):
            for term in statistic.terms:
                coefficient = None if term.coefficient.ndim else float(term.coefficient)
                terms.append(
                    StencilTerm(statistic_index, term.cliques, term.potential.tobytes(), coefficient)
                )
                if coefficient is None:
                    self._planes.append(np.broadcast_to(term.coefficient, lattice.shape))
        specification = StencilSpecification(
            lattice_shape=lattice.shape,
            is_torus=lattice.is_torus,
            has_region=lattice.region is not None,
            has_fixed_sites=self._template.fixed is not None,
            block_shape=shape,
            statistic_count=len(statistics),
            terms=tuple(terms),
        )
        self._stencil = get_stencil(specification)
        self.statistic_count = len(statistics)
        self.max_block_size = self._stencil.site_count
        # A tile's side is at least the extent of a block's cliques, so only adjacent tiles are linked.
        self._tile_counts = [
            max(1, position_count // max(1, extent, min(16, position_count // 8)))
            for position_count, (_, extent) in zip(self._stencil.position_counts, self._stencil.padding)
        ]

    def iterate_batches(self, fields: Fields, needs_tiles: bool = False) -> Iterator[BlockBatch]:
        """Yield the blocks of several small fields at a time, or of one strip of rows of a large field."""
        row_count, column_count = self._stencil.position_counts
        width = self._stencil.padded_width
        chunk_position_count = _CHUNK_SUM_COUNT / (self.statistic_count + 1)
        chunk_row_count = max(chunk_position_count / width, sum(self._stencil.padding[0]))
        has_missing = fields.missing is not None
        for top, bottom in iterate_chunks(0, row_count, chunk_row_count):
            strip_size = (bottom - top) * width
            position_count = math.ceil(strip_size / LANE_COUNT) * LANE_COUNT
            strips = [self._extract_strip(plane[None], top, bottom) for plane in self._planes]
            planes = np.concatenate(strips) if strips else np.empty((0, 1))
            tile_indices = self._compute_tile_indices(top, position_count) if needs_tiles else None
            for start, stop in iterate_chunks(0, len(fields), chunk_position_count / position_count):
                states = fields.values[start:stop].view(np.uint8)
                flags = self._extract_strip(states, top, bottom, self._static_flags)
                if fields.missing is not None:
                    is_missing = self._extract_strip(fields.missing[start:stop], top, bottom)
                    flags |= is_missing * np.uint8(SiteFlag.MISSING)
                is_valid = np.zeros((stop - start, position_count), np.uint8)
                is_valid[:, :strip_size].reshape(stop - start, -1, width)[..., :column_count] = 1
                yield self._build_batch(
                    flags, planes, is_valid, has_missing, range(start, stop), tile_indices
                )

    def build_tile_adjacency(self) -> csr_array:
        """Link each tile to itself and the eight around it."""
        bands: list[Any] = []
        for count in self._tile_counts:
            diagonals = {-1, 0, 1, 1 - count, count - 1} if self._lattice.is_torus else {-1, 0, 1}
            offsets = [offset for offset in diagonals if abs(offset) < count]
            bands.append(sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(count, count)))
        return sparse.csr_array(sparse.kron(bands[0], bands[1]))

    def _build_batch(
        self,
        flags: Array,
        planes: Array,
        is_valid: Array,
        has_missing: bool,
        field_indices: range,
        tile_indices: Array | None,
    ) -> BlockBatch:
        """Clear `is_valid` for the blocks that are not terms of the objective, and evaluate the stencil."""
        stencil = self._stencil
        dropped_count = 0
        padding_count = 0
        if has_missing:
            missing_sums = stencil.missing_site_detector(flags, np.abs(planes), is_valid)
            is_dropped = missing_sums.reshape(is_valid.shape) != 0
            dropped_count = int(np.count_nonzero(is_dropped))
            is_valid &= ~is_dropped
        if stencil.is_irregular:
            free_site_counts = stencil.free_site_counter(flags, planes, is_valid).reshape(is_valid.shape)
            is_valid &= free_site_counts > 0
            padding_count = stencil.site_count * int(np.count_nonzero(is_valid)) - int(free_site_counts.sum())
        return BlockBatch(
            diagram=stencil.diagram,
            encoder=stencil.encoder,
            boundaries=stencil.boundaries(flags, planes, is_valid),
            observed_statistics=stencil.observed_statistics(flags, planes, is_valid),
            is_valid=is_valid.ravel(),
            field_indices=field_indices,
            tile_indices=tile_indices,
            dropped_count=dropped_count,
            padding_count=padding_count,
        )

    @cached_property
    def _static_flags(self) -> Array:
        """The flags that are the same in every field."""
        flags: Array = np.array(SiteFlag.EXISTS, np.uint8)
        if self._stencil.is_irregular:
            flags = flags * (True if self._lattice.region is None else self._lattice.region)
            flags = flags | self._template.free * np.uint8(SiteFlag.FREE)
            flags |= self._template.background.view(np.uint8) * np.uint8(SiteFlag.FIXED_AT_ONE)
        return flags

    def _extract_strip(self, stack: Array, top: int, bottom: int, addend: Array | None = None) -> Array:
        """Return ``stack + addend`` around the blocks whose corners are in rows `top` to `bottom`, flattened.

        Entries beyond a free boundary are 0. The end is padded, so that the kernel can read all its lanes.
        """
        row_count, column_count = self._lattice.shape
        (top_padding, bottom_padding), (left_padding, _) = self._stencil.padding
        height = bottom - top + top_padding + bottom_padding
        width = self._stencil.padded_width
        strip = np.zeros((len(stack), height + 2 + LANE_COUNT // width, width), stack.dtype)
        column_overlaps = list(self._iterate_overlaps(-left_padding, width, column_count))
        for target_rows, source_rows in self._iterate_overlaps(top - top_padding, height, row_count):
            source = stack[:, source_rows]
            if addend is not None:
                source = source + (addend[source_rows] if addend.ndim else addend)
            for target_columns, source_columns in column_overlaps:
                strip[:, target_rows, target_columns] = source[..., source_columns]
        return strip.reshape(len(stack), -1)

    def _iterate_overlaps(self, start: int, length: int, axis_length: int) -> Iterator[tuple[slice, slice]]:
        """Yield the intersection of an interval with a lattice axis, or with each period of a torus's axis.

        Each is a slice of the interval, which has `length` entries from `start`, and a slice of the axis.
        """
        stop = start + length
        first_origin = start // axis_length * axis_length
        for origin in range(first_origin, stop, axis_length) if self._lattice.is_torus else [0]:
            lower = max(start, origin)
            upper = min(stop, origin + axis_length)
            yield slice(lower - start, upper - start), slice(lower - origin, upper - origin)

    def _compute_tile_indices(self, top: int, position_count: int) -> Array:
        """Return the tile of each position of the strip that starts at row `top`."""
        width = self._stencil.padded_width
        rows, columns = np.divmod(np.arange(position_count) + top * width, width)
        tile_rows = rows * self._tile_counts[0] // self._stencil.position_counts[0]
        tile_columns = columns * self._tile_counts[1] // self._stencil.position_counts[1]
        return tile_rows * self._tile_counts[1] + tile_columns
