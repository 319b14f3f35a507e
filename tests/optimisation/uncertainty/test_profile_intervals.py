"""Profile-likelihood intervals, against a NumPy transfer matrix and SciPy's optimisers."""

import pickle
from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

import mrftext as mrf
from mrftext.optimisation.uncertainty.surface import LikelihoodSurface

CUTOFF = stats.chi2.ppf(0.95, 1) / 2


def compute_log_partition(log_weights, beta_h, beta_v):
    """Sum over the columns of a free lattice. `log_weights` is indexed by state, row and column."""
    states = np.array(list(product((0, 1), repeat=log_weights.shape[1])))
    vertical = beta_v * (states[:, 1:] == states[:, :-1]).sum(axis=1)
    transfer = np.exp(beta_h * (states[:, None] == states).sum(axis=2))
    log_columns = vertical[:, None] + states @ log_weights[1] + (1 - states) @ log_weights[0]
    vector = np.ones(len(states))
    log_partition = log_columns.max(axis=0).sum()
    for column in np.exp(log_columns - log_columns.max(axis=0)).T:
        log_partition += np.log(vector @ column)
        vector = vector * column / (vector @ column) @ transfer
    return log_partition


def compute_log_likelihood(log_density, field, beta_h, beta_v):
    """Return log Z(posterior) - log Z(prior), given log f(y | x) and the prior's external field."""
    prior = np.stack([np.zeros(log_density.shape[1:]), np.broadcast_to(field, log_density.shape[1:])])
    posterior = compute_log_partition(prior + log_density, beta_h, beta_v)
    return posterior - compute_log_partition(prior, beta_h, beta_v)


def encode_observations(x):
    """Return log f(y | x) for noiseless observations, of which NaN are missing."""
    return -1e4 * np.stack([x == 1, x == 0])


def compute_deficit(evaluate_likelihood, theta, index, value):
    """Return how far the profile at `value` is below the maximum at `theta`."""
    if len(theta) == 1:
        return evaluate_likelihood(theta) - evaluate_likelihood([value])
    result = optimize.minimize(
        lambda nuisance: -evaluate_likelihood(np.insert(nuisance, index, value)),
        np.delete(theta, index),
        method="SLSQP",
    )
    return evaluate_likelihood(theta) + result.fun


def assert_endpoints_match(intervals, evaluate_likelihood, theta, tolerance=0.01, cutoff=CUTOFF):
    """Require each true endpoint to be within `tolerance` × the interval's width of the computed one."""
    for index, (lower, upper) in enumerate(np.asarray(intervals)):
        margin = tolerance * (upper - lower)
        for endpoint, outward_step in (lower, -margin), (upper, margin):
            inner = compute_deficit(evaluate_likelihood, theta, index, endpoint - outward_step)
            outer = compute_deficit(evaluate_likelihood, theta, index, endpoint + outward_step)
            assert inner < cutoff < outer, (index, endpoint)


@cache
def build_ordered_case(has_missing=False):
    """Return an ordered field, whose likelihood is far from quadratic in alpha, and that likelihood."""
    model = mrf.ExtendedIsing((5, 12), 0.25, 1.05, 1.05)
    x = np.ones((5, 12))
    x[:2, :2] = 0
    x[4, 6:8] = 0
    x[1:3, 9] = 0
    if has_missing:
        x[3, ::2] = np.nan
    return model, x, lambda theta: compute_log_likelihood(encode_observations(x), *theta)


@pytest.mark.parametrize(
    ("method", "has_missing"),
    [
        ("recursion", False),
        ("contraction", False),
        ("approximation", False),
        ("recursion", True),
        ("contraction", True),
    ],
)
def test_profile_matches_transfer_matrix(method, has_missing):
    model, x, evaluate_likelihood = build_ordered_case(has_missing)
    fit = mrf.mle(model, x, method=method, epsilon=1e-5)
    assert_endpoints_match(fit.conf_int(method="profile"), evaluate_likelihood, mrf.mle(model, x).model.theta)


@pytest.mark.slow
def test_contracted_profile_of_incomplete_field_matches_transfer_matrix():
    x = mrf.datasets.hopkins()[:5, :12].astype(float)
    x[3, ::2] = np.nan
    fit = mrf.mle(mrf.ExtendedIsing(x.shape), x, method="contraction")
    assert_endpoints_match(
        fit.conf_int(method="profile"),
        lambda theta: compute_log_likelihood(encode_observations(x), *theta),
        fit.model.theta,
    )


@pytest.mark.parametrize("has_missing", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_monte_carlo_profile_matches_exact_profile(has_missing):
    model, x, _ = build_ordered_case(has_missing)
    expected = mrf.mle(model, x).conf_int(method="profile").to_numpy()
    actual = mrf.mle(model, x, method="monte-carlo", rng=1).conf_int(method="profile").to_numpy()
    assert (np.abs(actual - expected) < 0.03 * np.diff(expected)).all()


@pytest.mark.parametrize("method", ["recursion", "contraction", "monte-carlo"])
def test_conf_int_defaults_to_profile_for_skewed_likelihood(method):
    model, x, _ = build_ordered_case()
    fit = mrf.mle(model, x, {"beta_h": 1.2, "beta_v": 1.2}, method=method, rng=1)
    [[lower, upper]] = fit.conf_int().to_numpy()
    [[profile_lower, profile_upper]] = fit.conf_int(method="profile").to_numpy()
    assert (lower, upper) == pytest.approx((profile_lower, profile_upper), abs=0.04 * (upper - lower))
    assert f"{upper:.4f}  profile" in fit.summary()
    assert ("Monte Carlo error" in fit.summary()) == (method == "monte-carlo")
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()
    normal = fit.params["alpha"] + stats.norm.ppf([0.025, 0.975]) * fit.stderr["alpha"]
    np.testing.assert_allclose(fit.conf_int(method="normal").loc["alpha"], normal)
    assert upper > normal[1] + 0.1 * (upper - lower)


@pytest.mark.parametrize("method", ["recursion", "contraction", "monte-carlo"])
def test_quadratic_likelihood_needs_two_evaluations_for_each_parameter(method, monkeypatch):
    x = mrf.datasets.hopkins()[:8]
    fit = mrf.mle(mrf.ExtendedIsing(x.shape), x, {"alpha": 0}, method=method, rng=1)
    calls = []
    evaluate = LikelihoodSurface.evaluate_objective
    monkeypatch.setattr(
        LikelihoodSurface,
        "evaluate_objective",
        lambda *args, **kwargs: calls.append(1) or evaluate(*args, **kwargs),
    )
    assert fit.summary().count("  normal") == 2
    assert fit.conf_int().equals(fit.conf_int(method="normal"))
    assert len(calls) == 1 + 2 * 2


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_profile_of_chain_is_binomial(level):
    """Seven of the eight pairs agree, independently, with log-odds beta."""
    fit = mrf.mle(mrf.Ising((1, 9)), [[0, 0, 0, 0, 1, 1, 1, 1, 1]])
    assert_endpoints_match(
        fit.conf_int(level, method="profile"),
        lambda theta: 7 * theta[0] - 8 * np.logaddexp(0, theta[0]),
        [np.log(7)],
        cutoff=stats.chi2.ppf(level, 1) / 2,
    )


def test_profile_by_kaufman_matches_enumeration():
    model = mrf.ExtendedIsing(mrf.Lattice((3, 4), "torus"), 0, 0.5, 0.5)
    x = mrf.sample(model, 3, rng=1)
    table = model.statistics(mrf.enumerate_fields(model).fields)[:, 1:]
    totals = model.statistics(x).sum(axis=0)[1:]
    fit = mrf.mle(model, x, {"alpha": 0}, method="kaufman")
    assert_endpoints_match(
        fit.conf_int(method="profile"),
        lambda theta: totals @ theta - 3 * np.logaddexp.reduce(table @ theta),
        fit.model.theta[1:],
    )


def build_regression_likelihood(x, covariate, centred):
    """Return the likelihood of an autologistic regression in 0/1 coding, for a stack of fields."""
    rows, columns = np.indices(covariate.shape)
    row_distances = np.abs(rows.ravel()[:, None] - rows.ravel())
    column_distances = np.abs(columns.ravel()[:, None] - columns.ravel())
    adjacency = row_distances + column_distances == 1

    def evaluate_likelihood(theta):
        intercept, slope, lam = theta
        predictor = (intercept + slope * covariate).ravel()
        centre = 1 / (1 + np.exp(-predictor)) if centred else np.zeros(len(predictor))
        # x_i x_j = ([x_i = x_j] + x_i + x_j - 1) / 2
        field = (predictor + lam * adjacency @ (0.5 - centre)).reshape(covariate.shape)
        return sum(compute_log_likelihood(encode_observations(each), field, lam / 2, lam / 2) for each in x)

    return evaluate_likelihood


def test_profile_of_standardised_regression_matches_transfer_matrix():
    column = np.indices((3, 20))[1]
    truth = mrf.Autologistic((3, 20), {"year": 20 + column / 10}, [-22, 1], 0.8, coding=(0, 1))
    x = mrf.sample(truth, 1, rng=1)
    fit = mrf.mle(truth, x)
    assert fit.standardised is not None
    evaluate_likelihood = build_regression_likelihood(x, 20 + column / 10, centred=False)
    assert_endpoints_match(fit.conf_int(method="profile"), evaluate_likelihood, fit.model.theta)


def test_profile_of_centred_regression_matches_transfer_matrix():
    covariate = np.indices((3, 20))[1] / 10 - 0.95
    truth = mrf.Autologistic((3, 20), {"x": covariate}, [-0.3, 1], 0.5, coding=(0, 1), centred=True)
    x = mrf.sample(truth, 2, rng=1)
    fit = mrf.mle(truth, x)
    evaluate_likelihood = build_regression_likelihood(x, covariate, centred=True)
    assert_endpoints_match(fit.conf_int(method="profile"), evaluate_likelihood, fit.model.theta)


def test_interval_spans_every_maximum_above_cutoff():
    """With lam this large, three intercepts give almost the same external field."""
    model = mrf.Autologistic((5, 12), {}, [0.0], 1.6, coding=(0, 1), centred=True)
    x = mrf.sample(model, 1, rng=1)
    fit = mrf.mle(model, x, {"lam": 1.6})
    evaluate_likelihood = build_regression_likelihood(x, np.zeros((5, 12)), centred=True)
    grid = np.linspace(-4, 4, 321)
    accepted = grid[[evaluate_likelihood([value, 0, 1.6]) > fit.objective - CUTOFF for value in grid]]
    assert np.diff(accepted).max() > 0.5
    np.testing.assert_allclose(fit.conf_int().loc["intercept"], accepted[[0, -1]], atol=0.03)


def test_profile_of_hidden_field_matches_transfer_matrix():
    prior = mrf.Ising((3, 40), 0.8)
    y = mrf.GaussianNoise((0, 1), 0.4).corrupt(mrf.sample(prior, rng=1), rng=2)
    fit = mrf.mle(mrf.HiddenField(prior, mrf.GaussianNoise()), y, {"mean_0": 0})

    def evaluate_likelihood(theta):
        beta, mean, sigma = theta
        log_density = -0.5 * (np.stack([y, y - mean]) / sigma) ** 2 - np.log(abs(sigma))
        return compute_log_likelihood(log_density, 0, beta, beta)

    assert_endpoints_match(fit.conf_int(method="profile"), evaluate_likelihood, fit.maximum.theta)


def test_nonexistent_endpoint_is_infinite_or_parameter_bound():
    """A constant row with five flips explains these data, and so does a field without noise."""
    y = np.zeros((1, 24))
    y[0, [3, 9, 10, 11, 17]] = 1
    fit = mrf.mle(mrf.HiddenField(mrf.Ising(y.shape), mrf.FlipNoise()), y)

    def evaluate_likelihood(theta):
        beta, p = theta
        return compute_log_likelihood(np.log(np.where([y == 0, y == 1], 1 - p, p)), 0, beta, 0)

    assert evaluate_likelihood([30, 5 / 24]) > fit.objective - CUTOFF
    assert evaluate_likelihood([np.log(17 / 6), 1e-12]) > fit.objective - CUTOFF
    intervals = fit.conf_int()
    assert intervals.loc["beta", "upper"] == np.inf
    assert intervals.loc["p", "lower"] == 0
    assert "inf  profile" in fit.summary()


def test_prior_is_unbounded_if_pure_noise_is_not_rejected():
    y = np.array([[0, 0, 0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1, 1, 1]])
    fit = mrf.mle(mrf.HiddenField(mrf.Ising(y.shape), mrf.FlipNoise()), y)
    assert -y.size * np.log(2) > fit.objective - CUTOFF
    assert fit.conf_int().to_numpy().tolist() == [[-np.inf, np.inf], [0, 0.5]]


def test_profile_of_flip_probability_above_one_half_mirrors_that_below():
    """Inverting the observations turns p into 1 - p, once alpha has fixed the labels."""
    prior = mrf.ExtendedIsing((3, 40), -0.4, 0.9, 0.9)
    y = mrf.FlipNoise(0.1).corrupt(mrf.sample(prior, rng=1), rng=2)
    hidden = mrf.HiddenField(prior, mrf.FlipNoise())
    inverted = mrf.mle(hidden, 1 - y, prior.params)

    def evaluate_likelihood(theta):
        log_density = np.log(np.where([y == 1, y == 0], 1 - theta[0], theta[0]))
        return compute_log_likelihood(log_density, -0.4, 0.9, 0.9)

    assert inverted.params["p"] > 0.5
    assert_endpoints_match(inverted.conf_int(method="profile"), evaluate_likelihood, inverted.maximum.theta)


def test_pseudolikelihood_fit_has_no_profile_interval():
    x = mrf.datasets.hopkins()[:8]
    fit = mrf.mple(mrf.Ising(x.shape), x, rng=1)
    with pytest.raises(ValueError, match="profile-likelihood interval needs a fit by mle"):
        fit.conf_int(method="profile")
    assert fit.conf_int().equals(fit.conf_int(method="normal"))


@pytest.mark.slow
def test_default_interval_of_ordered_field_agrees_with_likelihood_ratio_test():
    model = mrf.ExtendedIsing((32, 32), 0.2, 1, 1)
    x = mrf.sample(model, 8, rng=1)[1]
    fit = mrf.mle(model, x)
    for endpoint in fit.conf_int().loc["alpha"]:
        assert fit.objective - mrf.mle(model, x, {"alpha": endpoint}).objective == pytest.approx(
            CUTOFF, abs=0.03
        )
