"""The loops of random_cluster.py. States are indexed ``[unit, chain, link]``, and site 0 is the ghost site."""

import numpy as np

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from mrftext._numerics cimport draw_uniform, draw_word
from mrftext.simulation.kernels._union_find cimport merge_clusters

cdef enum:
    UPPER = 0
    LOWER = 1
    GHOST = 0


def update_bonds(
    int32_t[:, :, ::1] states, const uint64_t[::1] keys, int64_t start_step, int64_t stop_step,
    const Py_ssize_t[::1] link_starts, const int32_t[::1] neighbours,
    const Py_ssize_t[:, ::1] bond_links, const double[::1] probabilities,
):
    """Apply updates `start_step` to `stop_step` to both chains. The updates cycle through the bonds.

    A bond opens with probability p if its endpoints are connected without it, and otherwise with p / (2 - p).
    A connectivity search is needed only if the uniform variable lies between the two.
    """
    cdef Py_ssize_t site_count = link_starts.shape[0] - 1
    cdef Py_ssize_t bond_count = probabilities.shape[0]
    cdef Py_ssize_t unit, bond, link, reverse_link, difference_count
    cdef int32_t[::1] marks = np.zeros(site_count, np.int32)
    cdef int32_t[:, ::1] queues = np.empty((2, site_count + 1), np.int32)
    cdef int32_t[::1] upper, lower
    cdef int32_t a, b, mark
    cdef bint is_upper_open, is_lower_open
    cdef int64_t step
    cdef double u, p
    with nogil:
        for unit in range(states.shape[0]):
            upper = states[unit, UPPER]
            lower = states[unit, LOWER]
            marks[:] = 0
            mark = 0
            difference_count = 0
            for link in range(upper.shape[0]):
                difference_count += upper[link] != lower[link]
            bond = (start_step % bond_count + bond_count) % bond_count
            for step in range(start_step, stop_step):
                link = bond_links[bond, 0]
                reverse_link = bond_links[bond, 1]
                p = probabilities[bond]
                a = neighbours[reverse_link]
                b = neighbours[link]
                difference_count -= 2 * (upper[link] != lower[link])
                u = draw_uniform(keys[unit], step)
                is_lower_open = u < p
                is_upper_open = is_lower_open
                if is_upper_open & (u * (2 - p) >= p):
                    # Close the bond in both chains, so that the searches cannot use it.
                    upper[link] = a
                    upper[reverse_link] = b
                    lower[link] = a
                    lower[reverse_link] = b
                    mark += 4
                    is_lower_open = are_sites_connected(lower, link_starts, a, b, marks, mark, queues)
                    is_upper_open = is_lower_open
                    if difference_count and not is_lower_open:
                        is_upper_open = are_sites_connected(upper, link_starts, a, b, marks, mark + 2, queues)
                upper[link] = a + is_upper_open * (b - a)
                upper[reverse_link] = b + is_upper_open * (a - b)
                lower[link] = a + is_lower_open * (b - a)
                lower[reverse_link] = b + is_lower_open * (a - b)
                difference_count += 2 * (is_upper_open != is_lower_open)
                bond = bond + 1 if bond + 1 < bond_count else 0


cdef inline bint are_sites_connected(
    int32_t[::1] links, const Py_ssize_t[::1] link_starts, int32_t a, int32_t b,
    int32_t[::1] marks, int32_t mark, int32_t[:, ::1] queues,
) noexcept nogil:
    """Alternate breadth-first searches from `a` and `b`, until they intersect or one queue is empty.

    A search that has reached the ghost site is suspended, and only the other one continues.
    """
    cdef Py_ssize_t head_a = 0
    cdef Py_ssize_t tail_a = 1
    cdef Py_ssize_t head_b = 0
    cdef Py_ssize_t tail_b = 1
    queues[0, 0] = a
    queues[1, 0] = b
    marks[a] = mark
    marks[b] = mark + 1
    while True:
        if marks[GHOST] != mark:
            if enqueue_neighbours(links, link_starts, marks, mark, queues, 0, head_a, &tail_a):
                return True
            head_a += 1
            if head_a == tail_a:
                return False
        if marks[GHOST] != mark + 1:
            if enqueue_neighbours(links, link_starts, marks, mark + 1, queues, 1, head_b, &tail_b):
                return True
            head_b += 1
            if head_b == tail_b:
                return False


cdef inline bint enqueue_neighbours(
    int32_t[::1] links, const Py_ssize_t[::1] link_starts, int32_t[::1] marks, int32_t mark,
    int32_t[:, ::1] queues, Py_ssize_t queue_index, Py_ssize_t head, Py_ssize_t* tail,
) noexcept nogil:
    """Enqueue the unvisited neighbours of the site at `head`. Return whether the other search has visited any."""
    cdef int32_t site = queues[queue_index, head]
    cdef int32_t neighbour, previous_mark
    cdef Py_ssize_t link
    cdef bint has_intersection = False
    for link in range(link_starts[site], link_starts[site + 1]):
        neighbour = links[link]
        previous_mark = marks[neighbour]
        marks[neighbour] = mark
        queues[queue_index, tail[0]] = neighbour
        tail[0] += previous_mark != mark
        has_intersection |= previous_mark == mark ^ 1
    return has_intersection


def draw_cluster_states(
    const int32_t[:, :, ::1] states, const uint64_t[::1] keys, const int32_t[::1] link_sources,
    int8_t[:, ::1] site_states,
):
    """Draw a state for each cluster of the upper chain, with random numbers from after time 0."""
    cdef int32_t[::1] parent = np.empty(site_states.shape[1], np.int32)
    cdef Py_ssize_t unit, link, site
    with nogil:
        for unit in range(states.shape[0]):
            for site in range(parent.shape[0]):
                parent[site] = site
            for link in range(link_sources.shape[0]):
                if states[unit, UPPER, link] < link_sources[link]:
                    merge_clusters(parent, link_sources[link], states[unit, UPPER, link])
            site_states[unit, GHOST] = 1
            for site in range(1, parent.shape[0]):
                site_states[unit, site] = draw_word(keys[unit], site) >> 63
                site_states[unit, site] = site_states[unit, parent[site]]
