"""Posteriors and marginal likelihoods against enumeration, with densities from SciPy."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import SIGNIFICANCE_LEVEL, compute_chi_square_p_value
from scipy import special, stats
from strategies import arrays, choices, small_models

import mrftext as mrf


def enumerate_joint(hidden, y):
    """Return every field of the prior, and log p(x, y) for each."""
    exact = mrf.enumerate_fields(hidden.prior)
    noise = hidden.noise
    if isinstance(noise, mrf.GaussianNoise):
        log_f = stats.norm.logpdf(y, np.take(noise.means, exact.fields), noise.sigma)
    else:
        log_f = np.where(np.isnan(y), np.nan, stats.bernoulli.logpmf(exact.fields != y, noise.p))
    log_f = np.nan_to_num(log_f if hidden.sites.region is None else log_f * hidden.sites.region)
    return exact.fields, np.log(exact.probabilities) + log_f.reshape(len(log_f), -1).sum(axis=1)


@st.composite
def observations(draw):
    prior = draw(small_models(10))
    shape = prior.sites.shape
    nan_or_zero = draw(choices([0, 0, 0, np.nan], shape))
    if draw(st.booleans()):
        return mrf.HiddenField(prior, mrf.GaussianNoise((0.7, -0.4), 0.6)), draw(arrays(shape)) + nan_or_zero
    noise = mrf.FlipNoise(draw(st.sampled_from([0.01, 0.3, 0.8])))
    return mrf.HiddenField(prior, noise), draw(choices([0, 1], shape)) + nan_or_zero


@settings(max_examples=120, deadline=None, derandomize=True)
@given(observations())
def test_posterior_and_marginal_likelihood_match_enumeration(case):
    hidden, y = case
    fields, log_joint = enumerate_joint(hidden, y)
    posterior = hidden.posterior(y)
    assert mrf.log_likelihood(hidden, y) == pytest.approx(special.logsumexp(log_joint), abs=1e-9)
    expected_marginals = np.tensordot(special.softmax(log_joint), fields, 1)
    np.testing.assert_allclose(np.nan_to_num(mrf.marginals(posterior)), expected_marginals, atol=1e-9)
    is_mode = (fields == mrf.most_probable(posterior)).reshape(len(fields), -1).all(axis=1)
    assert log_joint[is_mode] == pytest.approx(log_joint.max(), abs=1e-9)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data())
def test_log_likelihood_marginalises_missing_values(data):
    model = data.draw(small_models(10))
    exact = mrf.enumerate_fields(model)
    nan_or_zero = data.draw(choices([0, 0, np.nan], (2, *model.sites.shape)))
    x = exact.fields[[0, len(exact.fields) // 3]] + nan_or_zero
    matches = [
        ((exact.fields == field) | np.isnan(field)).reshape(len(exact.fields), -1).all(axis=1) for field in x
    ]
    expected = sum(np.log(exact.probabilities[match].sum()) for match in matches)
    assert mrf.log_likelihood(model, x) == pytest.approx(expected, abs=1e-9)
    noise_free = mrf.HiddenField(model, mrf.FlipNoise(0))
    assert mrf.log_likelihood(noise_free, x) == pytest.approx(expected, abs=1e-9)


def test_posterior_draws_match_enumerated_distribution():
    y = [[0.9, -0.2, 0.4], [np.nan, 1.3, 0.1], [0.6, 0.5, -0.7]]
    hidden = mrf.HiddenField(mrf.Ising((3, 3), 0.9), mrf.GaussianNoise((0, 1), 0.8))
    draws = mrf.sample(hidden.posterior(y), 400_000, rng=1)
    assert compute_chi_square_p_value(hidden.posterior(y), draws) > SIGNIFICANCE_LEVEL
    assert compute_chi_square_p_value(hidden.with_params(sigma=0.82).posterior(y), draws) < SIGNIFICANCE_LEVEL


def test_corrupt_samples_noise_distribution_and_preserves_missing_values():
    x = np.tile([0, 1, np.nan], (20_000, 1))
    y = mrf.GaussianNoise((3, -2), 0.5).corrupt(x, rng=1)
    assert stats.kstest((y[:, :2] - (3, -2)).ravel() / 0.5, "norm").pvalue > SIGNIFICANCE_LEVEL
    z = mrf.FlipNoise(0.2).corrupt(x, rng=1)
    assert stats.binomtest(int((z != x)[:, :2].sum()), 40_000, 0.2).pvalue > SIGNIFICANCE_LEVEL
    assert np.isnan([y[:, 2], z[:, 2]]).all()
    assert mrf.FlipNoise(0.2).corrupt([[0, 1]], rng=1).dtype == np.int8


def test_hidden_field_is_immutable_and_picklable():
    hidden = mrf.HiddenField(mrf.Ising((2, 3), 0.4), mrf.GaussianNoise((0, 2), 0.5))
    unpickled = pickle.loads(pickle.dumps(hidden.with_params(beta=0.1, mean_1=3)))
    assert unpickled.params.to_dict() == {"beta": 0.1, "mean_0": 0, "mean_1": 3, "sigma": 0.5}
    assert hidden.prior.beta == 0.4
    with pytest.raises(AttributeError):
        hidden.noise.sigma = 1


GAUSSIAN_MODEL = mrf.HiddenField(mrf.Ising((2, 3)), mrf.GaussianNoise())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mrf.FlipNoise(1.2), "less than 1"),
        (lambda: mrf.GaussianNoise((0, 1), 0), "sigma must be positive"),
        (lambda: mrf.GaussianNoise(0.5), "two numbers"),
        (lambda: mrf.HiddenField(mrf.Ising((2, 2)), 0.1), "noise must be"),
        (lambda: mrf.HiddenField(mrf.CliqueModel((2, 2), {"p": [(0, 0)]}), mrf.FlipNoise()), "both have"),
        (lambda: GAUSSIAN_MODEL.with_params(p=0.1), "no parameter 'p'"),
        (lambda: GAUSSIAN_MODEL.posterior(np.zeros((3, 2))), "swapped"),
        (lambda: GAUSSIAN_MODEL.posterior(np.zeros((2, 2, 3))), "one image"),
        (lambda: GAUSSIAN_MODEL.posterior([[0, 1, np.inf], [0, 0, 0]]), r"infinite value at \[0, 2\]"),
        (
            lambda: mrf.HiddenField(GAUSSIAN_MODEL.prior, mrf.FlipNoise()).posterior(np.full((2, 3), 0.5)),
            "only 0 and 1",
        ),
        (lambda: mrf.sample(GAUSSIAN_MODEL), r"\.prior or its \.posterior"),
    ],
)
def test_invalid_hidden_field_arguments_raise(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
