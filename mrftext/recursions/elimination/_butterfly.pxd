"""Arithmetic on a forward table, which is indexed ``[entry // 8, row, entry % 8]``.

Throughout, j is the index of a *vector* of 8 entries, and i is a SIMD lane of that vector.
Summing out the site in one slot is a *butterfly*. For each state v of the incoming site, which reuses the
slot,

    new[v] = old[site = 0] + old[site = 1] × exp(the site's log-odds, given its later neighbours)
"""

from libc.math cimport fabs

from mrftext._numerics cimport compute_log_ratio, compute_negative_exp, vectorised

cdef enum:
    # The semirings. Row 0 of a table stores sums, their logarithms, or the logarithm of the largest term.
    SUM_PRODUCT = 0
    LOG_SUM_EXP = 1
    MAX_PRODUCT = 2
    # The lowest slots index the lanes.
    VECTOR_SLOT_COUNT = 3
    LANE_COUNT = 8

# The strides with which one elimination step indexes the table and `odds`.
ctypedef struct Butterfly:
    # The bits of j: that of the eliminated site, those of its neighbours, and all the others.
    Py_ssize_t site_stride, neighbour_mask, other_mask
    # The stride of the incoming site in `odds`, the first column there, and the bits in neighbour_mask.
    Py_ssize_t incoming_stride, odds_start, neighbour_count
    # The offset in `odds` due to the neighbours whose slots index the lanes.
    Py_ssize_t lane_offsets[LANE_COUNT]
    # For each neighbour in neighbour_mask, its bit of j and its stride in `odds`.
    Py_ssize_t neighbour_bits[64]
    Py_ssize_t neighbour_strides[64]


cdef inline vectorised sum_out_site(
    const Butterfly* butterfly, int semiring, double[:, ::1] odds, double[:, :, ::1] table,
) noexcept nogil:
    # With a constant argument the compiler specialises the loop for each semiring, with no branch inside it.
    if semiring == SUM_PRODUCT:
        apply_butterflies(butterfly, SUM_PRODUCT, odds, table)
    elif semiring == LOG_SUM_EXP:
        apply_butterflies(butterfly, LOG_SUM_EXP, odds, table)
    else:
        apply_butterflies(butterfly, MAX_PRODUCT, odds, table)


cdef inline void apply_butterflies(
    const Butterfly* butterfly, int semiring, double[:, ::1] odds, double[:, :, ::1] table,
) noexcept nogil:
    cdef double weights[2][LANE_COUNT]
    cdef double new[2][LANE_COUNT]
    cdef Py_ssize_t stride = butterfly.site_stride
    cdef Py_ssize_t other_mask = butterfly.other_mask
    cdef Py_ssize_t neighbour_states = 0, other_states, j, v, i
    while True:
        gather_odds(butterfly, neighbour_states, odds, 0, weights[0], weights[1])
        other_states = 0
        while True:
            j = neighbour_states | other_states
            for v in range(2):
                for i in range(LANE_COUNT):
                    new[v][i] = add_terms(semiring, table[j, 0, i], table[j + stride, 0, i], weights[v][i])
            for v in range(2):
                for i in range(LANE_COUNT):
                    table[j + v * stride, 0, i] = new[v][i]
            other_states = get_next_subset(other_states, other_mask)
            if not other_states:
                break
        neighbour_states = get_next_subset(neighbour_states, butterfly.neighbour_mask)
        if not neighbour_states:
            return


cdef inline vectorised sum_out_site_with_moments(
    const Butterfly* butterfly, double[:, ::1] odds, double[:, :, ::1] table, double[:, :, ::1] scratch,
) noexcept nogil:
    """Also update the statistics' conditional mean and covariance, as those of a two-component mixture."""
    cdef Py_ssize_t statistic_count = odds.shape[0] - 1
    cdef Py_ssize_t stride = butterfly.site_stride
    cdef Py_ssize_t neighbour_states = 0, other_states, j, k, m, row, v, i
    cdef double probability[2][LANE_COUNT]  # of state 1
    cdef double new[2][LANE_COUNT]
    cdef double difference[2][LANE_COUNT]  # between the means of the two components
    while True:
        for k in range(1 + statistic_count):
            gather_odds(butterfly, neighbour_states, odds, k, &scratch[0, k, 0], &scratch[1, k, 0])
        other_states = 0
        while True:
            j = neighbour_states | other_states
            for v in range(2):
                for i in range(LANE_COUNT):
                    probability[v][i] = compute_conditional_probability(
                        LOG_SUM_EXP, table[j, 0, i], table[j + stride, 0, i], scratch[v, 0, i]
                    )
                    new[v][i] = add_terms(
                        LOG_SUM_EXP, table[j, 0, i], table[j + stride, 0, i], scratch[v, 0, i]
                    )
            for v in range(2):
                for i in range(LANE_COUNT):
                    table[j + v * stride, 0, i] = new[v][i]
            row = 1 + statistic_count
            for k in range(1, 1 + statistic_count):
                for v in range(2):
                    for i in range(LANE_COUNT):
                        difference[v][i] = table[j + stride, k, i] + scratch[v, k, i] - table[j, k, i]
                        new[v][i] = table[j, k, i] + probability[v][i] * difference[v][i]
                for v in range(2):
                    for i in range(LANE_COUNT):
                        table[j + v * stride, k, i] = new[v][i]
                    for i in range(LANE_COUNT):
                        scratch[v, statistic_count + k, i] = difference[v][i]
                for m in range(1, k + 1):
                    for v in range(2):
                        for i in range(LANE_COUNT):
                            new[v][i] = table[j, row, i] + probability[v][i] * (
                                table[j + stride, row, i] - table[j, row, i]
                                + (1 - probability[v][i]) * difference[v][i]
                                * scratch[v, statistic_count + m, i]
                            )
                    for v in range(2):
                        for i in range(LANE_COUNT):
                            table[j + v * stride, row, i] = new[v][i]
                    row += 1
            other_states = get_next_subset(other_states, butterfly.other_mask)
            if not other_states:
                break
        neighbour_states = get_next_subset(neighbour_states, butterfly.neighbour_mask)
        if not neighbour_states:
            return


cdef inline vectorised propagate_marginals(
    const Butterfly* butterfly, int semiring, double[:, ::1] odds, double[:, :, ::1] table,
    double[:, :, ::1] entry_probabilities, double* marginal,
) noexcept nogil:
    if semiring == SUM_PRODUCT:
        reverse_butterflies(butterfly, SUM_PRODUCT, odds, table, entry_probabilities, marginal)
    else:
        reverse_butterflies(butterfly, LOG_SUM_EXP, odds, table, entry_probabilities, marginal)


cdef inline void reverse_butterflies(
    const Butterfly* butterfly, int semiring, double[:, ::1] odds, double[:, :, ::1] table,
    double[:, :, ::1] entry_probabilities, double* marginal,
) noexcept nogil:
    """Divide each entry's probability between the two entries that were summed into it."""
    cdef double weights[2][LANE_COUNT]
    cdef double mass_1[LANE_COUNT]  # the probability of the entry with the site in state 1
    cdef double mass_0[LANE_COUNT]
    cdef double total[LANE_COUNT]
    cdef Py_ssize_t stride = butterfly.site_stride
    cdef Py_ssize_t neighbour_states = 0, other_states, j, v, i
    for i in range(LANE_COUNT):
        total[i] = 0
    while True:
        gather_odds(butterfly, neighbour_states, odds, 0, weights[0], weights[1])
        other_states = 0
        while True:
            j = neighbour_states | other_states
            for i in range(LANE_COUNT):
                mass_1[i] = 0
            for v in range(2):
                for i in range(LANE_COUNT):
                    mass_1[i] += entry_probabilities[j + v * stride, 0, i] * compute_conditional_probability(
                        semiring, table[j, 0, i], table[j + stride, 0, i], weights[v][i]
                    )
            for i in range(LANE_COUNT):
                mass_0[i] = entry_probabilities[j, 0, i] + entry_probabilities[j + stride, 0, i] - mass_1[i]
                total[i] += mass_1[i]
            for i in range(LANE_COUNT):
                entry_probabilities[j, 0, i] = mass_0[i]
            for i in range(LANE_COUNT):
                entry_probabilities[j + stride, 0, i] = mass_1[i]
            other_states = get_next_subset(other_states, butterfly.other_mask)
            if not other_states:
                break
        neighbour_states = get_next_subset(neighbour_states, butterfly.neighbour_mask)
        if not neighbour_states:
            break
    for i in range(LANE_COUNT):
        marginal[0] += total[i]


cdef inline double add_terms(int semiring, double entry_0, double entry_1, double weight) noexcept nogil:
    """Sum over the two states of a site. `weight` is its odds for SUM_PRODUCT, and otherwise its log-odds."""
    if semiring == SUM_PRODUCT:
        return entry_0 + entry_1 * weight
    cdef double log_odds = entry_1 + weight - entry_0
    cdef double maximum = entry_0 + (log_odds + fabs(log_odds)) / 2
    return maximum if semiring == MAX_PRODUCT else maximum + compute_log_ratio(1 + compute_negative_exp(log_odds), 1)


cdef inline double compute_conditional_probability(
    int semiring, double entry_0, double entry_1, double weight,
) noexcept nogil:
    """Return the fraction of `add_terms` that is due to state 1."""
    if semiring == SUM_PRODUCT:
        return entry_1 * weight / (entry_0 + entry_1 * weight)
    cdef double log_odds = entry_1 + weight - entry_0
    cdef double min_odds = 0 if semiring == MAX_PRODUCT else compute_negative_exp(log_odds)
    return (1 if log_odds > 0 else min_odds) / (1 + min_odds)


cdef inline Py_ssize_t compute_odds_index(const Butterfly* butterfly, Py_ssize_t j) noexcept nogil:
    """Return the column of `odds` for lane 0 of vector `j`, with the incoming site in state 0."""
    cdef Py_ssize_t index = butterfly.odds_start, k
    for k in range(butterfly.neighbour_count):
        index += butterfly.neighbour_strides[k] * (j >> butterfly.neighbour_bits[k] & 1)
    return index


cdef inline void gather_odds(
    const Butterfly* butterfly, Py_ssize_t j, double[:, ::1] odds, Py_ssize_t row,
    double* weights_0, double* weights_1,
) noexcept nogil:
    """Read a `row` of `odds` for the lanes of vector `j`, with the incoming site in each state."""
    cdef Py_ssize_t index = compute_odds_index(butterfly, j), i
    cdef double weight_0, weight_1
    for i in range(LANE_COUNT):
        weight_0 = odds[row, index + butterfly.lane_offsets[i]]
        weight_1 = odds[row, index + butterfly.lane_offsets[i] + butterfly.incoming_stride]
        weights_0[i] = weight_0
        weights_1[i] = weight_1


cdef inline vectorised swap_slots(
    double[:, :, ::1] table, Py_ssize_t vector_count, Py_ssize_t low_slot, Py_ssize_t high_slot,
) noexcept nogil:
    """Exchange two slots, of which only `low_slot` may be one that indexes the lanes."""
    cdef Py_ssize_t high_stride = 1 << (high_slot - VECTOR_SLOT_COUNT)
    cdef Py_ssize_t low_stride = 1 << (low_slot - VECTOR_SLOT_COUNT) if low_slot >= VECTOR_SLOT_COUNT else 0
    cdef Py_ssize_t other_mask = (vector_count - 1) & ~high_stride & ~low_stride
    cdef Py_ssize_t j = 0, row, i
    while True:
        for row in range(table.shape[1]):
            if low_stride:
                for i in range(LANE_COUNT):
                    table[j + low_stride, row, i], table[j + high_stride, row, i] = (
                        table[j + high_stride, row, i], table[j + low_stride, row, i]
                    )
            elif low_slot == 0:
                swap_lanes(&table[j, row, 0], &table[j + high_stride, row, 0], 1)
            elif low_slot == 1:
                swap_lanes(&table[j, row, 0], &table[j + high_stride, row, 0], 2)
            else:
                swap_lanes(&table[j, row, 0], &table[j + high_stride, row, 0], 4)
        j = get_next_subset(j, other_mask)
        if not j:
            return


cdef inline void swap_lanes(double* lower, double* upper, Py_ssize_t bit) noexcept nogil:
    cdef double new[2][LANE_COUNT]
    cdef Py_ssize_t i
    for i in range(LANE_COUNT):
        new[0][i] = upper[i ^ bit] if i & bit else lower[i]
        new[1][i] = upper[i] if i & bit else lower[i ^ bit]
    for i in range(LANE_COUNT):
        lower[i] = new[0][i]
    for i in range(LANE_COUNT):
        upper[i] = new[1][i]


cdef inline vectorised load_tile(
    double[:, :, ::1] table, Py_ssize_t offset, Py_ssize_t vector_mask, double factor, double shift,
    double[:, :, ::1] tile,
) noexcept nogil:
    """Gather the vectors at `offset` plus each subset of `vector_mask` into `tile`, and rescale them."""
    cdef double new[LANE_COUNT]
    cdef Py_ssize_t j = 0, k, i
    for k in range(1 << count_bits(vector_mask)):
        for i in range(LANE_COUNT):
            new[i] = table[offset + j, 0, i] * factor + shift
        for i in range(LANE_COUNT):
            tile[k, 0, i] = new[i]
        j = get_next_subset(j, vector_mask)


cdef inline vectorised store_tile(
    double[:, :, ::1] tile, Py_ssize_t offset, Py_ssize_t vector_mask, double[:, :, ::1] table,
) noexcept nogil:
    cdef Py_ssize_t j = 0, k
    for k in range(tile.shape[0]):
        copy_vectors(tile, k, table, offset + j, 1)
        j = get_next_subset(j, vector_mask)


cdef inline void copy_vectors(
    double[:, :, ::1] source, Py_ssize_t source_start, double[:, :, ::1] target, Py_ssize_t target_start,
    Py_ssize_t vector_count,
) noexcept nogil:
    cdef double new[LANE_COUNT]
    cdef Py_ssize_t j, row, i
    for j in range(vector_count):
        for row in range(source.shape[1]):
            for i in range(LANE_COUNT):
                new[i] = source[source_start + j, row, i]
            for i in range(LANE_COUNT):
                target[target_start + j, row, i] = new[i]


cdef inline Py_ssize_t get_next_subset(Py_ssize_t subset, Py_ssize_t mask) noexcept nogil:
    """Return the next subset of the bits of `mask` in increasing order, or 0 after the last."""
    return (subset - mask) & mask


cdef inline Py_ssize_t compute_tile_slot(Py_ssize_t tile_mask, Py_ssize_t slot) noexcept nogil:
    """Return the index of `slot` among the slots in `tile_mask`."""
    return count_bits(tile_mask & ((1 << slot) - 1))


cdef inline Py_ssize_t count_bits(Py_ssize_t bits) noexcept nogil:
    cdef Py_ssize_t bit_count = 0
    while bits:
        bits &= bits - 1
        bit_count += 1
    return bit_count
