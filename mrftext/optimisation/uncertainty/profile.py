"""The profile of an objective: its maximum over the other parameters (book: *The likelihood*).

The work is done in whitened coordinates, in which the information at the maximum is the identity. The
first is the distance of the profiled parameter from its estimate, in standard errors. The rest, the
nuisance coordinates, leave that parameter unchanged.

The surface supplies only values and gradients. Curvature comes from differences of gradients, and
only when the previous curvature is out of date.
"""

import math
from typing import NamedTuple

import numpy as np

from mrftext._arguments import Array
from mrftext._parallel import Job
from mrftext.errors import ConvergenceError
from mrftext.optimisation.uncertainty.surface import Surface

MAX_ITERATIONS = 100
#: A root search ends with a Newton step below this fraction of the distance, leaving about its square.
ROOT_TOLERANCE = 0.04
#: The gain in log-likelihood that may be predicted, not evaluated, at an endpoint of an interval.
GAIN_TOLERANCE = 0.02
#: The step of a difference of gradients, in local standard errors.
DIFFERENCE_STEP = 0.1
#: The smallest curvature that Newton's method divides by, relative to that at the maximum.
MIN_CURVATURE = 1e-6
#: In log-odds. Beyond the first distance a constant profile, and beyond the second any, has no endpoint.
PLATEAU_DISTANCE = 6.0
MAX_DISTANCE = 50.0


class ProfilePoint(NamedTuple):
    """An evaluation in whitened coordinates, with the information found at `information_coordinates`."""

    coordinates: Array
    value: float
    gradient: Array
    information: Array
    information_coordinates: Array


def compute_whitening(information: Array, functional: Array) -> Array:
    """Return columns in which `information` is the identity, of which only the first changes `functional`.

    Examples
    --------
    >>> import numpy as np
    >>> from mrftext.optimisation.uncertainty.profile import compute_whitening
    >>> compute_whitening(np.diag([4.0, 25.0]), np.array([0.0, 1.0]))[:, 0].round(9) + 0
    array([0. , 0.2])
    """
    root = np.linalg.inv(np.linalg.cholesky(information)).T
    rotation = np.linalg.qr((functional @ root)[:, None], mode="complete")[0]
    axes = root @ rotation
    return np.asarray(axes * np.sign(functional @ axes[:, 0]))


class Profile:
    """The profile of a surface along one linear function of its parameters.

    Parameters
    ----------
    surface : Surface
    theta : ndarray
        A local maximum.
    value : float
        The value of the surface there.
    information : ndarray
        An approximation of minus the Hessian there.
    functional : ndarray
        The profiled parameter is ``functional @ theta``. A parameter of the noise must appear alone.
    job : Job
        Lets the progress bar appear between evaluations.
    """

    def __init__(
        self, surface: Surface, theta: Array, value: float, information: Array, functional: Array, job: Job
    ) -> None:
        self._surface = surface
        self._functional = functional
        self._job = job
        self._centre = surface.compute_position(theta)
        jacobian = surface.compute_jacobian(theta)
        self._axes = compute_whitening(information * np.outer(jacobian, jacobian), functional)
        self._standard_error = float(functional @ self._axes[:, 0])
        self._index = int(np.abs(functional).argmax())  # selects the range and the transformation
        self._upper_bound = float(surface.upper_bounds[self._index])
        origin = np.zeros(len(theta))
        self._start = ProfilePoint(origin, value, origin, np.eye(len(theta)), origin)

    def find_maximum(self, tolerance: float) -> tuple[Array, float]:
        """Return the parameters and value of the nearby maximum, if `theta` was only an approximation."""
        point = self._evaluate_point(self._start.coordinates, self._start)
        point, step = self._maximise_nuisance(point, 0, tolerance)
        return self._compute_theta(point.coordinates + step), float(point.value + point.gradient @ step / 2)

    def trace_curve(self, values: Array, tolerance: float) -> Array:
        """Return a row of maximising parameters for each of the sorted `values` of the profiled one."""
        distances = np.array([self._compute_distance(value) for value in values])
        # A bound of the range is replaced by a point just inside it.
        max_distance = PLATEAU_DISTANCE * 2 / self._standard_error
        distances = np.nan_to_num(distances, neginf=-max_distance, posinf=max_distance)
        distances = np.minimum(distances, (1 - 1e-6) * self._compute_distance(self._upper_bound))
        thetas = np.empty((len(values), len(self._centre)))
        for indices in np.flatnonzero(distances < 0)[::-1], np.flatnonzero(distances >= 0):
            point = self._start
            for index in indices:
                while point.coordinates[0] != distances[index]:
                    point = self._advance_point(point, distances[index])
                    point = self._maximise_nuisance(point, 1, tolerance)[0]
                thetas[index] = self._compute_theta(point.coordinates)
                self._job.report_progress(1)
        return thetas

    def find_endpoint(self, sign: int, cutoff: float) -> float:
        """Return the value of the parameter, on the side `sign`, where the profile has decreased by `cutoff`.

        This is Newton's method on the logarithm of the signed root of the likelihood ratio, against the
        logarithm of the distance. One step is exact for a quadratic profile, and also for a linear one.
        """
        boundary = self._compute_distance(self._upper_bound) if sign > 0 else math.inf
        inner_distance = 0.0
        outer_distance = math.inf
        point = self._start
        target = math.sqrt(2 * cutoff)
        for _ in range(MAX_ITERATIONS):
            point = self._advance_point(point, sign * min(target, 0.999 * boundary))
            point, step = self._maximise_nuisance(point, 1, GAIN_TOLERANCE, self._start.value - cutoff)
            distance = abs(point.coordinates[0])
            deficit = self._start.value - point.value - point.gradient @ step / 2
            slope = -sign * (point.gradient[0] - point.information[0] @ step)
            if deficit >= cutoff:
                outer_distance = distance
            elif distance >= 0.999 * boundary:
                return self._upper_bound
            elif outer_distance == math.inf and self._is_unbounded(distance, slope):
                return self._compute_parameter(sign * math.inf)
            else:
                inner_distance = distance
            target = _extrapolate_distance(distance, deficit, slope, cutoff)
            if abs(target - distance) < ROOT_TOLERANCE * distance and abs(deficit - cutoff) < 0.2 * cutoff:
                return self._compute_parameter(sign * min(target, boundary))
            if not inner_distance < target < outer_distance:
                target = (
                    (inner_distance + outer_distance) / 2 if outer_distance < math.inf else 2 * inner_distance
                )
            if outer_distance - inner_distance < ROOT_TOLERANCE**2 * distance:
                return self._compute_parameter(sign * target)
        raise ConvergenceError(
            f"the profile likelihood did not decrease by {cutoff:.3g} in {MAX_ITERATIONS} steps; "
            f"it reached {self._surface.parameters.build_model(self._compute_theta(point.coordinates))}"
        )

    def _is_unbounded(self, distance: float, slope: float) -> bool:
        """Return whether a profile that is still above the cutoff at `distance` will stay there."""
        log_odds = distance * self._standard_error / np.linalg.norm(self._functional * self._surface.units)
        is_plateau = log_odds > PLATEAU_DISTANCE and abs(slope * distance) < GAIN_TOLERANCE
        return bool(is_plateau or log_odds > MAX_DISTANCE) and not self._surface.is_concave

    def _advance_point(self, point: ProfilePoint, distance: float) -> ProfilePoint:
        """Step along the ridge's tangent towards `distance`, halving the step if it leaves the ridge."""
        change = distance - point.coordinates[0]
        tangent = -_solve_information(point.information, point.information[0], 1)
        tangent[0] = 1
        correction = _solve_information(point.information, point.gradient, 1)
        step = self._limit_step(point, change * tangent + correction)
        for _ in range(MAX_ITERATIONS):
            coordinates = point.coordinates + step
            if step[0] == change:
                coordinates[0] = distance  # exactly, despite rounding
            candidate = self._evaluate_point(coordinates, point)
            allowed_loss = 4 + 2 * abs(point.gradient[0] * step[0]) + step[0] ** 2
            if candidate.value > point.value - allowed_loss:
                return candidate
            step = step / 2
        raise ConvergenceError(f"the likelihood is not finite near {self._compute_theta(point.coordinates)}")

    def _maximise_nuisance(
        self, point: ProfilePoint, start_index: int, tolerance: float, threshold: float | None = None
    ) -> tuple[ProfilePoint, Array]:
        """Maximise over the coordinates from index `start_index`, and return a point and the remaining step.

        The remaining gain is below `tolerance`, or else too small to affect a comparison with `threshold`.
        """
        previous_gain = math.inf
        for _ in range(MAX_ITERATIONS):
            step = _solve_information(point.information, point.gradient, start_index)
            gain = point.gradient @ step / 2
            margin = 0 if threshold is None else min(0.15 * abs(point.value + gain - threshold), 0.3)
            allowed_gain = max(tolerance, margin)
            drift = np.linalg.norm(point.coordinates - point.information_coordinates)
            is_stale = drift > 0.15 * max(2, np.linalg.norm(point.coordinates)) or gain > previous_gain / 4
            if is_stale and gain > allowed_gain / 100:
                point = self._update_information(point, start_index)
                step = _solve_information(point.information, point.gradient, start_index)
                gain = point.gradient @ step / 2
            if gain < allowed_gain:
                return point, step
            candidate = self._search_line(point, self._limit_step(point, step))
            if candidate is None:  # the gain is below the surface's error, or lies outside the range
                return point, np.zeros_like(step)
            point = candidate
            previous_gain = gain
        raise ConvergenceError(
            f"the maximisation over the nuisance parameters did not converge in {MAX_ITERATIONS} steps; "
            f"it reached {self._surface.parameters.build_model(self._compute_theta(point.coordinates))}"
        )

    def _search_line(self, point: ProfilePoint, step: Array) -> ProfilePoint | None:
        """Return a higher point along `step`, or None if there is none."""
        for _ in range(12):
            candidate = self._evaluate_point(point.coordinates + step, point)
            if candidate.value > point.value + 0.1 * point.gradient @ step:
                return candidate
            step = step / 3
        return None

    def _limit_step(self, point: ProfilePoint, step: Array) -> Array:
        """Shorten a step to 1 in log-odds, or to the distance already covered if that is more."""
        covered_distance = np.abs(self._axes @ point.coordinates / self._surface.units).max()
        length = np.abs(self._axes @ step / self._surface.units).max()
        return step if length <= max(1, covered_distance) else step * max(1, covered_distance) / length

    def _update_information(self, point: ProfilePoint, start_index: int) -> ProfilePoint:
        """Recompute the rows of the information from index `start_index`, by differences of the gradient."""
        curvatures, directions = _decompose_information(point.information, start_index)
        columns = np.empty((len(point.gradient), len(curvatures)))
        for index, curvature in enumerate(curvatures):
            direction = np.append(np.zeros(start_index), directions[:, index])
            log_odds = np.abs(self._axes @ direction / self._surface.units).max()
            size = min(DIFFERENCE_STEP / math.sqrt(curvature), 0.05 / log_odds)
            if not self._surface.is_in_domain(self._compute_theta(point.coordinates + size * direction)):
                size = -size
            shifted = self._evaluate_point(point.coordinates + size * direction, point, is_nearby=True)
            columns[:, index] = (point.gradient - shifted.gradient) / size
        information = point.information.copy()
        information[:, start_index:] = columns @ directions.T
        information[start_index:, :start_index] = information[:start_index, start_index:].T
        information = (information + information.T) / 2
        return point._replace(information=information, information_coordinates=point.coordinates)

    def _evaluate_point(
        self, coordinates: Array, previous: ProfilePoint, is_nearby: bool = False
    ) -> ProfilePoint:
        """Evaluate the surface, and keep the information of `previous`. Out of range, the value is -inf."""
        theta = self._compute_theta(coordinates)
        if not self._surface.is_in_domain(theta):
            return previous._replace(coordinates=coordinates, value=-math.inf)
        self._job.report_progress()
        value, gradient = self._surface.evaluate_objective(theta, is_nearby)
        gradient = gradient * self._surface.compute_jacobian(theta) @ self._axes
        return previous._replace(coordinates=coordinates, value=value, gradient=gradient)

    def _compute_theta(self, coordinates: Array) -> Array:
        return self._surface.compute_theta(self._centre + self._axes @ coordinates)

    def _compute_parameter(self, distance: float) -> float:
        position = np.zeros(len(self._centre))
        position[self._index] = self._functional @ self._centre + distance * self._standard_error
        return float(self._surface.compute_theta(position)[self._index])

    def _compute_distance(self, parameter: float) -> float:
        theta = self._surface.compute_theta(self._centre)
        theta[self._index] = parameter
        position = self._surface.compute_position(theta)[self._index]
        return float(position - self._functional @ self._centre) / self._standard_error


def _extrapolate_distance(distance: float, deficit: float, slope: float, cutoff: float) -> float:
    """Return where the power law with this `deficit` and `slope` reaches `cutoff`, within a factor of 6."""
    if deficit <= 0 or slope <= 0:
        return 2 * distance if deficit < cutoff else distance / 2
    log_factor = math.log(cutoff / deficit) * deficit / (slope * distance)
    return distance * math.exp(np.clip(log_factor, -math.log(6), math.log(6)))


def _decompose_information(information: Array, start_index: int) -> tuple[Array, Array]:
    """Return the eigenvalues, made positive, and the eigenvectors of the block from index `start_index`."""
    curvatures, directions = np.linalg.eigh(information[start_index:, start_index:])
    return np.maximum(np.abs(curvatures), MIN_CURVATURE), directions


def _solve_information(information: Array, gradient: Array, start_index: int) -> Array:
    """Return Newton's step in the coordinates from index `start_index`, with 0 in the others."""
    curvatures, directions = _decompose_information(information, start_index)
    return np.append(np.zeros(start_index), directions @ (gradient[start_index:] @ directions / curvatures))
