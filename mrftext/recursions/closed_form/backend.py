"""Recognise the polynomials to which Kaufman's formula applies (book: *The exact recursions*)."""

import math

import numpy as np

from mrftext._arguments import Array
from mrftext.errors import InfeasibleError
from mrftext.recursions.backend import InferenceBackend, MomentEstimate, MomentRequest, Moments
from mrftext.recursions.closed_form.kaufman_formula import is_kaufman_applicable, kaufman
from mrftext.theory.factor_graph import ROUNDING_TOLERANCE
from mrftext.theory.lattice import Lattice
from mrftext.theory.polynomial import Polynomial
from mrftext.theory.potentials import moebius

_PRECONDITION_MESSAGE = (
    "Kaufman's formula needs a whole torus with four neighbours, uniform couplings and no external field"
)


def extract_torus_coefficients(polynomial: Polynomial) -> Array:
    """Return a constant, a field, and the coefficients of the agreeing horizontal and vertical pairs.

    Raises InfeasibleError if the polynomial is not of that form, with the same values at every site.
    """
    sites = polynomial.sites
    is_full_torus = isinstance(sites, Lattice) and sites.is_torus and sites.region is None
    if not is_full_torus or polynomial.fixed is not None:
        raise InfeasibleError(_PRECONDITION_MESSAGE)
    totals = np.zeros(4)
    scale = 0.0
    for term in (term for term in polynomial.terms if term.coefficient.any()):
        direction = tuple(map(abs, term.cliques[-1]))
        if np.ptp(term.coefficient) or term.order > 2 or sum(direction) > 1:
            raise InfeasibleError(_PRECONDITION_MESSAGE)
        coefficients = (moebius(term.potential) * term.coefficient.flat[0]).ravel()
        scale += np.abs(coefficients[1:]).sum()
        # A product x y is (agreement - 1 + x + y) / 2.
        beta = coefficients[3] / 2 if term.order == 2 else 0
        totals[:2] += coefficients[0] - beta, coefficients[1:].sum()
        totals[2 + direction[0]] += beta
    totals[0] = totals[0] * sites.size + polynomial.constant
    totals[1] *= abs(totals[1]) > ROUNDING_TOLERANCE * scale
    return totals


class ClosedFormBackend(InferenceBackend):
    """Kaufman's formula, for four neighbours on a torus with no external field."""

    name = "kaufman"
    title = "maximum {likelihood}, exact by Kaufman's formula"

    def is_applicable(self, request: MomentRequest) -> bool:
        """Return whether the model is a zero-field Ising model on a torus."""
        try:
            _combine_statistics(request)
        except InfeasibleError:
            return False
        return True

    def estimate_cost(self, request: MomentRequest) -> float:
        """Return 0: the formula has one factor for each column."""
        return 0.0

    def compute_moments(self, request: MomentRequest) -> MomentEstimate:
        """Differentiate the formula in the two couplings."""
        coefficients, (constant, _, *betas) = _combine_statistics(request)
        log_partition, mean, covariance = kaufman(request.statistics[0].sites.shape, *betas)
        pair_coefficients = coefficients[: request.mean_count, 2:]
        means = coefficients[: request.mean_count, 0] + pair_coefficients @ mean
        pair_coefficients = pair_coefficients[: request.covariance_size]
        covariance = pair_coefficients @ covariance @ pair_coefficients.T
        return MomentEstimate(Moments(math.fsum([constant, log_partition]), means, covariance))

    def compute_marginals(self, polynomial: Polynomial) -> Array:
        """Return 1/2 at every site, by symmetry."""
        if extract_torus_coefficients(polynomial)[1]:
            raise InfeasibleError("the external field breaks the symmetry between the states")
        return np.full(polynomial.sites.shape, 0.5)


def _combine_statistics(request: MomentRequest) -> tuple[Array, list[float]]:
    """Return the coefficients of each statistic and of log q, or raise if the formula does not apply."""
    coefficients = np.array([each.form(extract_torus_coefficients) for each in request.statistics])
    totals = (request.weights @ coefficients).tolist()
    field_tolerance = ROUNDING_TOLERANCE * (np.abs(request.weights) @ np.abs(coefficients[:, 1]))
    if abs(totals[1]) > field_tolerance or coefficients[: request.mean_count, 1].any():
        raise InfeasibleError(_PRECONDITION_MESSAGE)
    if not (request.needs_marginals or is_kaufman_applicable(request.statistics[0].sites.shape, *totals[2:])):
        raise InfeasibleError("Kaufman's formula takes a negative coupling only along a side of even length")
    return coefficients, totals
