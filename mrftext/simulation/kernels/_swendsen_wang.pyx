"""The loops of swendsen_wang.py. They use arithmetic in place of branches, which are mispredicted on random data."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from mrftext._numerics cimport draw_logistic, draw_uniform, draw_word, vectorised
from mrftext.simulation.kernels._union_find cimport merge_clusters

cdef enum:
    # A parity that no pair of binary states has.
    NO_BOND = 2


def run_sweeps(
    int8_t[:, :, ::1] states, const uint64_t[::1] keys, int64_t start_time, int64_t stop_time,
    const int32_t[::1] higher_sites, const int32_t[::1] lower_sites, const double[::1] signed_probabilities,
    const double[::1] external_field,
):
    """Advance ``states[unit, 0, site]`` from `start_time` to `stop_time`."""
    cdef Py_ssize_t site_count = external_field.shape[0]
    cdef Py_ssize_t unit, pair, bond_count, i
    cdef int8_t[::1] bond_parities = np.empty(signed_probabilities.shape[0], np.int8)
    cdef int32_t[::1] bonded_pairs = np.empty(signed_probabilities.shape[0] + 1, np.int32)
    cdef int32_t[::1] parent = np.empty(site_count, np.int32)
    cdef double[::1] flip_log_odds = np.empty(site_count)
    cdef int8_t[::1] x
    cdef bint has_field = np.any(external_field)
    cdef int32_t bond_mask
    cdef int64_t time
    cdef uint64_t key
    with nogil:
        for unit in range(states.shape[0]):
            x = states[unit, 0]
            for time in range(start_time, stop_time):
                key = draw_word(keys[unit], time)
                draw_random_variables(key, signed_probabilities, bond_parities, flip_log_odds)
                for i in range(site_count):
                    parent[i] = i
                    bond_mask = -<int32_t> (x[i] ^ x[lower_sites[i]] == bond_parities[i])
                    parent[i] = i ^ (bond_mask & (i ^ parent[lower_sites[i]]))
                bond_count = 0
                for pair in range(site_count, signed_probabilities.shape[0]):
                    bonded_pairs[bond_count] = pair
                    bond_count += x[higher_sites[pair]] ^ x[lower_sites[pair]] == bond_parities[pair]
                for i in range(bond_count):
                    merge_clusters(parent, higher_sites[bonded_pairs[i]], lower_sites[bonded_pairs[i]])
                for i in range(site_count):
                    parent[i] = parent[parent[i]]
                if has_field:
                    for i in range(site_count):
                        flip_log_odds[parent[i]] += external_field[i] * (1 - 2 * x[i])
                for i in range(site_count):
                    x[i] ^= flip_log_odds[parent[i]] > 0


cdef vectorised draw_random_variables(
    uint64_t key, const double[::1] signed_probabilities, int8_t[::1] bond_parities, double[::1] flip_log_odds,
) noexcept nogil:
    """Draw the parity (XOR of the states) that bonds each pair, or `NO_BOND`, and each cluster's logistic noise."""
    cdef Py_ssize_t i
    for i in range(signed_probabilities.shape[0]):
        bond_parities[i] = (
            signed_probabilities[i] < 0 if draw_uniform(key, i) < fabs(signed_probabilities[i]) else NO_BOND
        )
    for i in range(flip_log_odds.shape[0]):
        flip_log_odds[i] = draw_logistic(key, -1 - i)
