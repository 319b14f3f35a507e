"""Incremental estimators, which fit growing prefixes of a stack and process each field only once."""

import re

import numpy as np

from mrftext._arguments import Array
from mrftext.models.base import Model
from mrftext.optimisation.likelihood.estimator import LikelihoodEstimator
from mrftext.optimisation.likelihood.objective import Likelihood
from mrftext.optimisation.parameters.free_parameters import FreeParameters
from mrftext.optimisation.pseudolikelihood.estimator import BlockEstimator
from mrftext.optimisation.solvers.newton import ObjectiveEvaluation
from mrftext.recursions.backend import Accuracy
from mrftext.theory.fields import Fields

type IncrementalEstimator = IncrementalBlockEstimator | IncrementalLikelihoodEstimator


def parse_block_side(estimator: str) -> int | None:
    """Return the side length of the blocks of the named `estimator`, or None for the full likelihood.

    Examples
    --------
    >>> from mrftext.experiments.estimators import parse_block_side
    >>> parse_block_side("mple"), parse_block_side("mgple3"), parse_block_side("mle")
    (1, 3, None)
    """
    if estimator in ("mple", "mle"):
        return 1 if estimator == "mple" else None
    if not re.fullmatch("mgple([2-9]|[1-9][0-9]+)", estimator):
        raise ValueError(f"unknown estimator {estimator!r}; use 'mple', 'mle', 'mgple2', 'mgple3' and so on")
    return int(estimator.removeprefix("mgple"))


def label(estimator: str) -> str:
    """Return the label of an estimator in figures and reports.

    Parameters
    ----------
    estimator : str
        ``"mple"``, ``"mle"``, or ``"mgple2"``, ``"mgple3"`` and so on.

    Examples
    --------
    >>> from mrftext.experiments.estimators import label
    >>> label("mgple3")
    '3×3 MGPLE'
    """
    side = parse_block_side(estimator)
    return estimator.upper() if side in (1, None) else f"{side}×{side} MGPLE"


class IncrementalBlockEstimator:
    """Maximises the block pseudo-likelihood of a prefix of `fields`."""

    def __init__(self, model: Model, block_side: int, fields: Array) -> None:
        self._estimator = BlockEstimator(FreeParameters(model, None), (block_side, block_side))
        self._boundary_counts = self._estimator.create_boundary_counts()
        self._fields = Fields(fields)
        self._processed_count = 0

    def estimate_parameters(self, field_count: int, start: Array | None) -> Array:
        """Return the estimate from the first `field_count` fields. It must not decrease between calls."""
        if field_count > self._processed_count:
            self._boundary_counts.add_fields(self._fields[self._processed_count : field_count])
            self._processed_count = field_count
        return self._estimator.find_maximum(self._boundary_counts, self._fields[:field_count], start).theta

    def evaluate_objective(self, field_index: int, theta: Array) -> ObjectiveEvaluation:
        """Return the objective, score and information of the single field at `field_index`."""
        parameters = self._estimator.parameters
        boundary_counts = self._estimator.create_boundary_counts(theta).add_fields(
            self._fields[field_index : field_index + 1]
        )
        return parameters.convert_derivatives(
            *boundary_counts.evaluate_objective(parameters.compute_weights(theta))
        )


class IncrementalLikelihoodEstimator:
    """Maximises the likelihood of a prefix of `fields`, from the cumulative sums of their `statistics`."""

    def __init__(self, model: Model, fields: Array, statistics: Array) -> None:
        self._estimator = LikelihoodEstimator(FreeParameters(model, None), worst_accuracy=Accuracy.EXACT)
        self._fields = Fields(fields)
        if model.offset.terms:  # a known external field is one more statistic, of weight 1
            statistics = np.column_stack([statistics, model.offset.evaluate(fields)])
        self._cumulative_statistics = np.cumsum(statistics, axis=0)

    def estimate_parameters(self, field_count: int, start: Array | None) -> Array:
        """Return the estimate from the first `field_count` fields."""
        parameters = self._estimator.parameters
        totals = self._cumulative_statistics[field_count - 1]
        likelihood = Likelihood(parameters, self._fields[:field_count], totals)
        starts = [np.zeros(len(parameters.names)) if start is None else start]
        return self._estimator.maximise_likelihood(likelihood, [starts])[0].theta


def create_estimator(name: str, model: Model, fields: Array, statistics: Array) -> IncrementalEstimator:
    """Return the incremental estimator called `name`, for `fields` and their sufficient `statistics`."""
    block_side = parse_block_side(name)
    if block_side is None:
        return IncrementalLikelihoodEstimator(model, fields, statistics)
    return IncrementalBlockEstimator(model, block_side, fields)
