"""The kernel of forward_backward.py: it applies a schedule's operations to a table, and reverses them."""

import numpy as np

from mrftext._memory import allocate_aligned_zeros

from libc.math cimport exp, log
from libc.stdint cimport int8_t, uint64_t

from mrftext._numerics cimport draw_uniform, draw_word
from mrftext.recursions.elimination._butterfly cimport (
    LANE_COUNT, SUM_PRODUCT, VECTOR_SLOT_COUNT, Butterfly, compute_conditional_probability,
    compute_odds_index, compute_tile_slot, copy_vectors, count_bits, get_next_subset, load_tile,
    propagate_marginals, store_tile, sum_out_site, sum_out_site_with_moments, swap_slots,
)

cdef enum:
    # The kinds of operation, numbered as in schedule.py.
    ADD_SLOT = 0
    REMOVE_SLOT = 1
    SWAP_SLOTS = 2
    SUM_OUT_SITE = 3
    # The columns of `operations`. The operand is the other slot of a swap, or the step of a sum.
    KIND = 0
    SLOT_COUNT = 1
    SLOT = 2
    OPERAND = 3
    # A tile of 2^12 entries fits in the L1 cache. It always includes the lowest five slots.
    TILE_SLOT_COUNT = 12
    CONTIGUOUS_SLOT_MASK = 31
    MAX_FUSED_OPERATION_COUNT = 32

#: Between two rescalings, the entries of a SUM_PRODUCT table grow by at most exp of this.
MAX_LOG_GROWTH = 250.0
cdef double max_log_growth = MAX_LOG_GROWTH


cdef class EliminationKernel:
    """A schedule, with a weight for each statistic. The first `tracked_statistic_count` get moments."""

    cdef const Py_ssize_t[:, ::1] operations
    cdef const Py_ssize_t[::1] neighbour_starts, neighbour_slots
    cdef const Py_ssize_t[::1] monomial_starts, neighbour_masks, statistic_indices
    cdef const double[::1] coefficients, weights
    cdef double[:, ::1] odds  # a row for log q, and then one for each tracked statistic
    cdef double[:, :, ::1] tile, scratch
    cdef int semiring
    cdef Py_ssize_t tracked_statistic_count

    def __init__(self, schedule, weights, int semiring, Py_ssize_t tracked_statistic_count):
        self.operations, self.neighbour_slots = schedule.operations
        self.neighbour_starts = schedule.neighbour_starts
        self.monomial_starts = schedule.monomial_starts
        self.neighbour_masks = schedule.neighbour_masks
        self.statistic_indices = schedule.statistic_indices
        self.coefficients = schedule.coefficients
        self.weights = weights
        self.semiring = semiring
        self.tracked_statistic_count = tracked_statistic_count
        max_neighbour_count = np.diff(schedule.neighbour_starts).max(initial=0)
        self.odds = np.empty((1 + tracked_statistic_count, 1 << max(12, max_neighbour_count)))
        self.tile = allocate_aligned_zeros((1 << (TILE_SLOT_COUNT - VECTOR_SLOT_COUNT), 1, LANE_COUNT))
        self.scratch = allocate_aligned_zeros((2, 2 * tracked_statistic_count + 1, LANE_COUNT))

    def run_forward_pass(self, double[:, :, ::1] table, Py_ssize_t start, Py_ssize_t stop):
        """Apply operations `start` to `stop` in place, and return the log of the factor divided out."""
        cdef double log_scale
        with nogil:
            log_scale = self.apply_operations(table, start, stop)
        return log_scale

    def run_backward_pass(
        self, double[:, :, :, ::1] tables, Py_ssize_t start, Py_ssize_t stop,
        double[:, :, ::1] entry_probabilities, double[::1] marginals,
        Py_ssize_t[::1] entry_indices, int8_t[:, ::1] states, uint64_t key,
    ):
        """Reverse operations `start` to `stop`, given the table before them in ``tables[0]``.

        Either propagate `entry_probabilities` and write each step's entry of `marginals`, or trace back
        `entry_indices`, one index into the table for each draw, and write each step's row of `states`.
        """
        cdef Py_ssize_t index, step
        cdef Butterfly butterfly
        with nogil:
            for index in range(start, stop - 1):
                copy_vectors(
                    tables[index - start], 0, tables[index + 1 - start], 0,
                    count_vectors(self.operations, index),
                )
                self.apply_operations(tables[index + 1 - start], index, index + 1)
            for index in range(stop - 1, start - 1, -1):
                step = self.operations[index, OPERAND]
                if self.operations[index, KIND] == SUM_OUT_SITE:
                    self.tabulate_odds(step, 0)
                    self.build_butterfly(
                        index, (1 << self.operations[index, SLOT_COUNT]) - 1, 0, 0, &butterfly
                    )
                if entry_probabilities is None:
                    self.backtrack_draws(index, &butterfly, tables[index - start], entry_indices, states, key)
                elif self.operations[index, KIND] == SUM_OUT_SITE:
                    propagate_marginals(
                        &butterfly, self.semiring, self.odds, tables[index - start], entry_probabilities,
                        &marginals[step],
                    )
                else:
                    self.reverse_slot_operation(index, entry_probabilities)

    cdef double apply_operations(
        self, double[:, :, ::1] table, Py_ssize_t start, Py_ssize_t stop,
    ) noexcept nogil:
        cdef Py_ssize_t odds_starts[MAX_FUSED_OPERATION_COUNT + 1]
        cdef Py_ssize_t index, slot_mask, candidate_slot_mask, vector_count
        cdef double log_scale = 0, log_growth
        while start < stop:
            vector_count = count_vectors(self.operations, start)
            if self.operations[start, KIND] == ADD_SLOT:
                copy_vectors(table, 0, table, vector_count, vector_count)
            if self.operations[start, KIND] <= REMOVE_SLOT:
                start += 1
                continue
            # Fuse as many operations as fit in one tile, so that memory is read once for all of them.
            index = start
            slot_mask = CONTIGUOUS_SLOT_MASK
            log_growth = 0
            odds_starts[0] = 0
            while (
                index < min(stop, start + MAX_FUSED_OPERATION_COUNT)
                and self.operations[index, KIND] > REMOVE_SLOT
            ):
                candidate_slot_mask = slot_mask | 1 << self.operations[index, SLOT]
                odds_starts[index + 1 - start] = odds_starts[index - start]
                if self.operations[index, KIND] == SWAP_SLOTS:
                    candidate_slot_mask |= 1 << self.operations[index, OPERAND]
                else:
                    odds_starts[index + 1 - start] += self.count_odds_entries(self.operations[index, OPERAND])
                if (
                    count_bits(candidate_slot_mask) > TILE_SLOT_COUNT
                    or odds_starts[index + 1 - start] > self.odds.shape[1]
                ):
                    break
                if self.operations[index, KIND] == SUM_OUT_SITE:
                    log_growth += self.tabulate_odds(
                        self.operations[index, OPERAND], odds_starts[index - start]
                    )
                    if log_growth > max_log_growth and index > start:
                        break
                index += 1
                slot_mask = candidate_slot_mask
            log_scale += log(table[0, 0, 0]) if self.semiring == SUM_PRODUCT else table[0, 0, 0]
            self.apply_fused_operations(table, start, index, slot_mask, odds_starts)
            start = index
        return log_scale

    cdef void apply_fused_operations(
        self, double[:, :, ::1] table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t tile_mask,
        Py_ssize_t* odds_starts,
    ) noexcept nogil:
        """Rescale so that entry 0 is 1, and apply the operations, which use only the slots in `tile_mask`."""
        cdef Py_ssize_t table_mask = (1 << self.operations[start, SLOT_COUNT]) - 1
        cdef Py_ssize_t tile_offset = 0, index
        cdef bint is_untiled = self.tracked_statistic_count or table_mask < 1 << TILE_SLOT_COUNT
        cdef double[:, :, ::1] tile = table if is_untiled else self.tile
        cdef double factor = 1 / table[0, 0, 0] if self.semiring == SUM_PRODUCT else 1
        cdef double shift = 0 if self.semiring == SUM_PRODUCT else -table[0, 0, 0]
        cdef Butterfly butterfly
        while not is_untiled and count_bits(tile_mask) < TILE_SLOT_COUNT:
            tile_mask |= tile_mask + 1
        tile_mask = table_mask if is_untiled else tile_mask
        cdef Py_ssize_t vector_mask = tile_mask >> VECTOR_SLOT_COUNT
        while True:
            load_tile(table, tile_offset >> VECTOR_SLOT_COUNT, vector_mask, factor, shift, tile)
            for index in range(start, stop):
                if self.operations[index, KIND] == SWAP_SLOTS:
                    swap_slots(
                        tile, 1 << count_bits(vector_mask),
                        compute_tile_slot(tile_mask, self.operations[index, SLOT]),
                        compute_tile_slot(tile_mask, self.operations[index, OPERAND]),
                    )
                    continue
                self.build_butterfly(index, tile_mask, tile_offset, odds_starts[index - start], &butterfly)
                if self.tracked_statistic_count:
                    sum_out_site_with_moments(&butterfly, self.odds, tile, self.scratch)
                else:
                    sum_out_site(&butterfly, self.semiring, self.odds, tile)
            if not is_untiled:
                store_tile(tile, tile_offset >> VECTOR_SLOT_COUNT, vector_mask, table)
            tile_offset = get_next_subset(tile_offset, table_mask & ~tile_mask)
            if not tile_offset:
                return

    cdef inline Py_ssize_t count_odds_entries(self, Py_ssize_t step) noexcept nogil:
        return 1 << (self.neighbour_starts[step + 1] - self.neighbour_starts[step])

    cdef double tabulate_odds(self, Py_ssize_t step, Py_ssize_t start) noexcept nogil:
        """Tabulate a site's log-odds for each configuration of its later neighbours, from column `start`.

        For SUM_PRODUCT, store the odds, and return a bound on the log of the growth of the table's entries.
        """
        cdef Py_ssize_t entry_count = self.count_odds_entries(step), statistic, column, row, k, bit, i
        cdef double max_log_odds = 0
        self.odds[:, start:start + entry_count] = 0
        for k in range(self.monomial_starts[step], self.monomial_starts[step + 1]):
            statistic = self.statistic_indices[k]
            column = start + self.neighbour_masks[k]
            self.odds[0, column] += self.weights[statistic] * self.coefficients[k]
            if statistic < self.tracked_statistic_count:
                self.odds[1 + statistic, column] += self.coefficients[k]
        # The zeta transform adds each monomial to every configuration in which it is 1.
        for row in range(1 + self.tracked_statistic_count):
            for bit in range(count_bits(entry_count - 1)):
                for k in range(entry_count >> (bit + 1)):
                    for i in range(start + (k << (bit + 1)), start + (k << (bit + 1)) + (1 << bit)):
                        self.odds[row, i + (1 << bit)] += self.odds[row, i]
        if self.semiring == SUM_PRODUCT:
            for i in range(start, start + entry_count):
                max_log_odds = max(max_log_odds, self.odds[0, i])
                self.odds[0, i] = exp(self.odds[0, i])
        return max_log_odds + 1

    cdef void build_butterfly(
        self, Py_ssize_t index, Py_ssize_t tile_mask, Py_ssize_t tile_offset, Py_ssize_t odds_start,
        Butterfly* butterfly,
    ) noexcept nogil:
        """Classify a site's later neighbours by the index that stores their state: lane, vector or tile."""
        cdef Py_ssize_t step = self.operations[index, OPERAND]
        cdef Py_ssize_t site_slot = self.operations[index, SLOT]
        cdef Py_ssize_t k, slot, stride, bit, i
        butterfly.site_stride = 1 << (compute_tile_slot(tile_mask, site_slot) - VECTOR_SLOT_COUNT)
        butterfly.odds_start = odds_start
        butterfly.incoming_stride = 0
        butterfly.neighbour_mask = 0
        butterfly.neighbour_count = 0
        for i in range(LANE_COUNT):
            butterfly.lane_offsets[i] = 0
        for k in range(self.neighbour_starts[step], self.neighbour_starts[step + 1]):
            slot = self.neighbour_slots[k]
            stride = 1 << (k - self.neighbour_starts[step])
            if slot == site_slot:
                butterfly.incoming_stride = stride
            elif slot < VECTOR_SLOT_COUNT:
                for i in range(LANE_COUNT):
                    butterfly.lane_offsets[i] += stride * (i >> slot & 1)
            elif tile_mask >> slot & 1:
                bit = compute_tile_slot(tile_mask, slot) - VECTOR_SLOT_COUNT
                butterfly.neighbour_bits[butterfly.neighbour_count] = bit
                butterfly.neighbour_strides[butterfly.neighbour_count] = stride
                butterfly.neighbour_mask |= 1 << bit
                butterfly.neighbour_count += 1
            else:
                butterfly.odds_start += stride * (tile_offset >> slot & 1)
        cdef Py_ssize_t vector_count = 1 << count_bits(tile_mask >> VECTOR_SLOT_COUNT)
        butterfly.other_mask = (vector_count - 1) & ~butterfly.neighbour_mask & ~butterfly.site_stride

    cdef void reverse_slot_operation(
        self, Py_ssize_t index, double[:, :, ::1] entry_probabilities,
    ) noexcept nogil:
        """Propagate `entry_probabilities` back through an operation that adds, removes or swaps slots."""
        cdef Py_ssize_t vector_count = count_vectors(self.operations, index), j, i
        if self.operations[index, KIND] == SWAP_SLOTS:
            swap_slots(
                entry_probabilities, vector_count, self.operations[index, SLOT],
                self.operations[index, OPERAND],
            )
        elif self.operations[index, KIND] == REMOVE_SLOT:
            entry_probabilities[vector_count // 2:vector_count] = 0
        else:
            for j in range(vector_count):
                for i in range(LANE_COUNT):
                    entry_probabilities[j, 0, i] += entry_probabilities[vector_count + j, 0, i]

    cdef void backtrack_draws(
        self, Py_ssize_t index, const Butterfly* butterfly, double[:, :, ::1] table,
        Py_ssize_t[::1] entry_indices, int8_t[:, ::1] states, uint64_t key,
    ) noexcept nogil:
        """Map `entry_indices` back through one operation. For a sum, draw the eliminated site's state."""
        cdef Py_ssize_t kind = self.operations[index, KIND]
        cdef Py_ssize_t slot = self.operations[index, SLOT]
        cdef Py_ssize_t operand = self.operations[index, OPERAND]
        cdef Py_ssize_t draw, entry, column, j, i
        cdef double weight
        cdef int8_t state
        key = draw_word(key, index)
        for draw in range(entry_indices.shape[0]):
            entry = entry_indices[draw]
            if kind == ADD_SLOT:
                entry_indices[draw] = entry & ~(1 << self.operations[index, SLOT_COUNT])
            elif kind == SWAP_SLOTS:
                entry_indices[draw] = (
                    entry ^ ((entry >> slot ^ entry >> operand) & 1) * (1 << slot | 1 << operand)
                )
            elif kind == SUM_OUT_SITE:
                j = entry >> VECTOR_SLOT_COUNT & ~butterfly.site_stride
                i = entry & (LANE_COUNT - 1)
                column = compute_odds_index(butterfly, j) + butterfly.lane_offsets[i]
                weight = self.odds[0, column + butterfly.incoming_stride * (entry >> slot & 1)]
                state = draw_uniform(key, draw) < compute_conditional_probability(
                    self.semiring, table[j, 0, i], table[j | butterfly.site_stride, 0, i], weight
                )
                states[operand, draw] = state
                entry_indices[draw] = entry & ~(1 << slot) | <Py_ssize_t> state << slot


cdef inline Py_ssize_t count_vectors(const Py_ssize_t[:, ::1] operations, Py_ssize_t index) noexcept nogil:
    """Return the length of the table's first axis before operation `index`."""
    return 1 << (operations[index, SLOT_COUNT] - VECTOR_SLOT_COUNT)
