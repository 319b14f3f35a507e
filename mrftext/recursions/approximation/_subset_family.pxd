"""A family of sets that contains every subset of each member. The methods are in _subset_family.pyx."""

cdef enum:
    # Members are indexed from 1, and 0 represents a set that is not a member.
    EMPTY_SET = 1
    # The limit on the member count times the width. No member can then have more than 20 elements.
    MAX_LINK_COUNT = 33554432


cdef class DownwardClosedFamily:
    # The members are EMPTY_SET to stop - 1, and `select_members` assigns rows to row_count of them.
    cdef Py_ssize_t budget, width, stop, row_count
    # Each member has, in CSR form, an edge for each of its elements to the face without that element.
    cdef int[::1] links, edge_starts, elements, faces, row_by_member, member_by_row, pair_starts
    cdef int[:, ::1] tags, row_pairs

    cdef int reset_members(self, Py_ssize_t width) except -1 nogil
    cdef int get_or_create_superset(self, int subset, int element) except -1 nogil
    cdef int allocate_member(self, Py_ssize_t element_count) except -1 nogil
    cdef int select_members(self, Py_ssize_t start) except -1 nogil
    cdef void transform_rows(self, double[::1] rows, Py_ssize_t row_length, double sign) noexcept nogil
    cdef Py_ssize_t count_neighbours(self) noexcept nogil
