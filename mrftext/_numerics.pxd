"""Elementary functions and random numbers for the kernels, written so that a compiler can vectorise them.

The C library's exp, log and rand take one scalar per call, which prevents a loop from being
vectorised. These have no branches and no state, and agree with the library to about 1e-15.
"""

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy


cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12 && !defined(MRFTEXT_PORTABLE)
    #define MRFTEXT_VECTORISED \\
        __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) void
    #else
    #define MRFTEXT_VECTORISED void
    #endif
    """
    # As a return type, this compiles the function once for each SIMD width.
    # The widest that the processor supports is selected when the module is loaded.
    ctypedef void vectorised "MRFTEXT_VECTORISED"


cdef inline double cast_to_double(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline uint64_t cast_to_bits(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double compute_negative_exp(double x) noexcept nogil:
    """Return exp(-|x|), as 2^k exp(r) with |r| below log(2) / 2. |x| is clamped to 700."""
    cdef double y = -fabs(x)
    y = y if y > -700 else -700
    # Adding 1.5 * 2^52 rounds to an integer and leaves it in the low bits of the mantissa.
    cdef double shifted = y * 1.4426950408889634 + 6755399441055744.0
    cdef double k = shifted - 6755399441055744.0
    cdef double r = y - k * 0.6931471803691238 - k * 1.9082149292705877e-10
    cdef double r2 = r * r
    cdef double even = 1 + r2 * (1. / 2 + r2 * (1. / 24 + r2 * (1. / 720 + r2 * (
        1. / 40320 + r2 * (1. / 3628800 + r2 * (1. / 479001600))))))
    cdef double odd = 1 + r2 * (1. / 6 + r2 * (1. / 120 + r2 * (1. / 5040 + r2 * (
        1. / 362880 + r2 * (1. / 39916800)))))
    return cast_to_double(cast_to_bits(even + r * odd) + (cast_to_bits(shifted) << 52))


cdef inline double compute_log_ratio(double a, double b) noexcept nogil:
    """Return log(a / b) for positive a and b, as k log(2) + 2 artanh(z) with |z| below 0.21."""
    # The bit pattern of a double is almost linear in its logarithm. The bias of 2048 keeps k positive.
    cdef uint64_t k = (cast_to_bits(a) - cast_to_bits(b) + (<uint64_t> 4097 << 51)) >> 52
    b = cast_to_double(cast_to_bits(b) + ((k - 2048) << 52))
    cdef double z = (a - b) / (a + b)
    cdef double z2 = z * z
    cdef double z4 = z2 * z2
    cdef double even = 2 + z4 * (2. / 5 + z4 * (2. / 9 + z4 * (2. / 13 + z4 * (2. / 17))))
    cdef double odd = 2. / 3 + z4 * (2. / 7 + z4 * (2. / 11 + z4 * (2. / 15 + z4 * (2. / 19))))
    cdef double power = cast_to_double(k | cast_to_bits(4503599627370496.0)) - (4503599627370496.0 + 2048)
    return power * 0.6931471805599453 + z * (even + z2 * odd)


cdef inline uint64_t draw_word(uint64_t key, int64_t index) noexcept nogil:
    """Return output number `index` of the SplitMix64 generator seeded with `key`.

    The generator is counter-based, so coupling from the past can replay its random numbers by index
    without storing them. An output also serves as the key of a child stream.
    """
    cdef uint64_t z = key + <uint64_t> index * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline double draw_uniform(uint64_t key, int64_t index) noexcept nogil:
    """Return a uniform variate: the midpoint of one of 2^52 equal subintervals of (0, 1)."""
    return cast_to_double(draw_word(key, index) >> 12 | cast_to_bits(1.0)) - (1 - 1.1102230246251565e-16)


cdef inline double draw_logistic(uint64_t key, int64_t index) noexcept nogil:
    """Return a logistic variate, which is below a log-odds d with probability 1 / (1 + exp(-d))."""
    cdef double u = draw_uniform(key, index)
    return compute_log_ratio(u, 1 - u)
