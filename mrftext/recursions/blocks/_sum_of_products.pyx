"""The kernel of sum_of_products.py. Each inner loop processes 256 consecutive blocks in SIMD lanes."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from mrftext._numerics cimport vectorised

ctypedef fused number_t:
    int16_t
    int32_t
    int64_t
    double

cdef enum:
    LANES = 256
    # The columns of `products`.
    FIRST_CONDITION = 0
    PLANE_INDEX = 1
    PLANE_OFFSET = 2
    # The columns of `conditions`.
    OFFSET = 0
    FLAG = 1

#: The number of positions must be a multiple of this.
LANE_COUNT = LANES


def evaluate_sums(
    const Py_ssize_t[::1] sum_offsets, const Py_ssize_t[:, ::1] products,
    const Py_ssize_t[:, ::1] conditions, const number_t[::1] weights,
    const uint8_t[:, ::1] flags, const double[:, ::1] planes, const uint8_t[:, ::1] is_valid,
    number_t[:, :, ::1] sums,
):
    """Fill ``sums[target, field, position]``, with 0 where `is_valid` is 0."""
    with nogil:
        evaluate_sums_vectorised(sum_offsets, products, conditions, weights, flags, planes, is_valid, sums)


cdef vectorised evaluate_sums_vectorised(
    const Py_ssize_t[::1] sum_offsets, const Py_ssize_t[:, ::1] products,
    const Py_ssize_t[:, ::1] conditions, const number_t[::1] weights,
    const uint8_t[:, ::1] flags, const double[:, ::1] planes, const uint8_t[:, ::1] is_valid,
    number_t[:, :, ::1] sums,
) noexcept nogil:
    cdef Py_ssize_t field, chunk, position, target, product, start, stop, condition, plane_index
    cdef Py_ssize_t site, other_site, i
    cdef uint8_t is_satisfied[LANES]
    cdef number_t total[LANES]
    cdef number_t weight
    cdef uint8_t flag, other_flag
    for field in range(sums.shape[1]):
        for chunk in range(sums.shape[2] // LANES):
            position = chunk * LANES
            for target in range(sums.shape[0]):
                for i in range(LANES):
                    total[i] = 0
                for product in range(sum_offsets[target], sum_offsets[target + 1]):
                    start = products[product, FIRST_CONDITION]
                    stop = products[product + 1, FIRST_CONDITION]
                    weight = weights[product]
                    plane_index = products[product, PLANE_INDEX]
                    # A single-pass path, which covers nearly all the products of a pairwise model.
                    if plane_index < 0 and 1 <= stop - start <= 2:
                        site = position + conditions[start, OFFSET]
                        flag = conditions[start, FLAG]
                        other_site = position + conditions[stop - 1, OFFSET]
                        other_flag = conditions[stop - 1, FLAG]
                        for i in range(LANES):
                            total[i] += weight * (compute_conjunction(
                                flags[field, site + i] & flag, flags[field, other_site + i] & other_flag
                            ) != 0)
                        continue
                    for i in range(LANES):
                        is_satisfied[i] = 1
                    for condition in range(start, stop):
                        site = position + conditions[condition, OFFSET]
                        flag = conditions[condition, FLAG]
                        for i in range(LANES):
                            is_satisfied[i] = compute_conjunction(
                                is_satisfied[i], flags[field, site + i] & flag
                            )
                    if number_t is double and plane_index >= 0:
                        site = position + products[product, PLANE_OFFSET]
                        for i in range(LANES):
                            total[i] += <number_t> (is_satisfied[i] * weight * planes[plane_index, site + i])
                    else:
                        for i in range(LANES):
                            total[i] += weight if is_satisfied[i] else 0
                for i in range(LANES):
                    sums[target, field, position + i] = total[i] * is_valid[field, position + i]


def accumulate_row_sums(const int16_t[:, ::1] rows, double[::1] totals):
    """Add the sum of each of `rows` to `totals`, several times faster than NumPy does for int16."""
    with nogil:
        accumulate_row_sums_vectorised(rows, totals)


cdef vectorised accumulate_row_sums_vectorised(const int16_t[:, ::1] rows, double[::1] totals) noexcept nogil:
    cdef Py_ssize_t row, chunk, i
    cdef int32_t total
    for row in range(rows.shape[0]):
        for chunk in range(rows.shape[1] // LANES):
            total = 0
            for i in range(LANES):
                total += rows[row, chunk * LANES + i]
            totals[row] += total


cdef inline uint8_t compute_conjunction(uint8_t a, uint8_t b) noexcept nogil:
    """Return a byte that is 0 if and only if `a` or `b` is 0."""
    return min(a, b)
