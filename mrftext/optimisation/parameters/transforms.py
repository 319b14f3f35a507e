"""Unconstrained coordinates for the free parameters.

A *position* is theta with sigma replaced by its logarithm, and p by its log-odds.
"""

import math

import numpy as np

from mrftext._arguments import Array
from mrftext.models.noise import FlipNoise
from mrftext.optimisation.parameters.hidden_parameters import (
    AnyParameters,
    HiddenParameters,
    get_prior_parameters,
)


class ParameterTransform:
    """The map between theta and its position, with units that suit the neighbourhood of `theta`.

    Attributes
    ----------
    units : ndarray
        A large change in each component of a position.
    is_noise_level : ndarray of bool
        Which parameter, if any, is sigma or p.
    is_probability : ndarray of bool
        Which, if any, is p.
    """

    def __init__(self, parameters: AnyParameters, theta: Array) -> None:
        self.parameters = parameters
        self.units = get_prior_parameters(parameters).units
        self.is_noise_level = np.zeros(len(theta), bool)
        self.is_probability = self.is_noise_level
        if isinstance(parameters, HiddenParameters):
            noise = parameters.build_model(theta).noise
            self.units = np.append(self.units, noise.units()[np.isin(noise.names, parameters.names)])
            self.is_noise_level = np.isin(parameters.names, noise.names[-1:])
            self.is_probability = self.is_noise_level & isinstance(noise, FlipNoise)

    def is_in_domain(self, theta: Array) -> bool:
        """Return whether `theta` defines a model. That includes a p whose labels are merely reversed."""
        return bool((theta[self.is_noise_level] > 0).all() and (theta[self.is_probability] < 1).all())

    def compute_position(self, theta: Array) -> Array:
        """Return the position of `theta`, which is infinite at a parameter's bound."""
        with np.errstate(divide="ignore"):
            position = np.log(theta, out=theta.copy(), where=self.is_noise_level)
            return np.asarray(position - np.log1p(-np.where(self.is_probability, theta, 0)))

    def compute_theta(self, position: Array) -> Array:
        """Return the parameters at a `position`."""
        log_normaliser = np.logaddexp(0, np.where(self.is_probability, -position, -math.inf))
        exponent = np.where(self.is_probability, -log_normaliser, position)
        return np.asarray(np.exp(exponent, out=position.copy(), where=self.is_noise_level))

    def compute_jacobian(self, theta: Array) -> Array:
        """Return the derivative of each parameter in its component of the position."""
        return np.where(self.is_noise_level, theta, 1) * np.where(self.is_probability, 1 - theta, 1)

    def transform_derivatives(self, theta: Array, gradient: Array, information: Array) -> tuple[Array, Array]:
        """Return a gradient and minus a Hessian in the position, given those in theta."""
        jacobian = self.compute_jacobian(theta)
        second_derivatives = jacobian * self.is_noise_level * np.where(self.is_probability, 1 - 2 * theta, 1)
        transformed = information * np.outer(jacobian, jacobian) - np.diag(gradient * second_derivatives)
        return gradient * jacobian, transformed
