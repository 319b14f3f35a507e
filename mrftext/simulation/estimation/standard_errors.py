"""The standard error of a mean over draws, when a rare outcome may not have been drawn (book: *Simulation*).

The sample variance of n equal values is 0, yet an outcome of probability up to a few times 1/n can easily be
absent from them. So the sum of squares gains a few pseudo-observations of such an outcome. For counts, four
of them give about the coverage of the score interval. Their effect decreases as the sample variance grows.
"""

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array
from mrftext.theory.polynomial import Polynomial

PSEUDO_OBSERVATION_COUNT = 4


def compute_standard_error(variance: ArrayLike, unobserved_deviation: ArrayLike, draw_count: int) -> Array:
    """Return the standard error of a mean, allowing for an undrawn outcome at `unobserved_deviation` from it.

    Examples
    --------
    >>> from mrftext.simulation.estimation.standard_errors import compute_standard_error
    >>> float(compute_standard_error(0.0, 1.0, 1000))
    0.002
    """
    unobserved_variance = PSEUDO_OBSERVATION_COUNT * np.square(unobserved_deviation) / draw_count
    return np.sqrt((variance + unobserved_variance) / draw_count)


def compute_log_odds_bounds(polynomial: Polynomial) -> tuple[Array, Array]:
    """Return a lower and an upper bound on the log-odds of each site, whatever the states of the others."""
    sites = polynomial.sites
    bounds = np.zeros((2, *sites.shape))
    for term in polynomial.terms:
        coefficient = sites.align(term.cliques, term.coefficient)
        coefficient = np.broadcast_to(coefficient, sites.gather(term.cliques, bounds[0])[0].shape)
        for position in range(term.order):
            changes = np.diff(term.potential, axis=position)
            scaled_min = coefficient * changes.min()
            scaled_max = coefficient * changes.max()
            extremes = np.stack([np.minimum(scaled_min, scaled_max), np.maximum(scaled_min, scaled_max)])
            sites.scatter(term.cliques, position, extremes, bounds)
    return bounds[0], bounds[1]


def compute_max_flip_change(polynomial: Polynomial) -> float:
    """Return an upper bound on the absolute change in `polynomial` when one free site flips."""
    return float(np.abs(compute_log_odds_bounds(polynomial)).max(axis=0)[polynomial.free].max(initial=0))
