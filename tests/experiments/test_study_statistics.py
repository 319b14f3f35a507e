"""Summaries, information and verdicts, against analytical and enumerated reference values."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from oracles import EXTENDED
from scipy import stats

import mrftext as mrf
from mrftext.experiments import Check, Claim, Setting, Study
from mrftext.experiments.information import compute_exact_information, estimate_bounds, estimate_efficiencies
from mrftext.experiments.replicate import ReplicateTask, create_sampling_plan, run_replicate
from mrftext.experiments.summary import MEASURES, summarise_estimates
from mrftext.experiments.verdicts import classify_interval, evaluate_comparisons, tabulate_verdicts


def create_estimate_table(errors_by_estimator, true_value=0.5):
    """Return a table of estimates, given a list of errors for each estimator."""
    labels = {"setting": "a", "fields": 1, "parameter": "beta", "truth": true_value}
    parts = [
        labels | {"estimator": name, "estimate": true_value + np.array(errors)}
        for name, errors in errors_by_estimator.items()
    ]
    return pd.concat(map(pd.DataFrame, parts))


def evaluate_checks(errors_by_estimator, *checks):
    setting = Setting("a", mrf.Ising((4, 4)), list(errors_by_estimator), [1])
    estimates = create_estimate_table(errors_by_estimator)
    summary = estimates.drop_duplicates("estimator").assign(bound=0.5)
    study = Study("s", [setting], claims=[Claim("It holds.", checks)])
    return evaluate_comparisons(study, estimates, summary)


def run_replicates(setting, replicate_count):
    plan = create_sampling_plan(setting)
    return [run_replicate(ReplicateTask(plan, index, 0, mrf.__version__)) for index in range(replicate_count)]


def test_summary_matches_definitions_and_counts_missing_estimates():
    errors = np.array([0.1, -0.3, 0.25, 0.7, 0.0])
    row = summarise_estimates(create_estimate_table({"mple": [np.nan, *errors, np.nan]})).iloc[0]
    assert (row["replicates"], row["missing"]) == (7, 2)
    interval = stats.ttest_1samp(0.5 + errors, 0).confidence_interval()
    quantiles = np.quantile(0.5 + errors, [0.025, 0.5, 0.975])
    expected = [errors.mean(), errors.std(ddof=1), np.sqrt(np.mean(errors**2)), *interval, *quantiles]
    assert row[list(MEASURES)].tolist() == pytest.approx(expected)
    assert row["bias_error"] == pytest.approx(stats.sem(errors))


def test_summary_is_nan_for_fewer_than_two_estimates():
    summary = summarise_estimates(create_estimate_table({"mple": [np.nan, np.nan], "mgple2": [np.nan, 0.1]}))
    assert summary["missing"].tolist() == [2, 1]
    assert summary[list(MEASURES)].isna().all(axis=None)


def test_monte_carlo_errors_match_sd_across_studies():
    errors_by_study = 0.3 + np.random.default_rng(0).normal(size=(400, 500))
    estimates = create_estimate_table({str(index): errors for index, errors in enumerate(errors_by_study)})
    summary = summarise_estimates(estimates)
    for name in MEASURES:
        # The standard deviation over 400 studies has a relative error of 3.5%.
        assert np.sqrt(np.mean(summary[f"{name}_error"] ** 2)) == pytest.approx(summary[name].std(), rel=0.15)


@pytest.mark.parametrize(
    ("lower", "upper", "above", "below", "expected"),
    [
        (0.6, 0.9, 0.5, 1, "confirmed"),
        (0.4, 0.9, 0.5, 1, "undecided"),
        (0.6, 1.1, 0.5, 1, "undecided"),
        (0.1, 0.4, 0.5, 1, "refuted"),
        (1.1, 1.4, 0.5, 1, "refuted"),
        (1.1, 1.4, 0.5, math.nan, "confirmed"),
        (math.nan, math.nan, 0.5, 1, "undecided"),
    ],
)
def test_classify_interval_compares_interval_with_limits(lower, upper, above, below, expected):
    assert classify_interval(lower, upper, above, below) == expected


def test_small_sd_difference_is_decided_only_with_paired_samples():
    rng = np.random.default_rng(0)
    mple_errors = rng.normal(size=50)
    block_errors = 0.95 * mple_errors + 0.01 * rng.normal(size=50)
    smaller_sd_check = Check("sd", {"estimator": "mgple2"}, {"estimator": "mple"}, below=1)
    larger_sd_check = Check("sd", {"estimator": "mgple2"}, {"estimator": "mple"}, above=1)

    def compute_verdict(errors, *checks):
        comparisons = evaluate_checks({"mple": mple_errors, "mgple2": errors}, *checks)
        return tabulate_verdicts(comparisons)["verdict"].item()

    assert compute_verdict(block_errors, smaller_sd_check) == "confirmed"
    assert compute_verdict(block_errors, smaller_sd_check, larger_sd_check) == "refuted"
    assert compute_verdict(rng.permutation(block_errors), smaller_sd_check) == "undecided"


def test_ratio_interval_has_95_percent_coverage():
    rng = np.random.default_rng(0)
    covered_count = 0
    check = Check("sd", {"estimator": "mgple2"}, {"estimator": "mple"}, below=1)
    for shared_errors, independent_errors in rng.normal(size=(300, 2, 50)):
        errors_by_estimator = {"mple": shared_errors + 0.75 * independent_errors, "mgple2": shared_errors}
        row = evaluate_checks(errors_by_estimator, check).iloc[0]
        covered_count += row["lower"] < 1 / 1.25 < row["upper"]
    assert 0.91 < covered_count / 300 < 0.99  # three standard errors


def test_measures_exclude_data_sets_on_which_either_estimator_failed():
    mple_errors, block_errors = np.random.default_rng(0).normal(-1, size=(2, 12))
    mple_errors[0] = np.nan
    block_errors[0] = 1e6
    of = {"estimator": "mgple2"}
    against = {"estimator": "mple"}
    checks = [Check(name, of, against, below=1) for name in ("sd", "rmse", "bias")]
    checks += [Check("sd/mple", of, below=1)]
    checks += [Check(name, against, below=1) for name in ("sd/bound", "|bias|/sd")]
    comparisons = evaluate_checks({"mple": mple_errors, "mgple2": block_errors}, *checks)
    a = mple_errors[1:]
    b = block_errors[1:]
    sd = a.std(ddof=1)
    expected = [b.std() / a.std(), np.sqrt(b @ b / (a @ a)), b.mean() - a.mean(), b.std() / a.std()]
    assert comparisons["value"].tolist() == pytest.approx([*expected, sd / 0.5, -a.mean() / sd])
    assert (comparisons["left_out"] == 1).all()


def test_verdict_is_undecided_below_min_estimate_count():
    comparisons = evaluate_checks({"mple": [0.1, 0.2, 0.3, np.nan, np.nan]}, Check("sd", below=100))
    claims = tabulate_verdicts(comparisons)
    assert claims["verdict"].item() == "undecided"
    assert "too few estimates" in claims["evidence"].item()


def enumerate_configurations(model):
    """Return all configurations of a 3×3 model, their probabilities, and the Fisher information."""
    fields = np.reshape(list(itertools.product([0, 1], repeat=9)), (-1, 3, 3))
    probabilities = np.exp(model.log_q(fields))
    probabilities /= probabilities.sum()
    information = np.atleast_2d(np.cov(model.statistics(fields).T, aweights=probabilities, ddof=0))
    return fields, probabilities, information


def test_exact_information_matches_enumeration_or_is_nan():
    torus = mrf.Lattice((3, 3), "torus")
    model = mrf.ExtendedIsing(torus, 0, 0.3, 0.7)
    expected = enumerate_configurations(model)[2]
    expected[0, 0] = np.nan
    np.testing.assert_allclose(compute_exact_information(model), expected, atol=1e-12)
    fixed_states = np.where(np.eye(3), 1, np.nan)
    for unsupported_model in (
        model.with_params(alpha=0.1),
        model.with_field(0.1),
        model.given(fixed_states),
        mrf.Ising((3, 3)),
    ):
        assert np.isnan(compute_exact_information(unsupported_model)).all()


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_bound_and_efficiency_match_enumeration(alpha):
    model = mrf.ExtendedIsing(mrf.Lattice((3, 3), "torus"), alpha, 0.3, 0.6)
    fields, probabilities, information = enumerate_configurations(model)
    # The MPLE is a logistic regression on the change in the statistics when one site goes from state 0 to 1.
    site_masks = np.eye(9, dtype=int).reshape(9, 3, 3)
    changes = np.stack(
        [model.statistics(fields | mask) - model.statistics(fields & (1 - mask)) for mask in site_masks],
        axis=1,
    )
    conditionals = 1 / (1 + np.exp(-changes @ model.theta))
    scores = np.einsum("fs,fsi->fi", fields.reshape(-1, 9) - conditionals, changes)
    weights = conditionals * (1 - conditionals)
    inverse_curvature = np.linalg.inv(np.einsum("f,fs,fsi,fsj->ij", probabilities, weights, changes, changes))
    godambe_variances = np.diag(inverse_curvature @ (scores.T * probabilities) @ scores @ inverse_curvature)
    min_variances = np.diag(np.linalg.inv(information))
    expected_efficiency = min_variances / godambe_variances

    setting = Setting("a", model, ["mple"], [400], scored_fields=100)
    results = run_replicates(setting, 25)
    bounds = estimate_bounds(setting, results)
    assert (abs(bounds["bound"] - np.sqrt(min_variances)) <= 4 * bounds["bound_error"] + 1e-12).all()
    assert (bounds["bound_error"] < 0.02 * bounds["bound"]).all()
    rows = estimate_efficiencies(setting, results)
    sd, sd_error, efficiency, efficiency_error = np.array([row[3:] for row in rows]).T
    assert (abs(sd - np.sqrt(godambe_variances)) < 4 * sd_error).all()
    assert (abs(efficiency - expected_efficiency) < 4 * efficiency_error).all()
    assert (expected_efficiency + 4 * efficiency_error < 1).any()  # so that an efficiency of 1 would fail


@pytest.mark.slow
@pytest.mark.parametrize(("beta", "variance"), [(0.4, 2499.896), pytest.param(0.8, 5515.873, marks=EXTENDED)])
def test_exact_mle_attains_cramer_rao_bound(beta, variance):
    setting = Setting("a", mrf.Ising(mrf.Lattice((64, 64), "torus"), beta), ["mle"], [4])
    results = run_replicates(setting, 400)
    assert estimate_bounds(setting, results)["bound"].item() == pytest.approx(variance**-0.5)
    sd = np.std([result.estimates.item() for result in results], ddof=1)
    assert sd == pytest.approx((4 * variance) ** -0.5, rel=3 / math.sqrt(2 * 399))
