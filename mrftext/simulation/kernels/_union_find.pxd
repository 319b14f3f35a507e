"""A union-find forest in which the parent of every site is the site itself or has a lower index."""

from libc.stdint cimport int32_t


cdef inline void merge_clusters(int32_t[::1] parent, int32_t a, int32_t b) noexcept nogil:
    """Merge the clusters of sites `a` and `b` by Rem's algorithm.

    Each step advances along the path whose parent has the higher index, and splices it into the other path.
    """
    cdef int32_t higher, lower, previous_parent
    while parent[a] != parent[b]:
        higher = a if parent[a] > parent[b] else b
        lower = a ^ b ^ higher
        previous_parent = parent[higher]
        parent[higher] = parent[lower]
        a = previous_parent
        b = lower
