"""Reuse a costly Hessian for as long as it predicts the change in the gradient (book: *The likelihood*)."""

import math

import numpy as np

from mrftext._arguments import Array
from mrftext.optimisation.likelihood.objective import LikelihoodEvaluation, LikelihoodObjective

#: A Hessian is recomputed this many complete-data standard errors of one field from where it was computed,
MAX_DISTANCE = 2.0
#: or once it mispredicts a step by this fraction, which is the rate at which Newton's method would converge.
MAX_SECANT_ERROR = 0.25
#: A step shorter than this many standard errors also corrects a recomputed Hessian.
MAX_SECANT_STEP = 0.02


class HessianCache:
    """Evaluates an objective, with a Hessian that is updated by the BFGS formula between recomputations."""

    def __init__(self, objective: LikelihoodObjective) -> None:
        self._objective = objective
        self._previous: tuple[Array, LikelihoodEvaluation] | None = None
        self._hessian_theta = np.empty(0)

    def evaluate_likelihood(self, theta: Array) -> LikelihoodEvaluation:
        """Return the value and gradient at `theta`, with an approximate Hessian."""
        evaluation = None if self._previous is None else self._reuse_hessian(theta, *self._previous)
        if evaluation is None:
            evaluation = self._recompute_hessian(theta)
        self._previous = theta, evaluation
        return evaluation

    def _recompute_hessian(self, theta: Array) -> LikelihoodEvaluation:
        self._hessian_theta = theta
        return self._objective.evaluate_likelihood(theta)

    def _reuse_hessian(
        self, theta: Array, previous_theta: Array, previous: LikelihoodEvaluation
    ) -> LikelihoodEvaluation | None:
        """Return an evaluation that uses the change in the gradient, or None if `theta` is too distant."""
        metric = previous.complete_information / len(self._objective.likelihood.data)
        if _compute_norm(theta - self._hessian_theta, metric) > MAX_DISTANCE:
            return None
        value, error, gradient, *_ = self._objective.evaluate_likelihood(theta, order=1)
        evaluation = previous._replace(value=value, error=error, gradient=gradient)
        step = theta - previous_theta
        change = previous.gradient - gradient
        information = previous.observed_information
        if error != previous.error or not step.any():  # the precision has changed, and the gradient with it
            return evaluation
        secant_error = _compute_norm(np.linalg.lstsq(information, change)[0] - step, metric)
        if secant_error <= MAX_SECANT_ERROR * _compute_norm(step, metric):
            return _apply_bfgs_update(evaluation, step, change)
        # A change too small to affect the value is noise in the gradient.
        if max(abs(change @ step), abs(step @ information @ step)) <= error / 100:
            return evaluation
        evaluation = self._recompute_hessian(theta)
        # Over a short step, confirmed gradients measure the curvature better than a coarse Hessian does.
        is_short = _compute_norm(step, metric) < MAX_SECANT_STEP
        return _apply_bfgs_update(evaluation, step, change) if is_short else evaluation


def _apply_bfgs_update(evaluation: LikelihoodEvaluation, step: Array, change: Array) -> LikelihoodEvaluation:
    """Return `evaluation` with an information that maps `step` to `change`, the decrease in the gradient."""
    information = evaluation.observed_information
    predicted = information @ step
    if min(change @ step, predicted @ step) <= 0:
        return evaluation
    added = np.outer(change, change) / (change @ step)
    removed = np.outer(predicted, predicted) / (predicted @ step)
    return evaluation._replace(observed_information=information + added - removed)


def _compute_norm(step: Array, metric: Array) -> float:
    return math.sqrt(abs(step @ metric @ step))
