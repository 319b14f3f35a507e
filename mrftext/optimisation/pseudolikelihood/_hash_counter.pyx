"""Count how often each key occurs, in a hash table with linear probing."""

import numpy as np

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t

ctypedef fused key_t:
    int16_t
    int32_t
    int64_t


cdef class HashCounter:
    """The distinct keys added so far, in order of first appearance, with their counts."""

    cdef int32_t[::1] table  # an index into `entries`, or -1
    cdef int64_t[:, ::1] entries  # each key and its count
    cdef Py_ssize_t entry_count
    cdef int bit_count

    def __init__(self):
        self.entry_count = 0
        self.entries = np.empty((0, 2), np.int64)
        self.resize_table(10)

    def get_entries(self):
        """Return the keys and their counts."""
        entries = np.asarray(self.entries)[:self.entry_count]
        return entries[:, 0].copy(), entries[:, 1].astype(float)

    def add_small_keys(self, const int16_t[::1] keys, const uint8_t[::1] is_valid, Py_ssize_t max_magnitude):
        """Run a faster `add_keys`, for a multiple of 8 keys with absolute values up to `max_magnitude`.

        The keys are first counted in histograms. Consecutive keys are often equal, so eight histograms are
        interleaved, and no increment depends on the previous one.
        """
        cdef int32_t[:, ::1] histograms = np.zeros((8, 2 * max_magnitude + 1), np.int32)
        cdef Py_ssize_t i, lane
        with nogil:
            for i in range(keys.shape[0] // 8):
                for lane in range(8):
                    histograms[lane, max_magnitude + keys[8 * i + lane]] += is_valid[8 * i + lane]
        totals = np.add.reduce(histograms, dtype=np.int64)
        self.add_keys(np.arange(-max_magnitude, max_magnitude + 1), (totals > 0).view(np.uint8), None, totals)

    def add_keys(
        self, const key_t[::1] keys, const uint8_t[::1] is_valid,
        Py_ssize_t[::1] entry_indices=None, const int64_t[::1] counts=None,
    ):
        """Count each key for which `is_valid` is set, once or `counts` times, and fill `entry_indices`."""
        cdef bint has_counts = counts is not None
        cdef bint has_entry_indices = entry_indices is not None
        cdef Py_ssize_t i = 0
        cdef Py_ssize_t bucket, entry_index, entry_count
        cdef int32_t[::1] table
        cdef int64_t[:, ::1] entries
        cdef int bit_count
        while i < keys.shape[0]:
            if self.entry_count == self.entries.shape[0]:
                self.resize_table(self.bit_count + 2)
            table = self.table
            entries = self.entries
            entry_count = self.entry_count
            bit_count = self.bit_count
            with nogil:
                while i < keys.shape[0] and entry_count < entries.shape[0]:
                    if is_valid[i]:
                        bucket = compute_hash_index(keys[i], bit_count)
                        entry_index = table[bucket]
                        while entry_index >= 0 and entries[entry_index, 0] != keys[i]:
                            bucket = (bucket + 1) & (table.shape[0] - 1)
                            entry_index = table[bucket]
                        if entry_index < 0:
                            entry_index = entry_count
                            table[bucket] = entry_index
                            entries[entry_index, 0] = keys[i]
                            entry_count += 1
                        entries[entry_index, 1] += counts[i] if has_counts else 1
                        if has_entry_indices:
                            entry_indices[i] = entry_index
                    i += 1
            self.entry_count = entry_count

    cdef resize_table(self, int bit_count):
        """Rehash into 2^bit_count buckets. The load factor is at most 1/4, so collisions are rare."""
        cdef Py_ssize_t entry_index, bucket
        entries = np.zeros((<Py_ssize_t> 1 << (bit_count - 2), 2), np.int64)
        entries[:self.entry_count] = np.asarray(self.entries)[:self.entry_count]
        self.entries = entries
        self.bit_count = bit_count
        self.table = np.full(<Py_ssize_t> 1 << bit_count, -1, np.int32)
        for entry_index in range(self.entry_count):
            bucket = compute_hash_index(self.entries[entry_index, 0], bit_count)
            while self.table[bucket] >= 0:
                bucket = (bucket + 1) & (self.table.shape[0] - 1)
            self.table[bucket] = entry_index


cdef inline Py_ssize_t compute_hash_index(int64_t key, int bit_count) noexcept nogil:
    """Return the Fibonacci hash of `key`, in `bit_count` bits."""
    return (<uint64_t> key * 0x9E3779B97F4A7C15ULL) >> (64 - bit_count)
