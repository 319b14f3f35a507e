"""Recover clique potentials from a table of probabilities (book: *The Hammersley–Clifford theorem*)."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from mrftext.theory.fields import find_first_index
from mrftext.theory.graph import Graph
from mrftext.theory.polynomial import Polynomial, Term
from mrftext.theory.potentials import MAX_CLIQUE_SIZE, moebius


def hammersley_clifford(probabilities: ArrayLike, *, tolerance: float = 1e-9) -> Polynomial:
    """Return the polynomial whose exponential is a given positive table.

    The coefficient of the product of the sites in a set C is the alternating sum of log p over the
    fields that are 0 outside C. It vanishes unless C is a clique.

    Parameters
    ----------
    probabilities : array_like
        Positive values, with ``probabilities[x1, ..., xn]`` for each field of n sites, or the same
        table flattened. They need not sum to 1.
    tolerance : float
        Coefficients smaller than this in magnitude are treated as rounding error.

    Returns
    -------
    Polynomial
        Its `sites` are the smallest graph for which the table is a Markov random field.

    References
    ----------
    Besag, J. E. (1974). Spatial interaction and the statistical analysis of lattice systems. Journal of
    the Royal Statistical Society, Series B.

    Book: *The Hammersley–Clifford theorem*.

    Examples
    --------
    >>> from mrftext import Ising, enumerate_fields, hammersley_clifford
    >>> log_p = hammersley_clifford(enumerate_fields(Ising((1, 3), beta=0.5)).table)
    >>> log_p.sites.edges.tolist()
    [[0, 1], [1, 2]]
    >>> round(log_p.monomials()[0, 1], 6)
    1.0
    """
    table = np.asarray(probabilities, dtype=float)
    site_count = table.size.bit_length() - 1
    if site_count < 1 or table.shape not in ((2,) * site_count, (2**site_count,)):
        raise ValueError(f"probabilities must have shape (2, ..., 2) or length 2^n, not shape {table.shape}")
    table = table.reshape((2,) * site_count)
    is_invalid = ~(np.isfinite(table) & (table > 0))
    if is_invalid.any():
        field = find_first_index(is_invalid)
        raise ValueError(
            f"every probability must be positive, but the field {field} has {table[tuple(field)]}"
        )

    coefficients = moebius(np.log(table))
    # Each row is the indicator vector of a set of sites whose coefficient is not zero.
    indicators = np.argwhere(np.abs(coefficients) > tolerance)
    orders = indicators.sum(axis=1)
    terms = []
    edges = [np.empty((0, 2), int)]
    for order in sorted(set(orders.tolist()) - {0}):
        if order > MAX_CLIQUE_SIZE:
            raise ValueError(f"the table has a clique of {order} sites, and the limit is {MAX_CLIQUE_SIZE}")
        selected = indicators[orders == order]
        members = selected.nonzero()[1].reshape(-1, order)
        terms.append(Term(members, coefficient=coefficients[tuple(selected.T)]))
        edges.extend(members[:, pair] for pair in combinations(range(order), 2))
    return Polynomial(Graph.from_edges(np.concatenate(edges), site_count), terms, coefficients.flat[0])
