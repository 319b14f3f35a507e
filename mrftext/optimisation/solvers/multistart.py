"""Search for all the local maxima of an objective that is not concave (book: *Autologistic regression*).

Newton's method converges to the maximum of the basin in which it starts. A linear model's objective has one
basin; any other may have several, since very different parameters can give almost the same polynomial. So
after the first run, each parameter that enters non-linearly is displaced in both directions, and the run is
repeated. If that finds another maximum, the highest are reflected in each of those parameters to give more
starts. No finite search proves that it has found the global maximum. The search is deterministic, and
independent of the parameter values of the model that was passed in.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product

import numpy as np

from mrftext._arguments import Array
from mrftext.errors import ConvergenceError, MRFError, NoEstimateError
from mrftext.optimisation.solvers.newton import (
    Maximum,
    Objective,
    ObjectiveEvaluation,
    ObjectiveScale,
    maximise_objective,
)

#: Two maxima are duplicates if no parameter differs by more than this many units.
_DUPLICATE_TOLERANCE = 0.01
#: Maxima whose values agree to this relative tolerance are tied, and the first one found ranks highest.
_TIE_TOLERANCE = 1e-11
#: The displacement of a restart, in units. For a regression coefficient, that is 3 in log-odds.
_RESTART_DISTANCE = 1.5
#: If there are several maxima, this many of the highest are reflected to give more starts.
_REFLECTED_MAXIMUM_COUNT = 2


class KnownMaximumError(Exception):
    """A run is converging to a maximum that an earlier run found, or cannot reach its value."""


def search_maxima(
    objective: Objective, scale: ObjectiveScale, is_nonlinear: Array, starts: Iterable[Array] = ()
) -> Maximum:
    """Return the highest maximum found, with the lower ones attached.

    Parameters
    ----------
    objective, scale
        As for `maximise_objective`.
    is_nonlinear : ndarray of bool
        Whether each parameter enters non-linearly.
    starts : list of ndarray
        The first starting points. By default, the origin.

    Raises
    ------
    NoEstimateError, ConvergenceError
        If a run that failed reached a higher value than every run that converged.

    Examples
    --------
    >>> import numpy as np
    >>> from mrftext.optimisation.solvers.multistart import search_maxima
    >>> from mrftext.optimisation.solvers.newton import ObjectiveEvaluation, ObjectiveScale
    >>> def evaluate_quartic(theta):
    ...     [t] = theta
    ...     value = 0.1 * t - (t**2 - 1) ** 2
    ...     gradient = np.array([0.1 - 4 * t * (t**2 - 1)])
    ...     hessian = np.array([[4 - 12 * t**2]])
    ...     return ObjectiveEvaluation(value, gradient, np.array([[8.0]]), hessian + 8)
    >>> best = search_maxima(evaluate_quartic, ObjectiveScale(["t"], np.ones(1), 1), np.array([True]))
    >>> best.theta.round(2), best.other_maxima[0].theta.round(2)
    (array([1.01]), array([-0.99]))
    """
    state = _MultistartState(objective, scale)
    origin = np.zeros(len(is_nonlinear))
    restarts = generate_restarts(state.maxima, scale.units, is_nonlinear, origin)
    for start in chain(list(starts) or [origin], restarts):
        state.run_newton(start)
    return state.select_result()


def generate_restarts(
    maxima: Sequence[Maximum], units: Array, is_displaced: Array, default_theta: Array
) -> Iterator[Array]:
    """Yield the further starts of a search. Between them, the caller appends each new maximum to `maxima`.

    Where `is_displaced` is false, a parameter has its value at the best maximum, or else in `default_theta`.
    """
    axes = np.eye(len(is_displaced))[is_displaced]
    centre = np.where(is_displaced, 0, select_best_maximum(maxima, units).theta if maxima else default_theta)
    for axis in (*axes, *-axes):
        yield centre + _RESTART_DISTANCE * units * axis
    if maxima and (best := select_best_maximum(maxima, units)).other_maxima:
        for maximum, axis in product([best, *best.other_maxima][:_REFLECTED_MAXIMUM_COUNT], axes):
            yield maximum.theta * (1 - 2 * axis)


def select_best_maximum(maxima: Sequence[Maximum], units: Array) -> Maximum:
    """Return the highest of `maxima`, with the other distinct ones attached in decreasing order of value."""

    def count_higher_maxima(maximum: Maximum) -> int:
        return sum(_is_higher(other.value, maximum.value) for other in maxima)

    distinct_maxima: list[Maximum] = []
    # Tied maxima stay in the order in which they were found, so that rounding cannot reorder them.
    for maximum in sorted(maxima, key=count_higher_maxima):
        distances = (
            np.abs((maximum.theta - other.theta) / units).max(initial=0) for other in distinct_maxima
        )
        if all(distance > _DUPLICATE_TOLERANCE for distance in distances):
            distinct_maxima.append(maximum)
    return distinct_maxima[0]._replace(other_maxima=tuple(distinct_maxima[1:]))


class _MultistartState:
    """The local maxima found so far, and the failed run that reached the highest value."""

    def __init__(self, objective: Objective, scale: ObjectiveScale) -> None:
        self._objective = objective
        self._scale = scale
        self.maxima: list[Maximum] = []
        self._failure: MRFError | None = None
        self._failure_value = -np.inf

    def run_newton(self, start: Array) -> None:
        """Maximise from `start`, and stop early in the basin of a known maximum."""
        evaluations: list[ObjectiveEvaluation] = []

        def evaluate_objective(theta: Array) -> ObjectiveEvaluation:
            evaluation = self._objective(theta)
            evaluations.append(evaluation)
            if any(is_in_basin(maximum, theta, evaluation, self._scale.units) for maximum in self.maxima):
                raise KnownMaximumError
            return evaluation

        try:
            stationary_point = maximise_objective(evaluate_objective, self._scale, start)
        except KnownMaximumError:
            return
        except (NoEstimateError, ConvergenceError) as error:
            max_value = max((evaluation.value for evaluation in evaluations), default=-np.inf)
            if self._failure is None or _is_higher(max_value, self._failure_value):
                self._failure = error
                self._failure_value = max_value
            return
        direction = find_saddle_direction(evaluations[-1], self._scale)
        if direction is None:
            self.maxima.append(stationary_point)
        else:
            self.run_newton(stationary_point.theta + direction)

    def select_result(self) -> Maximum:
        """Return the highest maximum, or raise the error of a failed run that reached a higher value."""
        if self._failure is not None and not self.maxima:
            raise self._failure
        best = select_best_maximum(self.maxima, self._scale.units)
        if self._failure is not None and _is_higher(self._failure_value, best.value):
            raise self._failure
        return best


def find_saddle_direction(evaluation: ObjectiveEvaluation, scale: ObjectiveScale) -> Array | None:
    """Return a short ascent step from a stationary point that is a saddle, or else None.

    A run that starts on an axis of symmetry can converge to such a point.
    """
    curvatures, directions = np.linalg.eigh(evaluation.curvature * np.outer(scale.units, scale.units))
    return (
        0.1 * scale.units * directions[:, 0] if curvatures.min(initial=0) < -1e-6 * scale.site_count else None
    )


def is_in_basin(maximum: Maximum, theta: Array, evaluation: ObjectiveEvaluation, units: Array) -> bool:
    """Return whether `maximum` is within a unit and no lower, and Newton's step would halve the distance."""
    displacement = (theta - maximum.theta) / units
    distance = np.abs(displacement).max(initial=0)
    if distance > 1 or _is_higher(evaluation.value, maximum.value):
        return False
    curvatures, directions = np.linalg.eigh(evaluation.curvature * units * units[:, None])
    if curvatures.min(initial=1) <= 0:
        return False
    step = directions @ (evaluation.gradient * units @ directions / curvatures)
    return bool(np.abs(displacement + step).max(initial=0) <= distance / 2)


def _is_higher(value: float, reference: float) -> bool:
    return value > reference + _TIE_TOLERANCE * (1 + abs(reference))
