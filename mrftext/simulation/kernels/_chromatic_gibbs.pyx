"""The loops of chromatic_gibbs.py. States are indexed ``[unit, chain, site, lane]``."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t

from mrftext._numerics cimport cast_to_bits, cast_to_double, compute_log_ratio, draw_uniform, draw_word, vectorised

cdef enum:
    LANE_COUNT = 8
    CHUNK_UPDATE_COUNT = 512


def colour_graph(const Py_ssize_t[::1] pair_starts, const int32_t[::1] neighbours):
    """Return the greedy graph colouring: each site in turn takes the lowest colour that no neighbour has."""
    cdef Py_ssize_t site_count = pair_starts.shape[0] - 1
    cdef Py_ssize_t site, k
    cdef int32_t[::1] colours = np.zeros(site_count, np.int32)
    # For each colour, the last site that had a neighbour of that colour.
    cdef Py_ssize_t[::1] last_conflict = np.full(site_count + 2, -1, np.intp)
    with nogil:
        for site in range(site_count):
            for k in range(pair_starts[site], pair_starts[site + 1]):
                last_conflict[colours[neighbours[k]]] = site
            colours[site] = 1
            while last_conflict[colours[site]] == site:
                colours[site] += 1
    return np.asarray(colours)


def run_sweeps(
    double[:, :, :, ::1] states, const uint64_t[::1] keys, int64_t start_time, int64_t stop_time,
    const int32_t[::1] order, const double[::1] bias,
    const Py_ssize_t[::1] pair_starts, const int32_t[::1] neighbours, const double[::1] couplings,
):
    """Advance `states` from `start_time` to `stop_time`. `bias` and the adjacency lists are sorted by `order`."""
    cdef Py_ssize_t unit
    cdef int64_t time
    with nogil:
        for unit in range(states.shape[0]):
            for time in range(start_time, stop_time):
                run_sweep(
                    states[unit], draw_word(keys[unit], time), order, bias, pair_starts, neighbours, couplings,
                )


cdef vectorised run_sweep(
    double[:, :, ::1] x, uint64_t key, const int32_t[::1] order, const double[::1] bias,
    const Py_ssize_t[::1] pair_starts, const int32_t[::1] neighbours, const double[::1] couplings,
) noexcept nogil:
    """Pass the chain and lane counts as constants, so that the compiler specialises the loop for each case."""
    if x.shape[0] == 1 and x.shape[2] == 1:
        update_sites(x, 1, 1, key, order, bias, pair_starts, neighbours, couplings)
    elif x.shape[2] == 1:
        update_sites(x, 2, 1, key, order, bias, pair_starts, neighbours, couplings)
    else:
        update_sites(x, x.shape[0], LANE_COUNT, key, order, bias, pair_starts, neighbours, couplings)


cdef inline void update_sites(
    double[:, :, ::1] x, Py_ssize_t chain_count, Py_ssize_t lane_count, uint64_t key,
    const int32_t[::1] order, const double[::1] bias,
    const Py_ssize_t[::1] pair_starts, const int32_t[::1] neighbours, const double[::1] couplings,
) noexcept nogil:
    """Set each site to state 1 if its log-odds exceed a logistic random threshold, and otherwise to state 0.

    Across a negative coupling, each bounding chain reads the neighbour's state from the other chain.
    """
    cdef double thresholds[CHUNK_UPDATE_COUNT]
    cdef double log_odds[LANE_COUNT]
    cdef Py_ssize_t site_count = order.shape[0]
    cdef Py_ssize_t chunk_site_count = CHUNK_UPDATE_COUNT // lane_count
    cdef Py_ssize_t chunk, start, step_count, step, site, chain, source_chain, lane, k
    for chunk in range((site_count + chunk_site_count - 1) // chunk_site_count):
        start = chunk * chunk_site_count
        step_count = min(chunk_site_count, site_count - start)
        for k in range(step_count * lane_count):
            thresholds[k] = draw_uniform(key, start * lane_count + k)
        for k in range(step_count * lane_count):
            thresholds[k] = compute_log_ratio(thresholds[k], 1 - thresholds[k])
        for step in range(start, start + step_count):
            for chain in range(chain_count):
                for lane in range(lane_count):
                    log_odds[lane] = bias[step] - thresholds[(step - start) * lane_count + lane]
                for k in range(pair_starts[step], pair_starts[step + 1]):
                    source_chain = chain ^ ((chain_count - 1) & (couplings[k] < 0))
                    for lane in range(lane_count):
                        log_odds[lane] += couplings[k] * x[source_chain, neighbours[k], lane]
                site = order[step]
                for lane in range(lane_count):
                    x[chain, site, lane] = is_positive(log_odds[lane])


cdef inline double is_positive(double value) noexcept nogil:
    """Return 1 or 0 by the sign bit: a comparison may compile to a branch, which is mispredicted on random data."""
    return cast_to_double(((cast_to_bits(value) >> 63) - 1) & cast_to_bits(1.0))
