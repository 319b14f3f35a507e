"""Covariances by finite differences of the means (book: *Contraction*).

Adding t × S to log q changes the mean of T at the rate Cov(S, T). A step is measured in standard errors: it
is a given fraction of 1 / sd(S).
"""

import math
from collections.abc import Sequence

import numpy as np

from mrftext._arguments import Array
from mrftext.errors import ConvergenceError
from mrftext.recursions.contraction.boundary_sweep import BoundarySweep
from mrftext.recursions.contraction.refinement import REMEDY, iterate_refinements
from mrftext.recursions.contraction.spin_model import SpinExpectations, SpinLatticeModel

#: The step for a confirmed covariance, and the longer one that the errors of a coarse sweep need.
CONFIRMED_STEP = 2e-3
COARSE_STEP = 0.02
#: The largest disagreement between two directions, relative to the standard deviations.
MAX_DISAGREEMENT = 2e-4


def estimate_coarse_covariance(
    sweep: BoundarySweep, statistics: Sequence[SpinLatticeModel], deviations: Array | None
) -> Array:
    """Return the covariance from forward differences of one sweep, given an estimate of the `deviations`."""
    scales = _compute_uniform_deviations(statistics)
    steps = COARSE_STEP / (scales if deviations is None else np.maximum(deviations, 0.05 * scales))
    [derivatives] = _differentiate_means([sweep], statistics, steps, np.ones(len(steps), bool), COARSE_STEP)
    return (derivatives + derivatives.T) / 2


def compute_confirmed_covariance(
    check_sweep: BoundarySweep, sweep: BoundarySweep, statistics: Sequence[SpinLatticeModel], max_bond: int
) -> Array:
    """Average a forward difference of `sweep` and a backward one of `check_sweep`, once they agree."""
    steps = CONFIRMED_STEP / _compute_uniform_deviations(statistics)
    refinements = iterate_refinements(sweep, max_bond)
    is_pending = np.ones(len(steps), bool)
    derivatives = None
    has_shortened = False
    while True:
        derivatives = _differentiate_means(
            [sweep, check_sweep], statistics, steps, is_pending, CONFIRMED_STEP, derivatives
        )
        deviations = _extract_deviations(derivatives, statistics)
        differences = np.abs(derivatives[0] - derivatives[1]) / np.outer(deviations, deviations)
        disagreements = differences.max(axis=1)
        is_pending = ~(disagreements <= MAX_DISAGREEMENT)
        if not is_pending.any():
            return (derivatives.mean(axis=0) + derivatives.mean(axis=0).T) / 2
        if has_shortened:  # the cause is not skewness, so it is truncation
            check_sweep = sweep
            sweep = next(refinements, sweep)
            if check_sweep is sweep:
                raise ConvergenceError(
                    f"the covariances from two sweep directions differ by more than {MAX_DISAGREEMENT:g} of "
                    f"sd_i × sd_j with max_bond={max_bond}; {REMEDY}"
                )
            is_pending[:] = True
        else:
            steps[is_pending] *= np.fmax(MAX_DISAGREEMENT / 2 / disagreements[is_pending], 0.02)
        has_shortened = not has_shortened


def _differentiate_means(
    sweeps: Sequence[BoundarySweep],
    statistics: Sequence[SpinLatticeModel],
    steps: Array,
    is_pending: Array,
    relative_step: float,
    derivatives: Array | None = None,
) -> Array:
    """Return ``derivatives[sweep, displaced statistic, mean]``, with the pending rows recomputed.

    The first sweep steps forwards and the second backwards. An overlong step is shortened in place.
    """
    derivatives = np.empty((len(sweeps), len(steps), len(steps))) if derivatives is None else derivatives
    while is_pending.any():
        for index in np.flatnonzero(is_pending).tolist():
            for rows, sweep, step in zip(derivatives, sweeps, (steps[index], -steps[index])):
                displaced = BoundarySweep(sweep.model.add_scaled_model(step, statistics[index]), sweep.plan)
                changes = map(np.subtract, displaced.moments[0], sweep.moments[0], strict=True)
                change = SpinExpectations(*changes)
                rows[index] = [statistic.compute_expectation(change) / step for statistic in statistics]
        deviations = _extract_deviations(derivatives, statistics)
        is_pending = steps * deviations > 5 * relative_step
        steps[is_pending] = relative_step / deviations[is_pending]
    return derivatives


def _extract_deviations(derivatives: Array, statistics: Sequence[SpinLatticeModel]) -> Array:
    """Return the standard deviations, with a floor that allows for rounding."""
    variances = np.abs(derivatives.mean(axis=0).diagonal())
    return np.sqrt(variances) + 1e-3 * _compute_uniform_deviations(statistics)


def _compute_uniform_deviations(statistics: Sequence[SpinLatticeModel]) -> Array:
    """Return the standard deviations under the uniform distribution, or 1 for a constant."""
    return np.array([math.sqrt(sum(np.sum(a**2) for a in each.arrays)) or 1.0 for each in statistics])
