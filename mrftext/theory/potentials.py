"""Potentials: functions of the sites of one clique, stored as lookup tables (book: *Fields and cliques*).

A potential on k sites is an array of shape ``(2,) * k``, so that ``table[x1, ..., xk]`` is its value.
"""

from functools import cache

import numpy as np

from mrftext._arguments import Array, make_read_only

#: The maximum number of sites in one clique: a 4×4 square.
MAX_CLIQUE_SIZE = 16


@cache
def product(order: int) -> Array:
    """Return the potential that is 1 when all `order` sites are in state 1, and otherwise 0.

    Parameters
    ----------
    order : int
        The number of sites in the clique, from 1 to 16.

    Examples
    --------
    >>> from mrftext.theory import product
    >>> product(2)
    array([[0., 0.],
           [0., 1.]])
    """
    if not 1 <= order <= MAX_CLIQUE_SIZE:
        raise ValueError(f"a clique has 1 to {MAX_CLIQUE_SIZE} sites, not {order}")
    table = np.zeros((2,) * order)
    table[(1,) * order] = 1
    return make_read_only(table)


@cache
def agreement(order: int = 2) -> Array:
    """Return the potential that is 1 when all `order` sites are in the same state, and otherwise 0.

    Parameters
    ----------
    order : int
        The number of sites in the clique, from 1 to 16.

    Examples
    --------
    >>> from mrftext.theory import agreement
    >>> agreement()
    array([[1., 0.],
           [0., 1.]])
    """
    return make_read_only(product(order) + np.flip(product(order)))


def moebius(table: Array) -> Array:
    """Return the coefficients of the multilinear polynomial in 0/1 variables that interpolates `table`.

    This is Möbius inversion (book: *The Hammersley–Clifford theorem*).

    Parameters
    ----------
    table : ndarray of shape (2, ..., 2)
        The value at each configuration.

    Returns
    -------
    ndarray of float
        Entry ``[1, 0, 1]`` multiplies ``x1 * x3``, and so on.

    Examples
    --------
    Two sites agree when 1 - x1 - x2 + 2 x1 x2 is 1:

    >>> from mrftext.theory import agreement, moebius
    >>> moebius(agreement())
    array([[ 1., -1.],
           [-1.,  2.]])
    """
    coefficients = np.array(table, dtype=float, order="C")  # in any other order, reshape would copy
    for axis in range(coefficients.ndim):
        halves = coefficients.reshape(2**axis, 2, -1)
        halves[:, 1] -= halves[:, 0]
    return coefficients


def list_potential_monomials(table: Array) -> list[tuple[tuple[int, ...], float]]:
    """Return the non-zero monomials of a potential, as the positions multiplied and the coefficient.

    Examples
    --------
    >>> from mrftext.theory.potentials import agreement, list_potential_monomials
    >>> list_potential_monomials(agreement())
    [((), 1.0), ((1,), -1.0), ((0,), -1.0), ((0, 1), 2.0)]
    """
    order = table.ndim
    # Cancellation leaves rounding error in coefficients that should be 0, which would count as interactions.
    tolerance = 2**order * 2.3e-16 * float(np.abs(table).max())
    return [
        (tuple(position for position in range(order) if bit_mask >> (order - 1 - position) & 1), value)
        for bit_mask, value in enumerate(moebius(table).ravel().tolist())
        if abs(value) > tolerance
    ]
