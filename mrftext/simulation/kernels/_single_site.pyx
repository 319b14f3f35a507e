"""The loops of single_site.py. States are indexed ``[unit, 0, site]``."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from mrftext._numerics cimport compute_log_ratio, draw_logistic, draw_uniform, draw_word, vectorised


cdef extern from *:
    """
    #ifdef __GNUC__
    #define MRFTEXT_PREFETCH(address) __builtin_prefetch(address)
    #else
    #define MRFTEXT_PREFETCH(address) ((void) 0)
    #endif
    """
    # Starts to load an address into the cache, without blocking.
    void prefetch_address "MRFTEXT_PREFETCH"(const void* address) noexcept nogil

cdef enum:
    SYSTEMATIC = 0
    METROPOLIS = 2
    CHUNK_UPDATE_COUNT = 256
    # The columns of `entries`.
    CLIQUE = 0
    BIT_MASK = 1
    TABLE_START = 2


def run_sweeps(
    int8_t[:, :, ::1] states, const uint64_t[::1] keys, int64_t start_time, int64_t stop_time, int rule,
    const double[::1] bias,
    const Py_ssize_t[::1] pair_starts, const int32_t[::1] neighbours, const double[::1] couplings,
    const Py_ssize_t[::1] entry_starts, const int32_t[:, ::1] entries,
    const double[::1] weights, const double[::1] potentials,
):
    """Advance `states` from `start_time` to `stop_time`."""
    # The configuration of each higher-order clique as a binary number, which is updated whenever a site flips.
    cdef int32_t[::1] codes = np.zeros(weights.shape[0], np.int32)
    cdef bint has_higher_order = weights.shape[0] > 0
    cdef Py_ssize_t site_count = bias.shape[0]
    # Half of the Metropolis proposals are the current state, so a sweep has twice as many.
    cdef Py_ssize_t update_count = 2 * site_count if rule == METROPOLIS else site_count
    cdef Py_ssize_t unit, chunk, start, step_count, step, site, k
    cdef int8_t[::1] x
    cdef int64_t time
    cdef int8_t old_state, new_state
    cdef double log_odds, potential_change
    cdef Py_ssize_t sites[CHUNK_UPDATE_COUNT]
    cdef double thresholds[CHUNK_UPDATE_COUNT]
    with nogil:
        for unit in range(states.shape[0]):
            x = states[unit, 0]
            codes[:] = 0
            for site in range(site_count if has_higher_order else 0):
                update_codes(codes, entries, entry_starts[site], entry_starts[site + 1], x[site])
            for time in range(start_time, stop_time):
                for chunk in range((update_count + CHUNK_UPDATE_COUNT - 1) // CHUNK_UPDATE_COUNT):
                    start = chunk * CHUNK_UPDATE_COUNT
                    step_count = min(<Py_ssize_t> CHUNK_UPDATE_COUNT, update_count - start)
                    draw_updates(draw_word(keys[unit], time), rule, site_count, start, step_count, sites, thresholds)
                    if rule == METROPOLIS:
                        step_count = remove_null_proposals(step_count, sites, thresholds)
                    # Random sites usually miss the cache, so prefetch the whole chunk.
                    for step in range(step_count if rule != SYSTEMATIC and couplings.shape[0] else 0):
                        k = min(pair_starts[sites[step]], couplings.shape[0] - 1)
                        prefetch_address(&bias[sites[step]])
                        prefetch_address(&neighbours[k])
                        prefetch_address(&couplings[k])
                    for step in range(step_count):
                        site = sites[step]
                        log_odds = bias[site]
                        old_state = x[site]
                        for k in range(pair_starts[site], pair_starts[site + 1]):
                            log_odds += couplings[k] * x[neighbours[k]]
                        if has_higher_order:
                            for k in range(entry_starts[site], entry_starts[site + 1]):
                                potential_change = compute_potential_change(potentials, codes, entries, k)
                                log_odds += weights[entries[k, CLIQUE]] * potential_change
                        if rule == METROPOLIS:
                            new_state = old_state ^ ((1 - 2 * old_state) * log_odds > thresholds[step])
                        else:
                            new_state = log_odds > thresholds[step]
                        x[site] = new_state
                        if has_higher_order:
                            update_codes(
                                codes, entries, entry_starts[site], entry_starts[site + 1], new_state ^ old_state,
                            )


cdef inline double compute_potential_change(
    const double[::1] potentials, int32_t[::1] codes, const int32_t[:, ::1] entries, Py_ssize_t k,
) noexcept nogil:
    """Return the potential of the clique of entry `k` with its site in state 1, minus that with it in state 0."""
    cdef int32_t code = codes[entries[k, CLIQUE]]
    cdef int32_t bit_mask = entries[k, BIT_MASK]
    cdef int32_t table_start = entries[k, TABLE_START]
    return potentials[table_start + (code | bit_mask)] - potentials[table_start + (code & ~bit_mask)]


cdef inline void update_codes(
    int32_t[::1] codes, const int32_t[:, ::1] entries, Py_ssize_t start, Py_ssize_t stop, int8_t has_flipped,
) noexcept nogil:
    """If a site `has_flipped`, flip its bit in the code of each clique in ``entries[start:stop]``."""
    cdef Py_ssize_t k
    for k in range(start, stop):
        codes[entries[k, CLIQUE]] ^= entries[k, BIT_MASK] * has_flipped


cdef inline Py_ssize_t remove_null_proposals(
    Py_ssize_t proposal_count, Py_ssize_t* sites, double* thresholds,
) noexcept nogil:
    """Move the proposals that can flip a site to the front of the arrays, and return their number."""
    cdef Py_ssize_t retained_count = 0
    cdef Py_ssize_t i
    cdef double threshold
    for i in range(proposal_count):
        threshold = thresholds[i]
        sites[retained_count] = sites[i]
        thresholds[retained_count] = threshold
        retained_count += threshold < INFINITY
    return retained_count


cdef vectorised draw_updates(
    uint64_t key, int rule, Py_ssize_t site_count, Py_ssize_t start, Py_ssize_t step_count,
    Py_ssize_t* sites, double* thresholds,
) noexcept nogil:
    """Select the next `step_count` sites, and draw the threshold that the log-odds of each must exceed."""
    cdef Py_ssize_t i
    cdef double u
    if rule == SYSTEMATIC:
        for i in range(step_count):
            sites[i] = start + i
    else:
        for i in range(step_count):
            sites[i] = min(<Py_ssize_t> (draw_uniform(key, -1 - start - i) * site_count), site_count - 1)
    if rule == METROPOLIS:
        # The proposed state is uniform. Always proposing a flip would make the chain periodic when beta is 0.
        for i in range(step_count):
            u = 2 * draw_uniform(key, start + i)
            thresholds[i] = compute_log_ratio(u, 1) if u < 1 else INFINITY
    else:
        for i in range(step_count):
            thresholds[i] = draw_logistic(key, start + i)
