"""Fisher and Godambe information: the lower bound on an estimator's variance, and its asymptotic variance.

The Fisher information I of one field is the covariance of its statistics S. From K fields no unbiased
estimator has a covariance below I⁻¹/K, the Cramér–Rao bound, and the MLE attains it asymptotically.

An estimator with score U and curvature H has the asymptotic covariance H⁻¹ Var(U) H⁻¹ / K: the inverse of
its Godambe information. Differentiating E U = 0 shows that Cov(U, S) = H. So if R is the residual of the
regression of U on S, then

    H⁻¹ Var(U) H⁻¹ = I⁻¹ + H⁻¹ Var(R) H⁻¹.

The excess over the bound comes only from the part of the score that is not a linear combination of the
sufficient statistics. We estimate the right side, which confines the Monte Carlo error to that excess.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mrftext._arguments import Array
from mrftext.experiments.jackknife import estimate_jackknife_error
from mrftext.experiments.replicate import ReplicateResult
from mrftext.experiments.study import Setting
from mrftext.models import ExtendedIsing, Ising, Model
from mrftext.recursions.closed_form.kaufman_formula import is_kaufman_applicable, kaufman
from mrftext.theory.lattice import Lattice

EFFICIENCY_COLUMNS = [
    "setting", "estimator", "parameter", "godambe_sd", "godambe_sd_error", "efficiency", "efficiency_error",
]  # fmt: skip


def compute_exact_information(model: Model) -> Array:
    """Return the entries of the Fisher information that Kaufman's formula gives, and NaN for the others.

    Examples
    --------
    >>> from mrftext import Ising, Lattice
    >>> from mrftext.experiments.information import compute_exact_information
    >>> compute_exact_information(Ising(Lattice((64, 64), "torus"), beta=0.8)).round(3)
    array([[5515.873]])
    """
    information = np.full((len(model.names),) * 2, np.nan)
    sites = model.sites
    if not (isinstance(sites, Lattice) and sites.is_torus and model.offset.free.all()) or model.offset.terms:
        return information
    if type(model) is Ising and is_kaufman_applicable(sites.shape, model.beta, model.beta):
        information[:] = kaufman(sites.shape, model.beta, model.beta)[2].sum()
    elif (
        type(model) is ExtendedIsing
        and model.alpha == 0
        and is_kaufman_applicable(sites.shape, model.beta_h, model.beta_v)
    ):
        information[1:, 1:] = kaufman(sites.shape, model.beta_h, model.beta_v)[2]
        # Swapping states 0 and 1 changes the count of ones but no agreement count, so they are uncorrelated.
        information[0, 1:] = 0
        information[1:, 0] = 0
    return information


def estimate_bounds(setting: Setting, results: Sequence[ReplicateResult]) -> pd.DataFrame:
    """Return the Cramér–Rao bound on each parameter's standard deviation from one field."""
    exact_information = compute_exact_information(setting.model)
    statistics = _centre_statistics(results)
    draw_count = statistics[..., 0].size

    def compute_bound(mean: Array, second_moment: Array) -> Array:
        return np.sqrt(_estimate_min_variances(exact_information, mean, second_moment, draw_count))

    bound, error = estimate_jackknife_error(compute_bound, *_compute_moments(statistics))
    is_exact = np.isfinite(np.diag(exact_information))
    return pd.DataFrame(
        {
            "parameter": setting.model.names,
            "bound": bound,
            "bound_error": np.where(is_exact, 0, error),
            "bound_from": np.where(is_exact, "Kaufman", "draws"),
        }
    )


def estimate_efficiencies(setting: Setting, results: Sequence[ReplicateResult]) -> list[list[object]]:
    """Return rows of `EFFICIENCY_COLUMNS`, for the block estimators of a setting with scored fields.

    ``godambe_sd`` is the limit of √K times the standard deviation from K fields. ``efficiency`` is the
    MLE's variance divided by the estimator's: the fraction of the data that the MLE would need.
    """
    exact_information = compute_exact_information(setting.model)
    parameter_count = len(setting.model.names)
    statistics = _centre_statistics(results)
    draw_count = statistics[..., 0].size
    scored_count = len(results) * setting.scored_fields
    degrees_of_freedom = scored_count - parameter_count - 1  # of the regression's residuals
    bias_correction = scored_count / degrees_of_freedom if degrees_of_freedom > 0 else np.nan
    # The joint vector holds the score U and then the statistics S.
    u = slice(parameter_count)
    s = slice(parameter_count, None)

    def compute_sd_and_efficiency(
        mean: Array, second_moment: Array, curvature: Array, joint_mean: Array, joint_second_moment: Array
    ) -> Array:
        min_variances = _estimate_min_variances(exact_information, mean, second_moment, draw_count)
        joint = _compute_covariance(joint_mean, joint_second_moment)
        residual = joint[:, u, u] - joint[:, u, s] @ _invert_matrices(joint[:, s, s]) @ joint[:, s, u]
        inverse_curvature = _invert_matrices(curvature)
        excess_variances = _get_diagonals(inverse_curvature @ residual @ inverse_curvature)
        variances = min_variances + bias_correction * excess_variances
        return np.stack([np.sqrt(variances), min_variances / variances], axis=1)

    rows: list[list[object]] = []
    for index, estimator in enumerate(setting.estimators):
        if setting.scored_fields and estimator != "mle":
            scores = np.stack([result.scores[index] for result in results])
            curvature = np.stack([result.curvature[index] for result in results])
            joint_vectors = np.concatenate([scores, statistics[:, : setting.scored_fields]], axis=-1)
            samples = (*_compute_moments(statistics), curvature, *_compute_moments(joint_vectors))
            values, errors = estimate_jackknife_error(compute_sd_and_efficiency, *samples)
            table = np.stack([values, errors], axis=1).reshape(4, parameter_count).T
            rows += [[setting.name, estimator, name, *row] for name, row in zip(setting.model.names, table)]
    return rows


def _centre_statistics(results: Sequence[ReplicateResult]) -> Array:
    statistics = np.stack([result.statistics for result in results])
    return statistics - statistics.mean(axis=(0, 1))


def _compute_moments(vectors: Array) -> tuple[Array, Array]:
    """Return each replicate's mean, over its fields, of `vectors` and of their outer products."""
    return vectors.mean(axis=1), np.einsum("rki,rkj->rij", vectors, vectors) / vectors.shape[1]


def _compute_covariance(mean: Array, second_moment: Array) -> Array:
    return second_moment - mean[:, :, None] * mean[:, None, :]


def _estimate_min_variances(
    exact_information: Array, mean: Array, second_moment: Array, draw_count: int
) -> Array:
    """Return the diagonal of I⁻¹. The sample covariance replaces the NaNs of `exact_information`."""
    # The inverse of a sample covariance is biased upwards. This factor is exact for normal statistics.
    degrees_of_freedom = draw_count - np.isnan(np.diag(exact_information)).sum() - 2
    bias_correction = draw_count / degrees_of_freedom if degrees_of_freedom > 0 else 0
    sample_information = _compute_covariance(mean, second_moment) * bias_correction
    information = np.where(np.isnan(exact_information), sample_information, exact_information)
    return _get_diagonals(_invert_matrices(information))


def _invert_matrices(matrices: Array) -> Array:
    """Invert each matrix of a stack. A singular matrix, as from constant statistics, gives NaN."""
    inverses = np.full_like(matrices, np.nan)
    is_invertible = np.linalg.matrix_rank(matrices, hermitian=True, rtol=1e-12) == matrices.shape[-1]
    inverses[is_invertible] = np.linalg.inv(matrices[is_invertible])
    return inverses


def _get_diagonals(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)
