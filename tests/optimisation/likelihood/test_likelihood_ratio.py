"""Likelihood-ratio tests of regressions, incomplete data and hidden fields."""

import numpy as np
import pytest

import mrftext as mrf

SHAPE = (5, 8)
WET = np.random.default_rng(1).normal(size=SHAPE)
MODEL = mrf.ExtendedIsing(SHAPE, 0.3, 0.8, 0.6)
X = mrf.sample(MODEL, 4, rng=1)
INCOMPLETE_X = np.where(np.random.default_rng(2).random(X.shape) < 0.2, np.nan, X)
NOISE = mrf.GaussianNoise((0, 1), 0.3)
Y = NOISE.corrupt(X, rng=3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["recursion", "monte-carlo"])
@pytest.mark.parametrize(("model", "data"), [(MODEL, INCOMPLETE_X), (mrf.HiddenField(MODEL, NOISE), Y)])
def test_likelihood_ratio_marginalises_latent_states(model, data, method):
    smaller = mrf.mle(model, data, {"alpha": 0})
    larger = mrf.mle(model, data, method=method, rng=1)
    result = mrf.likelihood_ratio_test(smaller, larger, rng=2)
    expected = 2 * (mrf.log_likelihood(larger.model, data) - mrf.log_likelihood(smaller.model, data))
    assert result.df == 1
    assert abs(result.statistic - expected) < 1e-6 + 4.5 * result.monte_carlo_error < expected / 2


def test_likelihood_ratio_test_rejects_different_missing_masks():
    smaller = mrf.mle(MODEL, np.nan_to_num(INCOMPLETE_X[0]), MODEL.params.to_dict())
    with pytest.raises(ValueError, match="same data"):
        mrf.likelihood_ratio_test(smaller, mrf.mle(MODEL, INCOMPLETE_X[0], {"beta_h": 0.8, "beta_v": 0.6}))


@pytest.mark.slow
def test_likelihood_ratio_test_requires_nested_noise():
    hidden = mrf.HiddenField(MODEL, NOISE)
    larger = mrf.mle(hidden, Y, {"sigma": 0.3})
    assert mrf.likelihood_ratio_test(mrf.mle(hidden, Y, {"sigma": 0.3, "mean_0": 0}), larger).df == 1
    for fixed in {"sigma": 0.5, "alpha": 0}, {"alpha": 0, "mean_0": 0}:
        with pytest.raises(ValueError, match="not a special case"):
            mrf.likelihood_ratio_test(mrf.mle(hidden, Y, fixed), larger)
    flip_fit = mrf.mle(mrf.HiddenField(MODEL, mrf.FlipNoise(0.1)), X, {"p": 0.01})
    with pytest.raises(ValueError, match="without noise is on the boundary"):
        mrf.likelihood_ratio_test(mrf.mle(MODEL, X, {"alpha": 0}), flip_fit)


def test_likelihood_ratio_test_detects_submodels_of_centred_regression():
    larger = mrf.mle(mrf.Autologistic(SHAPE, {"wet": 5.6e6 + WET, "dry": WET**2}, centred=True), X)
    for model in mrf.Ising(SHAPE), mrf.Autologistic(SHAPE, {"rain": 3 * WET}, centred=True, coding=(-1, 1)):
        smaller = mrf.mle(model, X)
        result = mrf.likelihood_ratio_test(smaller, larger)
        assert result.statistic == pytest.approx(2 * (larger.objective - smaller.objective))
    for model in mrf.Autologistic(SHAPE), mrf.Autologistic(SHAPE, {"wet": WET**3}, centred=True):
        with pytest.raises(ValueError, match="first model is not a special case"):
            mrf.likelihood_ratio_test(mrf.mle(model, X), larger)
