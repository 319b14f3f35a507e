"""The kernel of coordinate_ascent.py."""

from libc.math cimport exp, fabs
from libc.stdint cimport int8_t, int32_t


def run_coordinate_sweep(
    const double[::1] bias, const Py_ssize_t[::1] monomial_starts, const double[::1] coefficients,
    const int32_t[:, ::1] other_sites, const double[::1] source, double[::1] target, bint is_icm,
    int8_t[::1] is_stale, double tolerance,
):
    """Update each stale site of `target` from its log-odds in `source`, and return whether any changed.

    The sites are updated in order, each to its conditional mode if `is_icm`, and otherwise to its
    probability. A change counts only above `tolerance`, and then sets `is_stale` for the site's neighbours.
    The monomials of site i are rows ``monomial_starts[i]`` to ``monomial_starts[i + 1]``, and -1 pads
    `other_sites`.
    """
    cdef Py_ssize_t site, row, k
    cdef double log_odds, total_magnitude, product, value
    cdef bint has_changed = False
    with nogil:
        for site in range(bias.shape[0]):
            if not is_stale[site]:
                continue
            log_odds = bias[site]
            total_magnitude = fabs(log_odds)
            is_stale[site] = False
            for row in range(monomial_starts[site], monomial_starts[site + 1]):
                product = coefficients[row]
                for k in range(other_sites.shape[1]):
                    if other_sites[row, k] >= 0:
                        product *= source[other_sites[row, k]]
                log_odds += product
                total_magnitude += fabs(product)
            if fabs(log_odds) <= 1e-13 * total_magnitude:  # a tie, up to rounding error
                value = target[site] if is_icm else 0.5
            else:
                value = <double> (log_odds > 0) if is_icm else 1 / (1 + exp(-log_odds))
            if fabs(value - target[site]) > tolerance:
                has_changed = True
                for row in range(monomial_starts[site], monomial_starts[site + 1]):
                    for k in range(other_sites.shape[1]):
                        if other_sites[row, k] >= 0:
                            is_stale[other_sites[row, k]] = True
            target[site] = value
    return has_changed
