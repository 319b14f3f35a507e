"""Starting values for maximum likelihood (book: *The likelihood* and *Hidden fields*).

They use fixed seeds, so that an exact estimate does not depend on the caller's `rng`.
"""

from contextlib import suppress

import numpy as np

from mrftext._arguments import Array
from mrftext.errors import ConvergenceError, InfeasibleError, NoEstimateError
from mrftext.models.hidden import HiddenField
from mrftext.models.noise import FlipNoise
from mrftext.optimisation.likelihood.decomposition import decompose_likelihood
from mrftext.optimisation.likelihood.objective import Likelihood
from mrftext.optimisation.likelihood.separation import check_separation
from mrftext.optimisation.likelihood.stochastic_em import run_stochastic_em
from mrftext.optimisation.parameters.free_parameters import FreeParameters
from mrftext.optimisation.parameters.hidden_parameters import HiddenParameters
from mrftext.optimisation.parameters.label_symmetry import list_orientations
from mrftext.optimisation.pseudolikelihood.estimator import BlockEstimator
from mrftext.simulation.mcmc.chains import advance_chains
from mrftext.theory.fields import Fields
from mrftext.theory.lattice import Lattice

_IMPUTATION_COUNT = 4
_IMPUTATION_SWEEP_COUNT = 50
#: In units of sigma.
_MEAN_DISPLACEMENT = 1.5


def list_start_groups(likelihood: Likelihood) -> list[list[Array]]:
    """Return the starts for each labelling: a pseudo-likelihood's maxima, or a short run of stochastic EM."""
    parameters = likelihood.parameters
    if isinstance(parameters, HiddenParameters):
        orientations = list_orientations(parameters.origin, parameters.fixed)
        return [[_run_short_em(likelihood, parameters.origin, orientation)] for orientation in orientations]
    if likelihood.latent_indices:
        starts = _list_pseudolikelihood_maxima(parameters, likelihood.data, 1)
        return [starts or [_run_short_em(likelihood, HiddenField(parameters.origin, FlipNoise(0)), 1)]]
    sites = parameters.origin.sites
    has_cheap_blocks = len(parameters.names) <= 5 and isinstance(sites, Lattice) and min(sites.shape) >= 3
    # In a linear model, if the pseudo-likelihood has a maximum then so has the likelihood.
    for side in (3, 1) if has_cheap_blocks else (1,):
        if starts := _list_pseudolikelihood_maxima(parameters, likelihood.data, side):
            return [starts]
    check_separation(parameters, likelihood.data.values)
    return [[np.zeros(len(parameters.names))]]


def list_imputation_starts(likelihood: Likelihood, theta: Array) -> list[Array]:
    """Return the pseudo-likelihood's maxima for draws from the posterior, if the prior is not linear."""
    if likelihood.prior.is_linear or not likelihood.prior.is_nonlinear_parameter.any():
        return []
    rng = np.random.default_rng(0)
    shape = likelihood.prior.origin.sites.shape
    states = np.zeros((len(likelihood.data), _IMPUTATION_COUNT, *shape), np.int8)
    states[:] = (likelihood.data.values == 1)[:, None]
    posteriors = decompose_likelihood(likelihood.parameters.build_model(theta), likelihood.data)[2][1:]
    for index, posterior in zip(likelihood.latent_indices, posteriors):
        states[index] = posterior.background
        advance_chains(posterior, states[index], _IMPUTATION_SWEEP_COUNT, rng)
    maxima = _list_pseudolikelihood_maxima(likelihood.prior, Fields(np.concatenate(states)), 1)
    return [np.append(maximum, theta[len(maximum) :]) for maximum in maxima]


def list_separated_starts(likelihood: Likelihood, theta: Array) -> list[Array]:
    """Return a start with the free means of Gaussian noise further apart than in `theta`, if there are any.

    Equal means are a stationary point of the likelihood, which attracts a search that starts near them.
    """
    parameters = likelihood.parameters
    directions = np.array([{"mean_0": -1, "mean_1": 1}.get(name, 0) for name in parameters.names])
    directions[: len(likelihood.prior.names)] = 0
    if not isinstance(parameters, HiddenParameters) or not directions.any():
        return []
    noise = parameters.build_model(theta).noise
    return [theta + _MEAN_DISPLACEMENT * noise.level * noise.orientation * directions]


def _list_pseudolikelihood_maxima(parameters: FreeParameters, fields: Fields, side: int) -> list[Array]:
    """Return the maxima, highest first, or none if there are none or if most blocks touch a missing value."""
    with suppress(NoEstimateError, InfeasibleError, ConvergenceError):
        fit = BlockEstimator(parameters, (side, side)).fit_model(fields, np.random.default_rng(0))
        if fit.terms > fit.dropped:
            return [each.theta for each in (fit.maximum, *fit.maximum.other_maxima)]
    return []


def _run_short_em(likelihood: Likelihood, model: HiddenField, orientation: int) -> Array:
    names = likelihood.parameters.names
    fixed = {name: value for name, value in zip(model.names, model.theta) if name not in names}
    model = run_stochastic_em(model, likelihood.data, fixed, np.random.default_rng(0), 1, orientation).model
    return model.theta[np.isin(model.names, names)]
