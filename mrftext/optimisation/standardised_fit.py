"""Fit a regression in standardised parameters, and transform back (book: *Autologistic regression*)."""

from copy import replace
from typing import Any

import numpy as np

from mrftext._arguments import MAX_COEFFICIENT
from mrftext.optimisation.fit import Fit
from mrftext.optimisation.solvers.newton import Maximum
from mrftext.theory.fields import Fields


def fit_with_standardisation(estimator: Any, fields: Fields, rng: np.random.Generator) -> Fit:
    """Fit `fields` with orthonormal regressors, and return the result in the model's own parameters."""
    parameters = estimator.parameters
    standardised_fit = replace(estimator, parameters=parameters.standardised).fit_model(fields, rng)
    basis = standardised_fit._basis
    inverse_basis = np.linalg.inv(basis)

    def transform_maximum(maximum: Maximum) -> Maximum:
        return maximum._replace(
            theta=basis @ maximum.theta,
            information=inverse_basis.T @ maximum.information @ inverse_basis,
            other_maxima=tuple(map(transform_maximum, maximum.other_maxima)),
        )

    maximum = transform_maximum(standardised_fit.maximum)
    for name, value in zip(parameters.names, maximum.theta):
        if abs(value) > MAX_COEFFICIENT:
            raise ValueError(
                f"the estimate of {name} is above {MAX_COEFFICIENT:g} in size ({value:.3g}); "
                "subtract the means from the covariates, or rescale them"
            )
    monte_carlo_cov = standardised_fit.monte_carlo_cov
    return replace(
        standardised_fit,
        estimator=replace(standardised_fit.estimator, parameters=parameters),
        maximum=maximum,
        monte_carlo_cov=None if monte_carlo_cov is None else basis @ monte_carlo_cov @ basis.T,
        standardised=standardised_fit,
    )
