"""The kernel of decision_diagram.py. Each inner loop processes 16 blocks in SIMD lanes."""

import numpy as np

from mrftext._memory import allocate_aligned_zeros

from libc.math cimport fabs
from libc.stdint cimport int16_t

from mrftext._numerics cimport compute_log_ratio, compute_negative_exp, vectorised

ctypedef fused coefficient_t:
    int16_t
    double

cdef enum:
    LANES = 16
    # The layout of a node: four scalars, then the statistics' mean, then their jump.
    LOG_SUM = 0
    PROBABILITY = 1
    VARIANCE = 2
    VISITS = 3
    MEAN = 4
    # The columns of `terms`.
    MASK = 0
    STATISTIC = 1
    COLUMN = 2

# One value for each lane. A local copy cannot alias an array, so loops over it are vectorised.
ctypedef struct lanes_t:
    double at[LANES]

_LANES_DTYPE = np.dtype([("at", float, LANES)])


def accumulate_moments(
    const Py_ssize_t[::1] step_offsets, const Py_ssize_t[:, ::1] children,
    const Py_ssize_t[::1] term_offsets, const Py_ssize_t[:, ::1] terms, const double[::1] constants,
    const coefficient_t[:, ::1] columns, const double[::1] counts, Py_ssize_t start, Py_ssize_t stop,
    const double[::1] weights, double[::1] mean, double[:, ::1] covariance, double[:, ::1] block_means,
):
    """Add the moments of blocks `start` to `stop` to `mean` and `covariance`.

    Returns the sum of their log partition functions. If `block_means` is given, only that is filled.
    """
    cdef Py_ssize_t statistic_count = weights.shape[0]
    cdef Py_ssize_t root = children.shape[0] - 1
    cdef Py_ssize_t lane_count, lane, k, j
    cdef lanes_t[:, ::1] nodes = allocate_aligned_zeros((root + 1, MEAN + 2 * statistic_count), _LANES_DTYPE)
    # The covariance is in the lower triangle. The last row has the mean, then the log partition function.
    cdef lanes_t[:, ::1] sums = allocate_aligned_zeros(
        (statistic_count + 1, statistic_count + 1), _LANES_DTYPE
    )
    cdef lanes_t[::1] coefficients = allocate_aligned_zeros((terms.shape[0] + 1,), _LANES_DTYPE)
    cdef Py_ssize_t covariance_size = 0 if covariance is None else covariance.shape[0]
    cdef double log_partition = 0
    with nogil:
        for j in range(terms.shape[0]):
            for lane in range(LANES):
                coefficients[j].at[lane] = constants[j]
        while start < stop:
            lane_count = min(<Py_ssize_t> LANES, stop - start)
            load_coefficients(terms, columns, counts, start, lane_count, coefficients)
            run_forward_pass(step_offsets, children, term_offsets, terms, coefficients, weights, nodes)
            if block_means is None:
                run_backward_pass(children, coefficients[terms.shape[0]], covariance_size, nodes, sums)
            else:
                for k in range(statistic_count):
                    for lane in range(lane_count):
                        block_means[k, start + lane] = nodes[root, MEAN + k].at[lane]
            start += lane_count
        for lane in range(LANES if block_means is None else 0):
            log_partition += sums[statistic_count, statistic_count].at[lane]
            for k in range(statistic_count):
                mean[k] += sums[statistic_count, k].at[lane]
            for k in range(covariance_size):
                for j in range(covariance_size):
                    covariance[k, j] += sums[max(k, j), min(k, j)].at[lane]
    return log_partition


cdef vectorised load_coefficients(
    const Py_ssize_t[:, ::1] terms, const coefficient_t[:, ::1] columns, const double[::1] counts,
    Py_ssize_t start, Py_ssize_t lane_count, lanes_t[::1] coefficients,
) noexcept nogil:
    """Load the coefficients of the next blocks, followed by their counts. Unused lanes have count 0."""
    cdef Py_ssize_t term, column, lane
    cdef lanes_t value
    for term in range(terms.shape[0]):
        column = terms[term, COLUMN]
        if column >= 0 and lane_count == LANES:
            for lane in range(LANES):
                value.at[lane] = columns[column, start + lane]
            coefficients[term] = value
        elif column >= 0:
            for lane in range(lane_count):
                coefficients[term].at[lane] = columns[column, start + lane]
    for lane in range(LANES):
        value.at[lane] = counts[start + lane] if lane < lane_count else 0
    coefficients[terms.shape[0]] = value


cdef vectorised run_forward_pass(
    const Py_ssize_t[::1] step_offsets, const Py_ssize_t[:, ::1] children,
    const Py_ssize_t[::1] term_offsets, const Py_ssize_t[:, ::1] terms, const lanes_t[::1] coefficients,
    const double[::1] weights, lanes_t[:, ::1] nodes,
) noexcept nogil:
    """Eliminate the sites in order.

    A node's jump is the change in the statistics' mean as its site goes from state 0 to state 1.
    """
    cdef Py_ssize_t statistic_count = weights.shape[0]
    cdef Py_ssize_t jump_offset = MEAN + statistic_count
    cdef Py_ssize_t step, node, child_0, child_1, term, k, i
    cdef lanes_t log_odds, probability, variance, log_sum, value
    cdef double min_odds, max_probability
    for step in range(step_offsets.shape[0] - 1):
        for node in range(step_offsets[step], step_offsets[step + 1]):
            child_0 = children[node, 0]
            child_1 = children[node, 1]
            for k in range(statistic_count):
                for i in range(LANES):
                    value.at[i] = nodes[child_1, MEAN + k].at[i] - nodes[child_0, MEAN + k].at[i]
                copy_lanes(&nodes[node, jump_offset + k], &value)
            for i in range(LANES):
                log_odds.at[i] = nodes[child_1, LOG_SUM].at[i] - nodes[child_0, LOG_SUM].at[i]
            for term in range(term_offsets[step], term_offsets[step + 1]):
                if (node - step_offsets[step]) & terms[term, MASK] == terms[term, MASK]:
                    k = terms[term, STATISTIC]
                    for i in range(LANES):
                        log_odds.at[i] += weights[k] * coefficients[term].at[i]
                        value.at[i] = nodes[node, jump_offset + k].at[i] + coefficients[term].at[i]
                    copy_lanes(&nodes[node, jump_offset + k], &value)
            copy_lanes(&nodes[node, PROBABILITY], &log_odds)

        # The logarithms have a long latency, so they get a separate loop in which they are pipelined.
        for node in range(step_offsets[step], step_offsets[step + 1]):
            child_0 = children[node, 0]
            for i in range(LANES):
                log_odds.at[i] = nodes[node, PROBABILITY].at[i]
                min_odds = compute_negative_exp(log_odds.at[i])
                max_probability = 1 / (1 + min_odds)
                probability.at[i] = max_probability if log_odds.at[i] > 0 else min_odds * max_probability
                variance.at[i] = min_odds * max_probability * max_probability
                log_sum.at[i] = (
                    nodes[child_0, LOG_SUM].at[i]
                    + (log_odds.at[i] + fabs(log_odds.at[i])) / 2
                    + compute_log_ratio(1 + min_odds, 1)
                )
            copy_lanes(&nodes[node, PROBABILITY], &probability)
            copy_lanes(&nodes[node, VARIANCE], &variance)
            copy_lanes(&nodes[node, LOG_SUM], &log_sum)

        for node in range(step_offsets[step], step_offsets[step + 1]):
            child_0 = children[node, 0]
            copy_lanes(&probability, &nodes[node, PROBABILITY])
            for k in range(statistic_count):
                for i in range(LANES):
                    value.at[i] = (
                        nodes[child_0, MEAN + k].at[i]
                        + probability.at[i] * nodes[node, jump_offset + k].at[i]
                    )
                copy_lanes(&nodes[node, MEAN + k], &value)


cdef vectorised run_backward_pass(
    const Py_ssize_t[:, ::1] children, lanes_t counts, Py_ssize_t covariance_size,
    lanes_t[:, ::1] nodes, lanes_t[:, ::1] sums,
) noexcept nogil:
    """Propagate `counts` from the root. By the law of total variance, each node adds an outer product."""
    cdef Py_ssize_t statistic_count = sums.shape[0] - 1
    cdef Py_ssize_t jump_offset = MEAN + statistic_count
    cdef Py_ssize_t root = children.shape[0] - 1
    cdef Py_ssize_t node, k, j, i
    cdef lanes_t visits, child_1_visits, scaled, zero
    add_product(&sums[statistic_count, statistic_count], &counts, &nodes[root, LOG_SUM])
    for k in range(statistic_count):
        add_product(&sums[statistic_count, k], &counts, &nodes[root, MEAN + k])
    copy_lanes(&nodes[root, VISITS], &counts)
    for i in range(LANES):
        zero.at[i] = 0
    for node in range(root, 0, -1):
        copy_lanes(&visits, &nodes[node, VISITS])
        copy_lanes(&nodes[node, VISITS], &zero)
        for i in range(LANES):
            child_1_visits.at[i] = visits.at[i] * nodes[node, PROBABILITY].at[i]
            scaled.at[i] = nodes[children[node, 0], VISITS].at[i] + (visits.at[i] - child_1_visits.at[i])
        copy_lanes(&nodes[children[node, 0], VISITS], &scaled)
        for i in range(LANES):
            scaled.at[i] = nodes[children[node, 1], VISITS].at[i] + child_1_visits.at[i]
            visits.at[i] *= nodes[node, VARIANCE].at[i]
        copy_lanes(&nodes[children[node, 1], VISITS], &scaled)
        for k in range(covariance_size):
            for i in range(LANES):
                scaled.at[i] = visits.at[i] * nodes[node, jump_offset + k].at[i]
            for j in range(k + 1):
                add_product(&sums[k, j], &scaled, &nodes[node, jump_offset + j])


cdef inline void copy_lanes(lanes_t* target, const lanes_t* source) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(LANES):
        target.at[i] = source.at[i]


cdef inline void add_product(lanes_t* total, const lanes_t* a, const lanes_t* b) noexcept nogil:
    cdef Py_ssize_t i
    cdef lanes_t result
    for i in range(LANES):
        result.at[i] = total.at[i] + a.at[i] * b.at[i]
    copy_lanes(total, &result)
