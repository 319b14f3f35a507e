"""Autologistic regression. R and Julia are not run here, so their times are stated in transfer matrices."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Benchmark, import_peer, measure_seconds
from likelihood import time_transfer_matrix

import mrftext as mrf

#: The time of one transfer matrix on the machine where the peers were timed and the budgets set.
REFERENCE_TRANSFER_SECONDS = 0.17
RESTRICTED_DATA_DIRECTORY = Path(
    os.environ.get("MRFTEXT_CHECK_ONLY", Path(__file__).parents[2] / "shared/data/check-only")
)


def scale_reference_time(seconds: float) -> float:
    """Convert `seconds` on the reference machine to seconds on this one."""
    return seconds / REFERENCE_TRANSFER_SECONDS * time_transfer_matrix()


def create_centred_benchmark(lam: float) -> Benchmark:
    """Time the full multistart search. A large `lam` gives several local maxima, and so more starts."""
    row_coordinates, column_coordinates = np.indices((50, 50)) / 49 - 0.5
    covariates = {"column": column_coordinates, "row": row_coordinates}
    model = mrf.Autologistic((50, 50), covariates, [0, 1, 1], lam, coding=(0, 1), centred=True)
    return Benchmark(
        f"Centred autologistic MPLE, 50², two covariates, lam {lam}",
        lambda: measure_seconds(partial(mrf.mple, model, mrf.sample(model, rng=1))),
        "ngspatial: 5.2 transfer matrices",
        partial(scale_reference_time, 0.89),
        30,
    )


def create_million_site_data() -> tuple[mrf.Autologistic, np.ndarray]:
    """Return a model with five covariates on 1000×1000 sites, and a draw."""
    rng = np.random.default_rng(1)
    covariates = {f"s{index}": rng.normal(size=(1000, 1000)) for index in range(5)}
    model = mrf.Autologistic((1000, 1000), covariates, [0.1, 0.5, -0.5, 0.3, 0.2, 0], lam=0.5)
    return model, mrf.sample(model, rng=rng)


def time_logistic_regression() -> float:
    """Return scikit-learn's time for the million sites, with its faster solver and a precomputed design."""
    model, x = create_million_site_data()
    z = np.pad(x - 0.5, 1)
    neighbour_sums = z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:]
    predictors = (np.ones(x.shape), *model.covariates.values(), neighbour_sums)
    design = np.column_stack([predictor.ravel() for predictor in predictors])
    linear_model = import_peer("sklearn.linear_model")
    durations = []
    for solver in ("lbfgs", "newton-cholesky"):
        regression = linear_model.LogisticRegression(alpha=0, fit_intercept=False, solver=solver)
        durations.append(measure_seconds(partial(regression.fit, design, x.ravel())))
        np.testing.assert_allclose(regression.coef_[0], mrf.mple(model, x).params, atol=0.005)
    return min(durations)


def iterate_hydrocotyle_benchmarks(path: Path) -> Iterator[Benchmark]:
    """Yield the bootstrap and the maximum-likelihood fit, against their budgets."""
    table = np.loadtxt(path, delimiter=",", skiprows=1, encoding="utf-8")
    columns, rows = table[:, :2].astype(int).T - 1
    rasters = np.full((3, rows.max() + 1, columns.max() + 1), np.nan)
    rasters[:, rows, columns] = table[:, 2:].T
    altitude, temperature, x = rasters
    lattice = mrf.Lattice(x.shape, region=~np.isnan(x))
    model = mrf.Autologistic(lattice, {"altitude": altitude, "temperature": temperature}, coding=(-1, 1))
    for title, workload, budget_seconds in (
        ("2,000 bootstrap refits on exact draws", lambda: mrf.mple(model, x).bootstrap(2000, rng=1), 10),
        ("true MLE", lambda: mrf.mle(model, x), 30),
    ):
        yield Benchmark(
            f"Autologistic, hydrocotyle: {title}",
            partial(measure_seconds, workload),
            f"{budget_seconds} s: {budget_seconds / REFERENCE_TRANSFER_SECONDS:.0f} transfer matrices",
            partial(scale_reference_time, budget_seconds),
            1,
        )


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield the benchmarks of this table."""
    yield from map(create_centred_benchmark, (0.6, 1.2))
    yield Benchmark(
        "Autologistic MPLE, 1000², five covariates",
        lambda: measure_seconds(partial(mrf.mple, *create_million_site_data())),
        "scikit-learn's MPLE",
        time_logistic_regression,
        2,
    )
    hydrocotyle_path = RESTRICTED_DATA_DIRECTORY / "hydrocotyle.csv"
    if hydrocotyle_path.exists():
        yield from iterate_hydrocotyle_benchmarks(hydrocotyle_path)
    else:
        print(
            "| Autologistic, hydrocotyle | | | MRFTEXT_CHECK_ONLY has no hydrocotyle.csv | | | not compared |"
        )
