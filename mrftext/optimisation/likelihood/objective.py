"""The log-likelihood of complete, incomplete or hidden data, and its derivatives (book: *The likelihood*).

The gradient is the mean score under the posteriors minus that under the prior. The observed information is
the complete information minus the posterior covariance of the scores (Louis's identity). A complete
field is the case in which the posterior is a point mass.
"""

from collections.abc import Sequence
from copy import replace
from typing import Any, NamedTuple

import numpy as np

from mrftext._arguments import Array
from mrftext.optimisation.likelihood.decomposition import build_posterior, find_latent_fields
from mrftext.optimisation.parameters.hidden_parameters import AnyParameters, get_prior_parameters
from mrftext.recursions.backend import (
    BackendOptions,
    InferenceBackend,
    MomentEstimate,
    MomentRequest,
    Moments,
)
from mrftext.theory.fields import Fields
from mrftext.theory.polynomial import Polynomial, Term


class LikelihoodEvaluation(NamedTuple):
    """The log-likelihood and its derivatives in the free parameters.

    Attributes
    ----------
    value : float
    error : float
        The error of `value`, excluding rounding and any additive constant.
    gradient : ndarray
    complete_information : ndarray
        The information if every state were observed.
    observed_information : ndarray
        Minus the Hessian.
    gradient_covariance : ndarray
        The Monte Carlo covariance of `gradient`.
    """

    value: float
    error: float
    gradient: Array
    complete_information: Array
    observed_information: Array
    gradient_covariance: Array


class _Summand(NamedTuple):
    """A request for one log Z. Each statistic is a first or second derivative of log q, over a scale."""

    request: MomentRequest
    #: The indices of the free parameters in each second derivative, which follow the first derivatives.
    pairs: Sequence[tuple[int, int]]
    scales: Array | float = 1.0


class Likelihood:
    """Some data and a family of models: the requests for log Z at any theta.

    Parameters
    ----------
    parameters : FreeParameters or HiddenParameters
    data : Fields
    totals : ndarray, optional
        For a linear model and complete data, the sums of the statistics, if they are known.
    """

    def __init__(self, parameters: AnyParameters, data: Fields, totals: Array | None = None) -> None:
        self.parameters = parameters
        self.prior = get_prior_parameters(parameters)
        self.data = data
        is_latent = find_latent_fields(parameters.origin, data)
        self.latent_indices = np.flatnonzero(is_latent).tolist()
        self._complete_values = data.values[~is_latent] if is_latent.any() else data.values
        self._totals = totals
        self._linear_statistics = (
            self.prior.build_statistics(np.zeros(len(self.prior.names))) if self.prior.is_linear else None
        )
        self._cache: tuple[bytes, list[_Summand]] = b"?", []

    @property
    def is_concave(self) -> bool:
        """Whether the log-likelihood is known to be concave."""
        return self.prior.is_linear and not self.latent_indices

    def list_summands(self, theta: Array) -> list[_Summand]:
        """Return the prior's summand, then that of each latent field."""
        if self._cache[0] != theta.tobytes():
            prior = self.prior
            prior_theta = theta[: len(prior.names)]
            request = MomentRequest(
                self._linear_statistics or prior.build_statistics(prior_theta),
                prior.compute_weights(prior_theta),
                prior.tracked_statistic_count,
                len(prior.names),
                location=prior_theta / prior.units,
                units=prior.units,
            )
            model = self.parameters.build_model(theta) if self.latent_indices else None
            posteriors = [
                self._build_posterior_summand(model, index, request) for index in self.latent_indices
            ]
            self._cache = theta.tobytes(), [_Summand(request, prior.pairs), *posteriors]
        return self._cache[1]

    def sum_complete_fields(self, request: MomentRequest) -> Moments:
        """Return the sum of the point masses' moments, given the prior's request."""
        if self._totals is None or not self.prior.is_linear:
            self._totals = np.array(
                [each.evaluate(self._complete_values).sum() for each in request.statistics]
            )
        covariance = np.zeros((request.covariance_size,) * 2)
        return Moments(float(self._totals @ request.weights), self._totals[: request.mean_count], covariance)

    def _build_posterior_summand(self, model: Any, index: int, prior: MomentRequest) -> _Summand:
        posterior = build_posterior(model, self.data, index)
        derivatives = [posterior.with_terms(each.terms) for each in prior.statistics[: prior.mean_count]]
        scores, second_derivatives = self._differentiate_noise(model, index)
        tables = [*scores, *second_derivatives.values()]
        # The noise may be in any units, so its statistics are scaled to a size of 1.
        table_scales = [np.abs(table).max() or 1.0 for table in tables]
        noise = [_convert_table(posterior, table / scale) for table, scale in zip(tables, table_scales)]
        prior_count = prior.covariance_size
        statistics = [
            *derivatives[:prior_count],
            *noise[: len(scores)],
            *derivatives[prior_count:],
            *noise[len(scores) :],
        ]
        scales = np.concatenate(
            [
                np.ones(prior_count),
                table_scales[: len(scores)],
                np.ones(len(derivatives) - prior_count),
                table_scales[len(scores) :],
            ]
        )
        request = replace(
            MomentRequest.from_polynomial(posterior, statistics),
            covariance_size=prior_count + len(scores),
            is_covariance_inverted=False,
            location=prior.location,
            units=prior.units,
        )
        return _Summand(request, [*self.prior.pairs, *second_derivatives], scales)

    def _differentiate_noise(
        self, model: Any, index: int
    ) -> tuple[list[Array], dict[tuple[int, int], Array]]:
        """Return the tables of the first and second derivatives of log f(y | x) in the free parameters."""
        names = self.parameters.names
        if len(names) == len(self.prior.names):
            return [], {}
        image = self.data[index : index + 1]
        first, second = (table * model.seen(image)[0] for table in model.noise.derivatives(image.values[0]))
        axes = {names.index(name): axis for axis, name in enumerate(model.noise.names) if name in names}
        pairs = {(j, k): second[axes[j], axes[k]] for j in axes for k in axes if j <= k}
        return [first[axis] for axis in axes.values()], pairs


class LikelihoodObjective:
    """A likelihood with an instance of one back end for each of its normalising constants."""

    def __init__(
        self, likelihood: Likelihood, backend: type[InferenceBackend], options: BackendOptions
    ) -> None:
        self.likelihood = likelihood
        # The prior's log Z counts once for each field, so it needs as many times the draws.
        draw_counts = [len(likelihood.data)] + [1] * len(likelihood.latent_indices)
        self.backends = [
            backend(replace(options, draw_count=options.draw_count * count, seed=(*options.seed, index)))
            for index, count in enumerate(draw_counts)
        ]

    def prepare_references(self, theta: Array) -> bool:
        """Prepare every back end at `theta`, and return whether any changed its reference."""
        summands = self.likelihood.list_summands(theta)
        # A list, so that `any` cannot skip a back end.
        has_changed = [
            backend.prepare_reference(each.request) for backend, each in zip(self.backends, summands)
        ]
        return any(has_changed)

    def is_in_trust_region(self, theta: Array) -> bool:
        """Return whether every back end's reference is valid at `theta`."""
        summands = self.likelihood.list_summands(theta)
        return all(backend.is_in_trust_region(each.request) for backend, each in zip(self.backends, summands))

    def increase_precision(self, variance_ratio: float) -> bool:
        """Make every back end more precise, and return whether any changed."""
        return sum(backend.increase_precision(variance_ratio) for backend in self.backends) > 0

    def evaluate_likelihood(self, theta: Array, order: int = 2) -> LikelihoodEvaluation:
        """Return the value, and its derivatives up to `order`. Those of higher order are 0."""
        summands = self.likelihood.list_summands(theta)
        prior = summands[0]
        estimates = [
            backend.compute_moments(_limit_order(each.request, order))
            for backend, each in zip(self.backends, summands)
        ]
        parameter_count = len(theta)
        value = 0.0
        error = 0.0
        gradient = np.zeros(parameter_count)
        complete, observed, gradient_covariance = np.zeros((3, parameter_count, parameter_count))
        point_masses = MomentEstimate(self.likelihood.sum_complete_fields(_limit_order(prior.request, order)))
        multipliers = [1, -len(self.likelihood.data)] + [1] * (len(summands) - 1)
        for multiplier, summand, estimate in zip(multipliers, [prior, *summands], [point_masses, *estimates]):
            log_partition, mean, covariance = estimate.moments
            scales = np.broadcast_to(summand.scales, summand.request.mean_count)
            count = summand.request.covariance_size
            value += multiplier * log_partition
            error += abs(multiplier) * estimate.log_partition_error
            if order >= 1:
                gradient[:count] += multiplier * mean[:count] * scales[:count]
            if order < 2:
                continue
            products = np.outer(scales[:count], scales[:count])
            observed[:count, :count] -= multiplier * covariance * products
            if multiplier < 0:
                complete[:count, :count] -= multiplier * covariance
            if estimate.mean_covariance is not None:
                gradient_covariance[:count, :count] += multiplier**2 * estimate.mean_covariance * products
            for (j, k), second_derivative in zip(summand.pairs, multiplier * mean[count:] * scales[count:]):
                for matrix in [observed, complete] if j >= prior.request.covariance_size else [observed]:
                    matrix[j, k] -= second_derivative
                    matrix[k, j] = matrix[j, k]
        return LikelihoodEvaluation(value, error, gradient, complete, observed, gradient_covariance)


def _limit_order(request: MomentRequest, order: int) -> MomentRequest:
    """Return the part of `request` that derivatives up to `order` need."""
    if order == 2:
        return request
    return replace(request, mean_count=order * request.covariance_size, covariance_size=0)


def _convert_table(posterior: Polynomial, table: Array) -> Polynomial:
    """Return the polynomial that sums ``table[state, site]`` over the sites."""
    return posterior.with_terms([Term(posterior.sites.singletons, None, table[1] - table[0])], table[0].sum())
