r"""The recursion for any lag-r model (book: *The lag-r factorisation*; thesis, section 4.4).

If :math:`q(x) = q_0(x_{0:r}) \, q_1(x_{1:r+1}) \cdots q_{d-1}(x_{d-1:n-1})`, the variables can be
summed out one at a time. Starting from :math:`Q_0 = 1`,

.. math::

    Q_{t+1}(x_{t+1:t+r}) = \sum_{x_t} q_t(x_{t:t+r}) \, Q_t(x_{t:t+r-1}),
    \qquad Z = \sum_{x_{d:n-1}} Q_d(x_{d:n-1}).

The method is that of Reeves and Pettitt (2004). The variables may have any finite numbers of states.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array
from mrftext._memory import check_memory
from mrftext.theory.fields import find_first_index


def lag_log_partition(log_factors: Iterable[ArrayLike]) -> float:
    """Return log Z for a product of factors, each of which depends on r + 1 consecutive variables.

    Parameters
    ----------
    log_factors : iterable of array_like
        The logarithm of each factor, in order. Factor t has one axis for each of x_t, ..., x_{t+r}, whose
        length is that variable's number of states. An entry of ``-inf`` forbids a combination. Only one
        factor is in memory at a time, so a generator can supply a chain of any length.

    Returns
    -------
    float
        It is ``-inf`` if every configuration is forbidden.

    References
    ----------
    Reeves, R. and Pettitt, A. N. (2004). Efficient recursions for general factorisable models. Biometrika.

    The book's chapter *The lag-r factorisation*.

    Examples
    --------
    Count the strings of ten binary digits in which no two ones are adjacent.

    >>> import math
    >>> from mrftext import lag_log_partition
    >>> log_factor = [[0, 0], [0, -math.inf]]
    >>> round(math.exp(lag_log_partition([log_factor] * 9)))
    144
    """
    log_table: Array | None = None
    log_scale = 0.0
    compensation = 0.0
    for t, values in enumerate(log_factors):
        log_factor = _validate_factor(values, t, log_table)
        joint = log_factor if log_table is None else log_factor + log_table[..., np.newaxis]
        log_table = _sum_out_first_axis(joint)
        # Subtract the maximum to keep log_table near 0, where doubles are dense. Kahan summation of the
        # maxima prevents rounding errors from accumulating along the chain.
        maximum = float(log_table.max())
        if maximum > -math.inf:
            log_table = log_table - maximum
            increment = maximum + compensation
            compensation = increment - ((log_scale + increment) - log_scale)
            log_scale += increment
    if log_table is None:
        raise ValueError("log_factors contains no factors; a generator can be iterated only once")
    return log_scale + float(_sum_out_first_axis(log_table.ravel()))


def _sum_out_first_axis(log_values: Array) -> Array:
    """Return log(sum(exp(log_values))) over the first axis, without overflow."""
    maximum = log_values.max(axis=0)
    maximum = np.where(maximum > -np.inf, maximum, 0)  # -inf minus -inf would be NaN
    with np.errstate(divide="ignore", under="ignore"):
        return np.log(np.exp(log_values - maximum).sum(axis=0)) + maximum


def _validate_factor(values: ArrayLike, t: int, log_table: Array | None) -> Array:
    """Return factor `t` as floats, or raise if it is invalid or its shape does not match `log_table`."""
    factor = np.asarray(values)
    if factor.dtype.kind not in "biuf":
        raise TypeError(f"log_factors[{t}] must be an array of real numbers, not of {factor.dtype}")
    if not factor.ndim or not factor.size:
        raise ValueError(
            f"log_factors[{t}] has shape {factor.shape}, but needs an axis for each of its variables "
            "and an entry for each state"
        )
    if log_table is not None and factor.shape[:-1] != log_table.shape:
        raise ValueError(
            f"log_factors[{t}] has shape {factor.shape}, but must have the axes {log_table.shape} that it "
            "shares with the previous factor, followed by one more axis"
        )
    check_memory(32 * factor.size, f"a factor of {factor.size:,} entries", "find an order with a smaller lag")
    if not factor.max() < np.inf:
        index = find_first_index(~(factor < np.inf))
        raise ValueError(
            f"log_factors[{t}] must be finite or -inf, but has {factor[tuple(index)]} at {index}"
        )
    return factor.astype(float, copy=False)
