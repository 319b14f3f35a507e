"""The estimates' bias, standard deviation and quantiles, with Monte Carlo errors (thesis, section 5.1)."""

import math

import numpy as np
import pandas as pd
from scipy.special import betainc, stdtrit

from mrftext._arguments import Array
from mrftext.experiments.jackknife import estimate_jackknife_error

KEY_COLUMNS = ["setting", "estimator", "fields", "parameter"]
QUANTILE_LEVELS = {"q025": 0.025, "median": 0.5, "q975": 0.975}
MEASURES = ("bias", "sd", "rmse", "lower", "upper", *QUANTILE_LEVELS)


def summarise_estimates(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each setting, estimator, number of fields and parameter.

    ``missing`` counts the replicates with no estimate, and the other columns describe the rest. ``lower``
    and ``upper`` are the thesis's confidence interval, which is for the *mean* of the estimates. Each measure
    is followed by its standard error, as in ``bias_error``.
    """
    rows = []
    for key, cell in estimates.groupby(KEY_COLUMNS, sort=False):
        true_value = cell["truth"].to_numpy()[0]
        values = cell["estimate"].to_numpy()
        sorted_values = np.sort(values[~np.isnan(values)])
        missing_count = len(values) - len(sorted_values)
        measures = _compute_measures(sorted_values, true_value)
        pairs = [measures.get(name, (math.nan, math.nan)) for name in MEASURES]
        rows.append([*key, true_value, len(values), missing_count, *np.ravel(pairs)])
    measure_columns = [name + suffix for name in MEASURES for suffix in ("", "_error")]
    return pd.DataFrame(rows, columns=[*KEY_COLUMNS, "truth", "replicates", "missing", *measure_columns])


def _compute_measures(sorted_values: Array, true_value: float) -> dict[str, tuple[float, float]]:
    """Return each of the `MEASURES` with its standard error, or nothing for fewer than two values."""
    n = len(sorted_values)
    if n < 2:
        return {}
    half_width_factor = stdtrit(n - 1, 0.975) / math.sqrt(n)

    def compute_moment_measures(bias: Array, mean_squared_error: Array) -> Array:
        sd = np.sqrt(np.maximum(mean_squared_error - bias**2, 0) * n / (n - 1))
        mean = true_value + bias
        half_width = half_width_factor * sd
        return np.stack([bias, sd, np.sqrt(mean_squared_error), mean - half_width, mean + half_width], axis=1)

    errors = sorted_values - true_value
    values, standard_errors = estimate_jackknife_error(compute_moment_measures, errors, errors**2)
    if n == 2:
        standard_errors[[1, 3, 4]] = np.nan  # a leave-one-out sample of size 1 has no standard deviation
    quantiles = {name: _estimate_quantile(sorted_values, level) for name, level in QUANTILE_LEVELS.items()}
    return dict(zip(MEASURES, zip(values, standard_errors))) | quantiles


def _estimate_quantile(sorted_values: Array, level: float) -> tuple[float, float]:
    """Return a quantile with Maritz and Jarrett's standard error: the jackknife's is inconsistent."""
    n = len(sorted_values)
    rank = 1 + level * (n - 1)
    # The probability that each value is the order statistic of this rank in a bootstrap sample.
    probabilities = np.diff(betainc(rank, n + 1 - rank, np.linspace(0, 1, n + 1)))
    standard_error = math.sqrt(probabilities @ (sorted_values - probabilities @ sorted_values) ** 2)
    return float(np.interp(rank, np.arange(1, n + 1), sorted_values)), standard_error
