"""Pseudo-likelihood fits. mrftext starts from the field; scikit-learn is given its design matrix."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Benchmark, import_peer, measure_seconds
from sampling import SISIM_THETA

import mrftext as mrf


def time_logistic_regression(model: mrf.Model, x: np.ndarray) -> float:
    """Return scikit-learn's time for the single-site pseudo-likelihood, with its faster solver.

    It accepts no offset, so a site-wise field becomes one more column.
    """
    fields = model.offset.check(x)
    polynomials = [*model.gradient, model.offset] if model.offset.terms else model.gradient
    design = np.column_stack([polynomial.log_odds(fields).ravel() for polynomial in polynomials])
    row_mask = (model.offset.free & ~np.isnan(x)).ravel() & ~np.isnan(design).any(axis=1)
    design = design[row_mask]
    response = fields.values.ravel()[row_mask]
    linear_model = import_peer("sklearn.linear_model")
    durations = []
    for solver in ("lbfgs", "newton-cholesky"):
        regression = linear_model.LogisticRegression(alpha=0, fit_intercept=False, solver=solver)
        durations.append(measure_seconds(partial(regression.fit, design, response)))
        coefficients = regression.coef_[0, : len(model.names)]
        np.testing.assert_allclose(coefficients, mrf.mple(model, x).params, atol=0.02)
    return min(durations)


def create_fit_benchmark(
    title: str, true_model: mrf.Model, field_count: int, block_side: int, target_speedup: float
) -> Benchmark:
    """Compare a fit to draws from `true_model` with scikit-learn's single-site pseudo-likelihood."""
    x = mrf.sample(true_model, field_count, rng=1)
    return Benchmark(
        title,
        lambda: measure_seconds(lambda: mrf.mgple(type(true_model)(true_model.sites), x, block_side)),
        "scikit-learn's MPLE",
        lambda: time_logistic_regression(true_model, x),
        target_speedup,
    )


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield the benchmarks of this table."""
    large_torus = mrf.Lattice((512, 512), "torus")
    extended_model = mrf.ExtendedIsing(mrf.Lattice((64, 64), "torus"), 0.1, 0.4, 0.8)
    yield create_fit_benchmark("MPLE, Ising, 512² torus", mrf.Ising(large_torus, 0.8), 1, 1, 40)
    yield create_fit_benchmark("MPLE, Ising, 512² free", mrf.Ising((512, 512), 0.4), 1, 1, 40)
    yield create_fit_benchmark("MPLE, 24 neighbours, 512²", mrf.Sisim(large_torus, SISIM_THETA), 1, 1, 2)
    yield create_fit_benchmark("3×3 MGPLE, extended Ising, 300 × 64²", extended_model, 300, 3, 10)
