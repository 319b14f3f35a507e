"""The loops of multispin_gibbs.py. States are indexed ``[unit, chain, row, column]``."""

import numpy as np

from mrftext._memory import allocate_aligned_zeros

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from mrftext._numerics cimport draw_word, vectorised

cdef enum:
    MARGIN = 8
    DIGIT_COUNT = 16
    CHUNK_COLUMN_COUNT = 64


def run_sweeps(
    uint64_t[:, :, :, ::1] states, const uint64_t[::1] keys, int64_t start_time, int64_t stop_time,
    Py_ssize_t column_count, bint is_torus, bint is_horizontal_repulsive, bint is_vertical_repulsive,
    const Py_ssize_t[:, ::1] levels, const uint64_t[:, :, ::1] thresholds, const Py_ssize_t[::1] row_classes,
    const int32_t[::1] colours, const Py_ssize_t[::1] colour_starts,
):
    """Advance `states` from `start_time` to `stop_time`."""
    # A row of Bernoulli bits for each level, then three candidate rows for each chain, and one row of new states.
    cdef uint64_t[:, ::1] bits = allocate_aligned_zeros((thresholds.shape[1] + 7, colours.shape[0]), np.uint64)
    cdef int64_t time
    cdef Py_ssize_t unit, row
    with nogil:
        for unit in range(states.shape[0]):
            for time in range(start_time, stop_time):
                for row in range(row_classes.shape[0]):
                    generate_bernoulli_bits(
                        draw_word(draw_word(keys[unit], time), row), thresholds, row_classes[row], bits,
                    )
                    update_row(
                        states, unit, row, column_count, is_torus, is_horizontal_repulsive, is_vertical_repulsive,
                        levels, bits, colours, colour_starts,
                    )


cdef vectorised generate_bernoulli_bits(
    uint64_t key, const uint64_t[:, :, ::1] thresholds, Py_ssize_t row_class, uint64_t[:, ::1] bits,
) noexcept nogil:
    """Set each bit of ``bits[level, column]`` if its own uniform variable is below the threshold of `level`.

    Random word d holds binary digit d of 64 uniform variables. All levels share them, and they do not depend on
    the state: coupling from the past requires both.
    """
    cdef uint64_t digits[DIGIT_COUNT][CHUNK_COLUMN_COUNT]
    cdef uint64_t tie_masks[CHUNK_COLUMN_COUNT]
    cdef uint64_t digit, below_mask, tie_mask, has_tie
    cdef Py_ssize_t chunk, start, column_count, level, d, i
    for chunk in range((bits.shape[1] + CHUNK_COLUMN_COUNT - 1) // CHUNK_COLUMN_COUNT):
        start = chunk * CHUNK_COLUMN_COUNT
        column_count = min(<Py_ssize_t> CHUNK_COLUMN_COUNT, bits.shape[1] - start)
        for d in range(DIGIT_COUNT):
            for i in range(column_count):
                digits[d][i] = draw_word(key, start * DIGIT_COUNT + d * CHUNK_COLUMN_COUNT + i)
        for level in range(thresholds.shape[1]):
            has_tie = 0
            for i in range(column_count):
                below_mask = 0
                tie_mask = ~<uint64_t> 0
                for d in range(DIGIT_COUNT):
                    digit = <int64_t> (thresholds[row_class, level, start + i] << d) >> 63  # all ones, or all zeros
                    below_mask |= tie_mask & digit & ~digits[d][i]
                    tie_mask &= ~(digit ^ digits[d][i])
                bits[level, start + i] = below_mask
                tie_masks[i] = tie_mask
                has_tie |= tie_mask
            for i in range(column_count if has_tie else 0):
                if tie_masks[i]:
                    bits[level, start + i] |= break_ties(
                        key, start + i, tie_masks[i], thresholds[row_class, level, start + i],
                    )


cdef inline uint64_t break_ties(uint64_t key, Py_ssize_t column, uint64_t tie_mask, uint64_t threshold) noexcept nogil:
    """Compare the remaining digits, for the one bit in 65,536 whose first 16 digits equal those of `threshold`."""
    cdef uint64_t below_mask = 0
    cdef uint64_t remaining_digits
    cdef int bit = 0
    while tie_mask:
        if tie_mask & 1:
            # The last digit is 0, so that a threshold of all ones has probability 1.
            remaining_digits = draw_word(key, -1 - (64 * column + bit)) << (DIGIT_COUNT + 1)
            below_mask |= <uint64_t> (remaining_digits < threshold << DIGIT_COUNT) << bit
        tie_mask >>= 1
        bit += 1
    return below_mask


cdef vectorised update_row(
    uint64_t[:, :, :, ::1] states, Py_ssize_t unit, Py_ssize_t row, Py_ssize_t column_count, bint is_torus,
    bint is_horizontal_repulsive, bint is_vertical_repulsive, const Py_ssize_t[:, ::1] levels, uint64_t[:, ::1] bits,
    const int32_t[::1] colours, const Py_ssize_t[::1] colour_starts,
) noexcept nogil:
    """Set each bit of `row` to the Bernoulli bit of its level.

    Across a negative coupling, each bounding chain reads the neighbours' states from the other chain.
    """
    cdef Py_ssize_t chain_count = states.shape[1]
    cdef Py_ssize_t zero_row = states.shape[2] - 1
    cdef Py_ssize_t output_index = bits.shape[0] - 1
    cdef Py_ssize_t above = row - 1 if row > 0 else zero_row - 1 if is_torus else zero_row
    cdef Py_ssize_t below = 0 if is_torus and row + 1 == zero_row else row + 1
    cdef Py_ssize_t padded_width = colours.shape[0]
    cdef Py_ssize_t chain, source_chain, candidate, level_0, level_1, level_2, horizontal_count, j
    cdef uint64_t old_states, left, right, colour_mask
    cdef int32_t colour
    # The rows above and below do not change, which reduces nine levels to three candidates.
    for chain in range(chain_count):
        source_chain = chain_count - 1 - chain if is_vertical_repulsive else chain
        for horizontal_count in range(3):
            candidate = output_index - 3 - 3 * chain + horizontal_count
            level_0 = levels[horizontal_count, 0]
            level_1 = levels[horizontal_count, 1]
            level_2 = levels[horizontal_count, 2]
            for j in range(padded_width):
                bits[candidate, j] = select_bits_by_count(
                    states[unit, source_chain, above, MARGIN + j], states[unit, source_chain, below, MARGIN + j],
                    bits[level_0, j], bits[level_1, j], bits[level_2, j],
                )
    for colour in range(colour_starts.shape[0]):
        for chain in range(chain_count):
            if is_torus:
                states[unit, chain, row, MARGIN - 1] = states[unit, chain, row, MARGIN + column_count - 1]
                states[unit, chain, row, MARGIN + column_count] = states[unit, chain, row, MARGIN]
        for chain in range(chain_count):
            source_chain = chain_count - 1 - chain if is_horizontal_repulsive else chain
            candidate = output_index - 3 - 3 * chain
            for j in range(colour_starts[colour], padded_width):
                left = states[unit, source_chain, row, MARGIN + j - 1]
                right = states[unit, source_chain, row, MARGIN + j + 1]
                bits[output_index, j] = select_bits_by_count(
                    left, right, bits[candidate, j], bits[candidate + 1, j], bits[candidate + 2, j],
                )
            for j in range(colour_starts[colour], padded_width):
                old_states = states[unit, chain, row, MARGIN + j]
                colour_mask = -<uint64_t> (colours[j] == colour)
                states[unit, chain, row, MARGIN + j] = select_bits(colour_mask, bits[output_index, j], old_states)
    for chain in range(chain_count):
        states[unit, chain, row, MARGIN - 1] = 0
        states[unit, chain, row, MARGIN + column_count] = 0


cdef inline uint64_t select_bits_by_count(
    uint64_t a, uint64_t b, uint64_t if_zero, uint64_t if_one, uint64_t if_two,
) noexcept nogil:
    """Select each bit according to how many of `a` and `b` have it set."""
    return select_bits(a ^ b, if_one, select_bits(a, if_two, if_zero))


cdef inline uint64_t select_bits(uint64_t mask, uint64_t if_set, uint64_t if_clear) noexcept nogil:
    return if_clear ^ (mask & (if_set ^ if_clear))


def pack_fields(const int8_t[:, :, ::1] fields, uint64_t[:, :, :, ::1] states):
    """Copy `fields` into the bits of `states`, which must be zero."""
    with nogil:
        pack_rows(fields, states)


def unpack_fields(const uint64_t[:, :, :, ::1] states, int8_t[:, :, ::1] fields):
    """Copy the bits of the first chain into `fields`."""
    with nogil:
        unpack_rows(states, fields)


cdef vectorised pack_rows(const int8_t[:, :, ::1] fields, uint64_t[:, :, :, ::1] states) noexcept nogil:
    cdef Py_ssize_t k, row, j
    for k in range(fields.shape[0]):
        for row in range(fields.shape[1]):
            for j in range(fields.shape[2]):
                states[k >> 6, 0, row, MARGIN + j] |= <uint64_t> fields[k, row, j] << (k & 63)


cdef vectorised unpack_rows(const uint64_t[:, :, :, ::1] states, int8_t[:, :, ::1] fields) noexcept nogil:
    cdef Py_ssize_t k, row, j
    for k in range(fields.shape[0]):
        for row in range(fields.shape[1]):
            for j in range(fields.shape[2]):
                fields[k, row, j] = states[k >> 6, 0, row, MARGIN + j] >> (k & 63) & 1
