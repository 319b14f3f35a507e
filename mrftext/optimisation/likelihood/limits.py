"""Recognise a likelihood with latent states that has no maximum (book: *Hidden fields*).

Newton's method detects separation in complete data by itself. With latent states the likelihood can also
increase towards noise-free data, towards noise that ignores the state, or along a ridge.
"""

import numpy as np

from mrftext._arguments import Array
from mrftext.errors import build_no_estimate_error
from mrftext.optimisation.likelihood.objective import Likelihood, LikelihoodEvaluation
from mrftext.optimisation.parameters.hidden_parameters import HiddenParameters
from mrftext.optimisation.parameters.transforms import ParameterTransform
from mrftext.optimisation.solvers.newton import MIN_RELATIVE_CURVATURE

#: A parameter of the prior has diverged once it is this many times as large as the start.
DIVERGENCE_FACTOR = 1000
#: The minimum noise level: as a fraction of the initial sigma, or as the expected number of flips.
MIN_NOISE_LEVEL = 1e-3
#: The minimum ratio of the observed to the complete information, in every direction.
MIN_INFORMATION_FRACTION = 1e-6


class SearchLimits:
    """The region of one search with latent states. It keeps the labelling of `start`."""

    def __init__(self, likelihood: Likelihood, transform: ParameterTransform, start: Array) -> None:
        self._transform = transform
        self._prior_units = likelihood.prior.units
        self._max_distance = DIVERGENCE_FACTOR * self._scale_prior(start).max(initial=1)
        self._last_position = np.full(len(start), np.inf)
        if isinstance(likelihood.parameters, HiddenParameters):
            model = likelihood.parameters.build_model(start)
            self._orientation = model.noise.orientation
            is_flip = transform.is_probability.any()
            unit = 1 / model.seen(likelihood.data).sum() if is_flip else model.noise.level
            self._min_level = MIN_NOISE_LEVEL * unit

    def check_parameters(self, theta: Array) -> bool:
        """Return whether `theta` keeps the labelling, or raise if a parameter tends to a limit."""
        parameters = self._transform.parameters
        for index in np.flatnonzero(self._scale_prior(theta) > self._max_distance).tolist():
            name = parameters.names[index]
            raise build_no_estimate_error(
                [name],
                f"the likelihood increases as {name} → {'+' if theta[index] > 0 else '-'}∞; "
                "fix a parameter or add data",
            )
        if not isinstance(parameters, HiddenParameters):
            return True
        noise = parameters.build_model(theta).noise
        if self._transform.is_noise_level.any() and noise.level < self._min_level:
            name = parameters.names[-1]
            raise build_no_estimate_error(
                [name],
                f"the likelihood increases as {name} → {int(noise.level != theta[-1])}, so they show no "
                f"noise; fit the prior alone, or fix {name}",
            )
        position = self._transform.compute_position(theta)
        if noise.orientation == self._orientation:
            self._last_position = position
            return True
        if np.abs((position - self._last_position) / self._transform.units).max(initial=0) < 1e-6:
            raise build_no_estimate_error(
                parameters.names,
                "the likelihood increases up to the boundary where y does not depend on the state "
                "(mean_0 = mean_1, or p = 0.5); set the noise in fixed=",
            )
        return False

    def _scale_prior(self, theta: Array) -> Array:
        return np.abs(theta[: len(self._prior_units)] / self._prior_units)


def check_identifiability(names: list[str], evaluation: LikelihoodEvaluation) -> None:
    """Raise unless the likelihood decreases in every direction from the point of `evaluation`."""
    scales = np.sqrt(np.abs(evaluation.complete_information.diagonal()) + MIN_RELATIVE_CURVATURE)
    fractions, directions = np.linalg.eigh(evaluation.observed_information / np.outer(scales, scales))
    if fractions.size and fractions[0] < MIN_INFORMATION_FRACTION:
        raise build_no_estimate_error(
            [name for name, component in zip(names, directions[:, 0]) if abs(component) > 0.05],
            "the likelihood is constant along a ridge, so the field is confounded with the noise; "
            "fix a parameter or add data",
        )
