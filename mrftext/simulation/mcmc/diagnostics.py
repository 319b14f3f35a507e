"""Convergence and mixing diagnostics for Markov chains (book: *Simulation*).

Every function takes ``values[chain, time, ...]``, or a one-dimensional series for one chain. Further axes
index separate quantities, and the result has a value for each.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array, validate_integer
from mrftext.errors import ConvergenceError

#: An estimate of tau is reliable if each chain, and all chains together, are this many times as long as tau.
MIN_CHAIN_LENGTH_IN_TAU = 10
MIN_TOTAL_LENGTH_IN_TAU = 50


def r_hat(values: ArrayLike) -> Array:
    """Return the split R-hat, which is near 1 if the chains have converged to the same distribution.

    Each chain is split in two. R-hat is the pooled standard deviation over that within the halves.

    Parameters
    ----------
    values : array_like
        Indexed ``[chain, time, ...]``, or ``[time]``.

    Returns
    -------
    ndarray
        One value for each quantity. It is 1 if all values are equal, and infinite for chains that are
        constant at different values.

    References
    ----------
    The book's chapter *Simulation*.

    Examples
    --------
    Four halves with variance 1 and means 0, 0, 2 and 2 give the square root of 1 + 4/3:

    >>> import numpy as np
    >>> from mrftext.simulation import r_hat
    >>> noise = np.random.default_rng(1).normal(size=(2, 1_000_000))
    >>> float(r_hat(noise).round(2)), float(r_hat(noise + [[0], [2]]).round(2))
    (1.0, 1.53)
    """
    series = _validate_series(values)
    half_length = series.shape[1] // 2
    halves = np.concatenate([series[:, :half_length], series[:, -half_length:]])
    within_variance = halves.var(axis=1, ddof=1).mean(axis=0)
    between_variance = halves.mean(axis=1).var(axis=0, ddof=1)
    pooled_variance = within_variance * (half_length - 1) / half_length + between_variance
    ratio = np.where(pooled_variance > 0, np.inf, 1.0)
    return np.sqrt(np.divide(pooled_variance, within_variance, out=ratio, where=within_variance > 0))


def autocorrelation(values: ArrayLike, lags: int | None = None) -> Array:
    """Return the autocorrelation at lags 0, 1, 2, ...

    All chains are centred on their common mean, so it does not decay to 0 if their own means differ.

    Parameters
    ----------
    values : array_like
        Indexed ``[chain, time, ...]``, or ``[time]``.
    lags : int, optional
        The maximum lag. By default, and at most, the length of a chain minus 1.

    Returns
    -------
    ndarray
        Indexed ``[lag, ...]``. It is NaN for a constant quantity.

    Examples
    --------
    >>> from mrftext.simulation import autocorrelation
    >>> autocorrelation([1, 1, 0, 0], lags=2)
    array([ 1.  ,  0.25, -0.5 ])
    """
    series = _validate_series(values)
    length = series.shape[1]
    lag_count = length if lags is None else min(length, validate_integer("lags", lags) + 1)
    # Zero-padding to twice the length makes the circular correlation equal to the linear one.
    padded_length = 1 << (2 * length - 1).bit_length()
    power = np.abs(np.fft.rfft(series - series.mean(axis=(0, 1)), padded_length, axis=1)) ** 2
    covariance = np.fft.irfft(power.sum(axis=0), padded_length, axis=0)[:lag_count]
    return covariance / np.where(covariance[0] > 0, covariance[0], np.nan)


def autocorrelation_time(values: ArrayLike, *, check: bool = True) -> Array:
    """Return tau = 1 + 2 (rho_1 + rho_2 + ...), the number of steps for each effectively independent draw.

    The estimates at large lags are dominated by noise. So the terms are summed in pairs, each pair is limited
    to the previous one, and the sum stops at the first that is not positive (Geyer's initial monotone
    sequence).

    Parameters
    ----------
    values : array_like
        Indexed ``[chain, time, ...]``, or ``[time]``.
    check : bool
        Whether to raise if the chains are too short. Short chains underestimate tau.

    Returns
    -------
    ndarray
        One value for each quantity, and NaN for a constant one.

    Raises
    ------
    ConvergenceError
        Unless each chain has at least 10 tau steps, and all of them together 50 tau.

    References
    ----------
    The book's chapter *Simulation*.

    Examples
    --------
    Repeating each independent value five times gives tau = 5:

    >>> import numpy as np
    >>> from mrftext.simulation import autocorrelation_time
    >>> noise = np.random.default_rng(1).normal(size=100_000)
    >>> float(autocorrelation_time(noise.repeat(5)).round())
    5.0
    """
    series = _validate_series(values)
    chain_count, length = series.shape[:2]
    rho = autocorrelation(series)
    pair_sums = rho[:-1:2] + rho[1::2]
    tau = 2 * np.minimum.accumulate(pair_sums).clip(0).sum(axis=0) - 1
    # For values that alternate, noise can reduce the sum to 0, which would imply a standard error of 0.
    tau = np.maximum(tau, 1 / math.log10(10 + chain_count * length))
    max_tau = compute_max_measurable_time(chain_count, length)
    if check and (tau > max_tau).any():
        raise ConvergenceError(
            f"the autocorrelation time is at least {np.nanmax(tau):.3g}, but {chain_count} × {length:,} "
            f"steps can measure at most {max_tau:.3g}; run for longer, discard the burn-in, or pass "
            "check=False for a probable underestimate"
        )
    return tau


def effective_sample_size(values: ArrayLike, *, check: bool = True) -> Array:
    """Return the number of independent draws whose mean would have the same variance as that of `values`.

    Parameters
    ----------
    values, check
        As for `autocorrelation_time`.

    Returns
    -------
    ndarray
        For each quantity, the number of values divided by their `autocorrelation_time`.

    Examples
    --------
    >>> import numpy as np
    >>> from mrftext.simulation import effective_sample_size
    >>> noise = np.random.default_rng(1).normal(size=(4, 25_000))
    >>> float(effective_sample_size(noise.repeat(5, axis=1)).round(-4))
    100000.0
    """
    series = _validate_series(values)
    return series.shape[0] * series.shape[1] / autocorrelation_time(series, check=check)


def compute_max_measurable_time(chain_count: int, length: int) -> float:
    """Return the maximum tau that `chain_count` chains of `length` steps estimate reliably."""
    return min(length / MIN_CHAIN_LENGTH_IN_TAU, chain_count * length / MIN_TOTAL_LENGTH_IN_TAU)


def _validate_series(values: ArrayLike) -> Array:
    """Return ``values[chain, time, ...]`` minus its first value, so that a constant is exactly 0."""
    array = np.asarray(values, dtype=float)
    series = array[None] if array.ndim == 1 else array
    if series.ndim < 2 or series.shape[1] < 4 or not len(series):
        raise ValueError(f"expected values[chain, time] with at least 4 time steps, not shape {array.shape}")
    if not np.isfinite(series).all():
        raise ValueError(f"values must be finite, but contains {series[~np.isfinite(series)][0]}")
    return series - series[0, 0]
