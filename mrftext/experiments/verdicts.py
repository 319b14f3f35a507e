"""Estimate the measures that each claim's checks specify, and determine the verdicts.

Estimators that are applied to the same fields have correlated errors, so the ratio of their standard
deviations is estimated far more precisely than either one. The jackknife preserves that pairing, because it
omits a replicate from the numerator and the denominator together.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mrftext._arguments import Array
from mrftext.experiments.claims import RATIO_MEASURES, Cell, Comparison
from mrftext.experiments.jackknife import estimate_jackknife_error
from mrftext.experiments.study import Study
from mrftext.experiments.summary import KEY_COLUMNS

#: The simultaneous coverage probability of the intervals of one claim.
CONFIDENCE_LEVEL = 0.95
#: A comparison is undecided if one of its cells has fewer estimates than this.
MIN_ESTIMATE_COUNT = 5
COMPARISON_COLUMNS = [
    "claim", "source", "statement", "comparison", "value", "lower", "upper", "above", "below", "left_out",
]  # fmt: skip
#: The exponential of a larger value could overflow.
_MAX_LOG_RATIO = 700


def evaluate_comparisons(study: Study, estimates: pd.DataFrame, summary: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each comparison of each claim, with its confidence interval and its claimed limits.

    ``left_out`` counts the data sets that were excluded because a compared estimator had no estimate.
    """
    errors = estimates.assign(error=estimates["estimate"] - estimates["truth"])
    errors_by_key = {key: cell.to_numpy() for key, cell in errors.groupby(KEY_COLUMNS, sort=False)["error"]}
    bounds_by_key = summary.set_index(KEY_COLUMNS)["bound"].to_dict()
    cells = study.cells()
    rows = []
    for number, claim in enumerate(study.claims, 1):
        comparisons = claim.list_comparisons(cells)
        tail_probability = (1 - CONFIDENCE_LEVEL) / 2 / len(comparisons)  # Bonferroni correction
        for comparison in comparisons:
            *interval, excluded_count = _estimate_interval(
                comparison, errors_by_key, bounds_by_key, tail_probability
            )
            labels = [number, claim.source, claim.statement, comparison.label]
            limits = np.array([comparison.check.above, comparison.check.below], float)
            rows.append([*labels, *interval, *limits, excluded_count])
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def classify_interval(lower: float, upper: float, above: float, below: float) -> str:
    """Return the verdict on the interval from `lower` to `upper`. A limit of NaN is absent.

    It is confirmed if it lies within the limits `above` and `below`, refuted if it lies entirely outside
    them, and otherwise undecided.

    Examples
    --------
    >>> from math import nan
    >>> from mrftext.experiments.verdicts import classify_interval
    >>> [classify_interval(lower, lower + 0.2, nan, 1) for lower in (0.7, 0.9, 1.1)]
    ['confirmed', 'undecided', 'refuted']
    """
    if upper < above or lower > below:
        return "refuted"
    if math.isnan(lower + upper) or lower <= above or upper >= below:
        return "undecided"
    return "confirmed"


def tabulate_verdicts(comparisons: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each claim, with its verdict and a line of evidence for each comparison."""
    rows = []
    for key, group in comparisons.groupby(["claim", "source", "statement"]):
        records = group.to_dict("records")
        verdicts = [
            classify_interval(row["lower"], row["upper"], row["above"], row["below"]) for row in records
        ]
        claim_verdict = min(verdicts, key=["refuted", "undecided", "confirmed"].index)
        rows.append([*key, claim_verdict, "\n".join(map(_format_evidence, records, verdicts, strict=False))])
    return pd.DataFrame(rows, columns=["claim", "source", "statement", "verdict", "evidence"])


def _format_evidence(row: dict, verdict: str) -> str:
    limits = " and ".join(f"{name} {row[name]:g}" for name in ("above", "below") if not math.isnan(row[name]))
    interval = "{value:.3g} ({lower:.3g} to {upper:.3g})".format_map(row)
    if math.isnan(row["lower"]):
        interval = "too few estimates"
    exclusions = f"; data sets left out for want of an estimate: {row['left_out']}" if row["left_out"] else ""
    return f"{verdict}: {row['comparison']} = {interval}; claimed {limits}{exclusions}"


def _estimate_interval(
    comparison: Comparison, errors_by_key: dict, bounds_by_key: dict, tail_probability: float
) -> tuple[float, float, float, int]:
    """Return a comparison's value, its lower and upper confidence limits, and the excluded data set count.

    The keys of both dictionaries are values of `KEY_COLUMNS`, which are a cell without its group.
    """
    measure = comparison.check.measure
    # The result is a weighted sum, over these cells, of one function of each cell's moments.
    cells = comparison.cells + comparison.reference_cells
    operands = [(1, comparison.cells), (-1, comparison.reference_cells)]
    weights = np.array([sign / len(operand) for sign, operand in operands for _ in operand])
    if measure == "sd/mple":
        cells += [cell._replace(estimator="mple") for cell in cells]
        weights = np.r_[weights, -weights]
    errors, excluded_count = _stack_paired_errors(cells, errors_by_key)
    has_estimate = ~np.isnan(errors)
    estimate_counts = has_estimate.sum(axis=0)
    if estimate_counts.min() < MIN_ESTIMATE_COUNT:
        return math.nan, math.nan, math.nan, excluded_count
    scale = np.array([bounds_by_key[cell[1:]] for cell in cells]) if measure == "sd/bound" else 1
    errors = np.where(has_estimate, errors, 0) / scale
    bessel_correction = estimate_counts / (estimate_counts - 1)

    def compute_weighted_sum(estimate_fraction: Array, first_moment: Array, second_moment: Array) -> Array:
        bias = first_moment / estimate_fraction
        mean_squared_error = second_moment / estimate_fraction
        sd = np.sqrt((mean_squared_error - bias**2) * bessel_correction)
        terms_by_measure = {"rmse": np.log(mean_squared_error) / 2, "bias": bias, "|bias|/sd": bias / sd}
        return (terms_by_measure.get(measure, np.log(sd)) * weights).sum(axis=1)

    samples = (has_estimate.astype(float), errors, errors**2)
    value, standard_error = map(float, estimate_jackknife_error(compute_weighted_sum, *samples))
    half_width = stdtrit(estimate_counts.min() - 1, 1 - tail_probability) * standard_error
    if not math.isfinite(value + half_width):
        return math.nan, math.nan, math.nan, excluded_count
    if measure == "|bias|/sd":
        return abs(value), max(0, abs(value) - half_width), abs(value) + half_width, excluded_count
    interval = np.array([value, value - half_width, value + half_width])
    if measure in RATIO_MEASURES:
        interval = np.exp(np.minimum(interval, _MAX_LOG_RATIO))
    value, lower, upper = interval
    return value, lower, upper, excluded_count


def _stack_paired_errors(cells: Sequence[Cell], errors_by_key: dict) -> tuple[Array, int]:
    """Return the errors by replicate and cell, and the number of excluded data sets.

    A data set on which one estimator has no estimate is NaN for all the estimators.
    """
    failure_masks: dict[tuple[str, int], Array] = {}
    for cell in cells:
        data_key = (cell.setting, cell.fields)
        failure_masks[data_key] = np.isnan(errors_by_key[cell[1:]]) | failure_masks.get(data_key, False)
    columns = [
        np.where(failure_masks[cell.setting, cell.fields], np.nan, errors_by_key[cell[1:]]) for cell in cells
    ]
    return np.stack(columns, axis=1), int(np.sum(list(failure_masks.values())))
