"""Three maps of the probability of state 1 (book: *Autologistic regression*).

The *endogenous* map depends only on the covariates. The *conditional* map also conditions on the observed
states of each site's neighbours. The *marginal* map includes the coupling but sums out the neighbours'
states: it is the mean of new draws, and so the prediction for a new survey.

A hidden field's states are not observed, so its conditional map conditions on the noisy image instead.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from copy import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array, validate_choice
from mrftext.errors import ConvergenceError, InfeasibleError
from mrftext.models.base import Model
from mrftext.models.hidden import HiddenField
from mrftext.recursions.inference import marginals
from mrftext.simulation.estimation.estimates import estimate_marginals
from mrftext.theory.fields import Fields

PREDICTION_KINDS = ("endogenous", "conditional", "marginal")
#: The target for the largest standard error of a simulated marginal probability.
MAX_STANDARD_ERROR = 0.005
_PILOT_DRAW_COUNT = 1024


def predict_probabilities(
    model: Model | HiddenField,
    data: Fields,
    kind: str,
    covariates: Mapping[str, ArrayLike] | None,
    rng: np.random.Generator,
) -> Array:
    """Return the map of this `kind`, one of `PREDICTION_KINDS`, as `Fit.predict` describes."""
    validate_choice("kind", kind, PREDICTION_KINDS)
    prior: Any = model.prior if isinstance(model, HiddenField) else model
    if (covariates is not None or kind == "endogenous") and not hasattr(prior, "with_covariates"):
        subject = "new covariates need" if covariates is not None else "the endogenous map needs"
        raise ValueError(f"{subject} a regression, such as Autologistic, not {type(prior).__name__}")
    if covariates is not None:
        prior = prior.with_covariates(covariates)
    if kind == "endogenous":
        return prior.endogenous()
    if kind == "marginal":
        return _compute_marginals(prior, rng)
    if not isinstance(model, HiddenField):
        return prior.conditional(data.to_array())
    model = replace(model, prior=prior)
    posteriors = (model.posterior_of(data[index : index + 1]) for index in range(len(data)))
    return data.match_input_shape(np.array([_compute_marginals(posterior, rng) for posterior in posteriors]))


def _compute_marginals(model: Model, rng: np.random.Generator) -> Array:
    """Return the exact marginals if feasible, or else Monte Carlo estimates to `MAX_STANDARD_ERROR`."""
    with suppress(InfeasibleError, ConvergenceError):
        return marginals(model)
    value, stderr = estimate_marginals(model, _PILOT_DRAW_COUNT, rng=rng)
    variance_ratio = (np.nanmax(stderr) / MAX_STANDARD_ERROR) ** 2
    extra_draw_count = math.ceil(_PILOT_DRAW_COUNT * (variance_ratio - 1))
    if extra_draw_count > 1:
        difference = estimate_marginals(model, extra_draw_count, rng=rng).value - value
        value += difference * extra_draw_count / (extra_draw_count + _PILOT_DRAW_COUNT)
    return value
