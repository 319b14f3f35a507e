"""The plots of a fit agree with enumeration and with reference implementations."""

from itertools import combinations, product

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import minimize

import mrftext as mrf
from mrftext import plot
from mrftext.plot.curves import _offset_estimate

X = np.array([[0, 0, 1, 1], [0, 0, 1, 0], [1, 0, 0, 0]])
STACK = np.stack([X, [[1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 0]], np.roll(X, 1, axis=0)])
MODEL = mrf.ExtendedIsing(X.shape)
ALL_STATISTICS = MODEL.statistics(mrf.enumerate_fields(MODEL).fields)
VALUES = [-0.6, 0.1, 0.5, 1.2]


@pytest.fixture
def ax():
    return Figure(figsize=(3, 2)).subplots()


def enumerate_log_likelihood(theta):
    return (MODEL.statistics(STACK) @ theta).sum() - len(STACK) * np.logaddexp.reduce(ALL_STATISTICS @ theta)


def compute_log_pseudolikelihood(model, x):
    p = model.conditional(x)
    return np.nansum(np.log(np.where(x == 1, p, 1 - p)) + 0 * x)


def compute_profile(objective):
    """Maximise over alpha and beta_v at each beta_h, with a general-purpose optimiser."""

    def maximise_nuisance_parameters(beta_h):
        return -minimize(lambda nuisance: -objective([nuisance[0], beta_h, nuisance[1]]), [0, 0]).fun

    maximum = -minimize(lambda theta: -objective(theta), np.zeros(3)).fun
    return np.array([maximise_nuisance_parameters(beta_h) - maximum for beta_h in VALUES])


@pytest.mark.parametrize(("method", "others"), [("recursion", "auto"), ("contraction", "profiled")])
def test_profiled_curve_matches_enumeration(ax, method, others):
    fit = mrf.mle(MODEL, STACK, method=method)
    assert plot.likelihood_curve(fit, "beta_h", values=VALUES[::-1], others=others, ax=ax) is ax
    assert np.array_equal(ax.lines[0].get_xdata(), VALUES)
    assert np.allclose(ax.lines[0].get_ydata(), compute_profile(enumerate_log_likelihood), atol=1e-5)
    assert "others profiled" in ax.get_legend().get_texts()[0].get_text()


def test_ridge_curve_lies_between_fixed_and_profiled_curves(ax):
    fit = mrf.mle(MODEL, STACK, method="contraction")
    for others in "held", "auto":
        plot.likelihood_curve(fit, "beta_h", values=VALUES, others=others, ax=ax)
    fixed_curve, ridge_curve = (line.get_ydata() for line in ax.lines)
    alpha, _, beta_v = fit.model.theta
    log_likelihoods = np.array([enumerate_log_likelihood([alpha, beta_h, beta_v]) for beta_h in VALUES])
    assert np.allclose(fixed_curve, log_likelihoods - enumerate_log_likelihood(fit.model.theta), atol=1e-5)
    differences = compute_profile(enumerate_log_likelihood) - ridge_curve
    assert differences.min() > -1e-5
    assert differences.sum() < (compute_profile(enumerate_log_likelihood) - fixed_curve).sum() / 2
    assert "ridge" in ax.lines[1].get_label()


def test_kaufman_curve_at_default_values_matches_enumeration(ax):
    model = mrf.ExtendedIsing(mrf.Lattice((3, 4), "torus"))
    fit = mrf.mle(model, STACK, {"alpha": 0, "beta_v": 0.3}, method="kaufman")
    values, curve = plot.likelihood_curve(fit, ax=ax).lines[0].get_data()
    assert np.allclose(values[[0, -1]], fit.model.beta_h + fit.stderr["beta_h"] * np.array([-3, 3]))
    tables = [mrf.enumerate_fields(fit.model.with_params(beta_h=value)) for value in values]
    expected = np.array([np.log(table.probabilities[table.index(STACK)]).sum() for table in tables])
    assert np.allclose(curve, expected - expected[10])


def test_monte_carlo_curve_is_within_error_band(ax):
    fit = mrf.mle(MODEL, STACK, {"alpha": -0.2, "beta_v": 0.3}, method="monte-carlo", rng=1)
    curve = plot.likelihood_curve(fit, values=VALUES, ax=ax).lines[0].get_ydata()
    band = ax.collections[0].get_paths()[0].vertices
    errors = np.array([np.ptp(band[band[:, 0] == value, 1]) / 4 for value in VALUES])
    maximum = enumerate_log_likelihood(fit.model.theta)
    expected = [enumerate_log_likelihood([-0.2, value, 0.3]) - maximum for value in VALUES]
    assert (np.abs(curve - expected) < 4 * errors).all()
    assert errors.max() < 0.1


def test_pseudolikelihood_curves_on_shared_axes_match_references(ax):
    incomplete_stack = STACK.astype(float)
    incomplete_stack[0, 0, 0] = np.nan
    plot.likelihood_curve(mrf.mple(MODEL, incomplete_stack), "beta_h", values=VALUES, ax=ax)
    plot.likelihood_curve(mrf.mgple(MODEL, STACK, X.shape), "beta_h", values=VALUES, ax=ax, label="whole")
    expected = compute_profile(
        lambda theta: compute_log_pseudolikelihood(mrf.ExtendedIsing(X.shape, *theta), incomplete_stack)
    )
    assert np.allclose(ax.lines[0].get_ydata(), expected, atol=1e-5)
    assert np.allclose(ax.lines[1].get_ydata(), compute_profile(enumerate_log_likelihood), atol=1e-5)
    assert ax.get_legend().get_texts()[1].get_text() == "whole"


def read_rows(ax):
    """Return each row's standardised value and printed data value, by label."""
    rows = zip(ax.get_yticklabels(), ax.lines[0].get_xdata(), ax.texts)
    return {label.get_text(): (dot, float(text.get_text().split()[0])) for label, dot, text in rows}


def assert_rows_match(ax, fit, data, groups_by_name, draw_count=1500):
    """Compare the rows with exact moments. `groups_by_name` maps a row's label to groups of site indices."""
    rows = read_rows(plot.goodness_of_fit(fit, draws=draw_count, rng=1, ax=ax))
    exact = mrf.enumerate_fields(fit.model)
    fields = exact.fields.reshape(len(exact.fields), -1)

    def compute_fraction(x, groups):
        states = x[..., np.array(groups)]
        return (states[..., 0] if len(groups[0]) == 1 else np.ptp(states, axis=-1) == 0).mean(axis=-1)

    for name, groups in groups_by_name.items():
        observed = 0
        mean = 0
        variance = 0
        for x in data.reshape(len(data), -1):
            observed_groups = [group for group in groups if not np.isnan(x[list(group)]).any()]
            fractions = compute_fraction(fields, observed_groups)
            observed += compute_fraction(x, observed_groups)
            mean += exact.expectation(fractions)
            variance += exact.expectation(fractions**2) - exact.expectation(fractions) ** 2
        z = (observed - mean) / np.sqrt(variance)
        assert rows[name][0] == pytest.approx(z, abs=4 * np.sqrt((1 + z**2 / 2) / draw_count)), name
        assert rows[name][1] == pytest.approx(observed / len(data), abs=5.1e-4), name
    return list(rows)


def test_goodness_of_fit_matches_exact_moments_with_region_and_missing_sites(ax):
    region = np.ones(X.shape, bool)
    region[2, 3] = False
    data = np.where(region, STACK, np.nan)
    data[0, 0, :2] = np.nan
    data[1, 1, 0] = np.nan
    groups_by_name = {"share of black": [(i,) for i in range(12)], "2×2 squares of one colour": []}
    for r, c in product(range(2), range(3)):
        groups_by_name["2×2 squares of one colour"].append(4 * r + c + np.array([0, 1, 4, 5]))
    for a, b in (0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0):
        starts = [(r, c) for r, c in np.ndindex(3, 4) if r + a < 3 and 0 <= c + b < 4]
        groups_by_name[f"agreement at {a, b}"] = [(4 * r + c, 4 * (r + a) + c + b) for r, c in starts]
    fit = mrf.mple(mrf.Ising(mrf.Lattice(X.shape, region=region)), data, {"beta": 0.7})
    assert set(assert_rows_match(ax, fit, data, groups_by_name)) == set(groups_by_name)


def test_goodness_of_fit_wraps_on_torus_and_skips_fixed_sites(ax):
    fixed_states = np.full(X.shape, np.nan)
    fixed_states[0, :2] = 0
    fit = mrf.mle(mrf.Ising(mrf.Lattice(X.shape, "torus")).given(fixed_states), X)
    pairs = [(i, i - i % 4 + (i + 1) % 4) for i in range(1, 12)]
    groups_by_name = {"share of black": [(i,) for i in range(2, 12)], "agreement at (0, 1)": pairs}
    assert_rows_match(ax, fit, X[None], groups_by_name)


def test_goodness_of_fit_matches_exact_moments_on_graph(ax):
    x = np.array([[1, 1, 1, 1, 1, 0, 0, 1, 0]])
    fit = mrf.mle(mrf.Ising(mrf.Graph.from_edges([(i, (i + 1) % 9) for i in range(9)])), x)
    groups_by_name = {
        f"agreement {name}": [(i, j) for i, j in combinations(range(9), 2) if j - i in (steps, 9 - steps)]
        for steps, name in enumerate(["of neighbours", "two steps apart", "three steps apart"], 1)
    }
    assert assert_rows_match(ax, fit, x, groups_by_name) == ["share of black", *groups_by_name]


def test_goodness_of_fit_draws_quantiles_of_custom_statistics(ax):
    """Under the uniform distribution the number of ones is binomial, with mean 8 and standard deviation 2."""
    fit = mrf.mple(mrf.Ising((4, 4)), np.tri(4), {"beta": 0})
    assert plot.goodness_of_fit(fit, statistic={"black": np.sum, "rows": len}, draws=4000, rng=1, ax=ax) is ax
    assert read_rows(ax) == {"black": (pytest.approx(1, abs=0.08), 10), "rows (draws all equal)": (0, 4)}
    bar_95, bar_50 = (bars.get_segments()[0][:, 0] for bars in ax.collections)
    assert np.allclose([*bar_95, *bar_50], [-2, 2, -0.5, 0.5], atol=0.11)


@pytest.mark.parametrize(
    ("plot_function", "arguments", "error", "message"),
    [
        (plot.likelihood_curve, {}, ValueError, "one of 'alpha', 'beta_h', not None"),
        (plot.likelihood_curve, {"parameter": "beta_v"}, ValueError, "not 'beta_v'"),
        (plot.likelihood_curve, {"parameter": "alpha", "values": []}, ValueError, "list of numbers"),
        (plot.likelihood_curve, {"parameter": "alpha", "values": [np.nan]}, ValueError, "finite"),
        (plot.likelihood_curve, {"parameter": "alpha", "others": "free"}, ValueError, "others"),
        (plot.likelihood_curve, {"fit": MODEL}, TypeError, "result of mle"),
        (plot.goodness_of_fit, {"draws": 1}, ValueError, "at least 2"),
        (plot.goodness_of_fit, {"statistic": "black"}, TypeError, "function of one field"),
        (plot.goodness_of_fit, {"statistic": np.ravel}, ValueError, "one number"),
        (plot.goodness_of_fit, {"statistic": lambda x: np.nan}, ValueError, "allow for NaN"),
    ],
)
def test_fit_plots_reject_invalid_arguments(ax, plot_function, arguments, error, message):
    with pytest.raises(error, match=message):
        plot_function(**{"fit": mrf.mle(MODEL, X, {"beta_v": 0}), **arguments}, ax=ax)


@pytest.mark.parametrize("noise", [mrf.GaussianNoise((0, 1), 0.5), mrf.FlipNoise(0.1), None])
@pytest.mark.parametrize("others", ["ridge", "profiled"])
def test_curve_of_hidden_or_incomplete_field_is_marginal_likelihood(noise, others):
    x = mrf.sample(mrf.Ising((4, 60), 0.9), rng=1)
    y = (x if noise is None else noise.corrupt(x, rng=2)).astype(float)
    y[1, ::3] = np.nan
    model = mrf.Ising(x.shape) if noise is None else mrf.HiddenField(mrf.Ising(x.shape), noise)
    fit = mrf.mle(model, y)
    name = model.names[-1]
    values = fit.params[name] * np.array([0.8, 1, 1.1])
    ax = plot.likelihood_curve(fit, name, values=values, others=others, ax=Figure().subplots())
    curve = ax.lines[0].get_ydata()
    fixed_curve = [mrf.log_likelihood(fit.model.with_params(**{name: v}), y) - fit.objective for v in values]
    assert curve[1] == pytest.approx(0, abs=1e-8)
    assert (fixed_curve - curve < 1e-8).all()
    assert (curve[::2] < 0).all()
    for name in model.names:
        ax = plot.likelihood_curve(fit, name, ax=Figure().subplots())
        assert np.isfinite(ax.lines[0].get_ydata()).all()


@pytest.mark.parametrize("parameter", ["p", "beta_h"])
def test_curve_for_flip_probability_above_one_half_mirrors_that_below(parameter):
    """Inverting the observations turns p into 1 - p, since the fixed alpha determines the labels."""
    prior = mrf.ExtendedIsing((3, 40), -0.4, 0.9, 0.9)
    y = mrf.FlipNoise(0.1).corrupt(mrf.sample(prior, rng=1), rng=2)
    hidden = mrf.HiddenField(prior, mrf.FlipNoise())
    fits = [mrf.mle(hidden, data, {"alpha": -0.4, "beta_v": 0.9}) for data in (y, 1 - y)]
    assert fits[0].params["p"] < 0.5 < fits[1].params["p"]
    expected, actual = (
        plot.likelihood_curve(fit, parameter, others="ridge", ax=Figure().subplots()).lines[0].get_xydata()
        for fit in fits
    )
    if parameter == "p":
        expected = np.column_stack([1 - expected[::-1, 0], expected[::-1, 1]])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_large_offsets_keep_flip_probability_between_one_half_and_one():
    prior = mrf.ExtendedIsing((3, 40), -0.4, 0.9, 0.9)
    y = 1 - mrf.FlipNoise(0.1).corrupt(mrf.sample(prior, rng=1), rng=2)
    fit = mrf.mle(mrf.HiddenField(prior, mrf.FlipNoise()), y, prior.params)
    lower, centre, upper = _offset_estimate(fit, "p", np.array([-10.0, 0.0, 10.0]))
    assert centre == pytest.approx(fit.params["p"])
    assert 0.5 == lower < centre < upper < 1


@pytest.mark.parametrize("noise", [mrf.GaussianNoise((3, 5), 1.0), mrf.FlipNoise(0.1)])
def test_goodness_of_fit_adds_noise_to_draws_of_hidden_field(noise):
    hidden = mrf.HiddenField(mrf.Ising((6, 400), 0.9), noise)
    y = noise.corrupt(mrf.sample(hidden.prior, rng=1), rng=2)

    def compute_distances(model):
        fit = mrf.mle(model, y, model.params)
        return abs(plot.goodness_of_fit(fit, draws=100, rng=1, ax=Figure().subplots()).lines[0].get_xdata())

    assert compute_distances(hidden).max() < 4
    assert compute_distances(hidden.with_params(**{noise.names[-1]: 0.01})).max() > 6


def test_curve_of_approximate_fit_is_true_log_likelihood(ax):
    model = mrf.Ising((16, 16), 0.6)
    x = mrf.sample(model, rng=1)
    exact = mrf.mle(model, x)
    plot.likelihood_curve(mrf.mle(model, x, method="approximation"), values=[0.3, exact.model.beta], ax=ax)
    expected = mrf.log_likelihood(model.with_params(beta=0.3), x) - exact.objective
    assert ax.lines[0].get_ydata() == pytest.approx([expected, 0], abs=1e-5)
