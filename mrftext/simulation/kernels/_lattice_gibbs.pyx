"""The loops of lattice_gibbs.py. States are indexed ``[unit, chain, row, column]``.

The rows within `row_radius` of the current row are kept in a ring buffer. Each has a margin on both sides, which
is zero on a free lattice and copies the opposite edge on a torus. So no loop has a boundary case.
"""

from mrftext._memory import allocate_aligned_zeros

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from mrftext._numerics cimport compute_log_ratio, draw_uniform, draw_word, vectorised

cdef enum:
    MARGIN = 16
    # Each chain's log-odds minus the random threshold: from the other rows only, and including the current row.
    OTHER_ROWS = 0
    ALL_ROWS = 1


def run_sweeps(
    int8_t[:, :, :, ::1] states, const uint64_t[::1] keys, int64_t start_time, int64_t stop_time, bint is_torus,
    Py_ssize_t row_radius, Py_ssize_t column_radius, const Py_ssize_t[:, ::1] offsets, const double[::1] couplings,
    const double[:, ::1] bias, const Py_ssize_t[::1] row_classes, const int32_t[::1] colours,
    const Py_ssize_t[::1] colour_starts,
):
    """Advance `states` from `start_time` to `stop_time`. `offsets` is sorted, so the horizontal ones come first."""
    cdef Py_ssize_t wrap_width = column_radius if is_torus else 0
    cdef Py_ssize_t horizontal_count = 0
    while horizontal_count < offsets.shape[0] and offsets[horizontal_count, 0] == 0:
        horizontal_count += 1
    cdef Py_ssize_t chain_count = states.shape[1]
    cdef Py_ssize_t ring_length = 1 << (2 * int(row_radius)).bit_length()
    cdef Py_ssize_t ring_width = (colours.shape[0] + MARGIN - 1) // MARGIN * MARGIN + 2 * MARGIN
    cdef float[:, :, ::1] ring = allocate_aligned_zeros((chain_count, ring_length, ring_width), "f")
    cdef double[:, :, ::1] log_odds = allocate_aligned_zeros((chain_count, 2, colours.shape[0]))
    cdef Py_ssize_t unit
    cdef int64_t time
    with nogil:
        for unit in range(states.shape[0]):
            for time in range(start_time, stop_time):
                run_sweep(
                    states, unit, draw_word(keys[unit], time), is_torus, row_radius, wrap_width, horizontal_count,
                    offsets, couplings, bias, row_classes, colours, colour_starts, ring, log_odds,
                )


cdef vectorised run_sweep(
    int8_t[:, :, :, ::1] states, Py_ssize_t unit, uint64_t key, bint is_torus,
    Py_ssize_t row_radius, Py_ssize_t wrap_width, Py_ssize_t horizontal_count,
    const Py_ssize_t[:, ::1] offsets, const double[::1] couplings, const double[:, ::1] bias,
    const Py_ssize_t[::1] row_classes, const int32_t[::1] colours, const Py_ssize_t[::1] colour_starts,
    float[:, :, ::1] ring, double[:, :, ::1] log_odds,
) noexcept nogil:
    cdef Py_ssize_t chain_count = states.shape[1]
    cdef Py_ssize_t column_count = states.shape[3]
    cdef Py_ssize_t padded_width = colours.shape[0]
    cdef Py_ssize_t total_index = ALL_ROWS if horizontal_count else OTHER_ROWS
    cdef Py_ssize_t row, row_class, ring_index, chain, j
    cdef int32_t colour
    cdef float old_state, new_state
    for row in range(-row_radius, row_radius):
        load_row(states, unit, row, is_torus, wrap_width, ring)

    for row in range(states.shape[2]):
        load_row(states, unit, row + row_radius, is_torus, wrap_width, ring)
        row_class = row_classes[row]
        ring_index = get_ring_index(ring, row)
        # A site takes state 1 if its log-odds exceed log(u / (1 - u)). Two short loops are faster than one long one.
        for j in range(padded_width):
            log_odds[0, ALL_ROWS, j] = draw_uniform(key, row * padded_width + j)
        for j in range(padded_width):
            log_odds[0, OTHER_ROWS, j] = (
                bias[row_class, j] - compute_log_ratio(log_odds[0, ALL_ROWS, j], 1 - log_odds[0, ALL_ROWS, j])
            )
        if chain_count == 2:
            for j in range(padded_width):
                log_odds[1, OTHER_ROWS, j] = log_odds[0, OTHER_ROWS, j]
        for chain in range(chain_count):
            add_pairs(log_odds, ring, chain, OTHER_ROWS, row, 0, offsets, couplings, horizontal_count, offsets.shape[0])

        for colour in range(colour_starts.shape[0]):
            for chain in range(chain_count):
                add_pairs(
                    log_odds, ring, chain, ALL_ROWS, row, colour_starts[colour],
                    offsets, couplings, 0, horizontal_count,
                )
                for j in range(colour_starts[colour], padded_width):
                    old_state = ring[chain, ring_index, MARGIN + j]
                    new_state = 1 if log_odds[chain, total_index, j] > 0 else 0
                    ring[chain, ring_index, MARGIN + j] = new_state if colours[j] == colour else old_state
                wrap_columns(ring, chain, ring_index, column_count, wrap_width)

        for chain in range(chain_count):
            for j in range(column_count):
                states[unit, chain, row, j] = <int8_t> <int> ring[chain, ring_index, MARGIN + j]


cdef inline void add_pairs(
    double[:, :, ::1] log_odds, float[:, :, ::1] ring, Py_ssize_t chain, Py_ssize_t target, Py_ssize_t row,
    Py_ssize_t start_column, const Py_ssize_t[:, ::1] offsets, const double[::1] couplings,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Write to `target` the `OTHER_ROWS` log-odds plus the terms of the neighbours at ± ``offsets[start:stop]``.

    Each pass adds two offsets, `a` and `b`. Across a negative coupling the highest log-odds come from the lowest
    states, so each bounding chain reads the neighbours' states from the other chain.
    """
    cdef Py_ssize_t source = OTHER_ROWS
    cdef Py_ssize_t other_chain = ring.shape[0] - 1 - chain
    cdef Py_ssize_t a = start
    cdef Py_ssize_t b, j, chain_a, above_a, below_a, right_a, chain_b, above_b, below_b, right_b
    cdef double coupling_a, coupling_b
    cdef float sum_a, sum_b
    while a < stop:
        b = min(a + 1, stop - 1)
        coupling_a = couplings[a]
        coupling_b = couplings[b]
        right_a = offsets[a, 1]
        right_b = offsets[b, 1]
        chain_a = chain if coupling_a > 0 else other_chain
        chain_b = chain if coupling_b > 0 else other_chain
        above_a = get_ring_index(ring, row - offsets[a, 0])
        below_a = get_ring_index(ring, row + offsets[a, 0])
        above_b = get_ring_index(ring, row - offsets[b, 0])
        below_b = get_ring_index(ring, row + offsets[b, 0])
        if b == a:
            for j in range(start_column, log_odds.shape[2]):
                sum_a = ring[chain_a, above_a, MARGIN + j - right_a] + ring[chain_a, below_a, MARGIN + j + right_a]
                log_odds[chain, target, j] = log_odds[chain, source, j] + coupling_a * sum_a
        else:
            for j in range(start_column, log_odds.shape[2]):
                sum_a = ring[chain_a, above_a, MARGIN + j - right_a] + ring[chain_a, below_a, MARGIN + j + right_a]
                sum_b = ring[chain_b, above_b, MARGIN + j - right_b] + ring[chain_b, below_b, MARGIN + j + right_b]
                log_odds[chain, target, j] = log_odds[chain, source, j] + coupling_a * sum_a + coupling_b * sum_b
        a += 2
        source = target


cdef inline void load_row(
    int8_t[:, :, :, ::1] states, Py_ssize_t unit, Py_ssize_t row, bint is_torus, Py_ssize_t wrap_width,
    float[:, :, ::1] ring,
) noexcept nogil:
    """Copy `row`, which may lie above or below the lattice, into the ring buffer."""
    cdef Py_ssize_t row_count = states.shape[2]
    cdef Py_ssize_t column_count = states.shape[3]
    cdef Py_ssize_t ring_index = get_ring_index(ring, row)
    cdef Py_ssize_t wrapped_row = row + row_count if row < 0 else row - row_count if row >= row_count else row
    cdef Py_ssize_t chain, j
    for chain in range(states.shape[1]):
        if is_torus or wrapped_row == row:
            for j in range(column_count):
                ring[chain, ring_index, MARGIN + j] = states[unit, chain, wrapped_row, j]
        else:
            for j in range(column_count):
                ring[chain, ring_index, MARGIN + j] = 0
        wrap_columns(ring, chain, ring_index, column_count, wrap_width)


cdef inline void wrap_columns(
    float[:, :, ::1] ring, Py_ssize_t chain, Py_ssize_t ring_index, Py_ssize_t column_count, Py_ssize_t wrap_width,
) noexcept nogil:
    """Copy `wrap_width` columns from each edge of a row into the opposite margin."""
    cdef Py_ssize_t j
    for j in range(wrap_width):
        ring[chain, ring_index, MARGIN + column_count + j] = ring[chain, ring_index, MARGIN + j]
        ring[chain, ring_index, MARGIN - 1 - j] = ring[chain, ring_index, MARGIN + column_count - 1 - j]


cdef inline Py_ssize_t get_ring_index(float[:, :, ::1] ring, Py_ssize_t row) noexcept nogil:
    """Return the index of `row` in the ring buffer, whose length is a power of two."""
    return row & (ring.shape[1] - 1)
