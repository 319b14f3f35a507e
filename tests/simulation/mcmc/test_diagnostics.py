"""Autocorrelation, effective sample size and R-hat, against closed forms."""

import numpy as np
import pytest
from oracles import SIGNIFICANCE_LEVEL
from scipy import signal, stats

import mrftext as mrf
from mrftext import simulation as sim

MAX_Z_SCORE = stats.norm.isf(SIGNIFICANCE_LEVEL / 2)


def generate_ar1_series(phi, shape, seed=0):
    """Return stationary AR(1) series with variance 1 and autocorrelation phi ** lag."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - phi**2)
    return signal.lfilter([1], [1, -phi], noise, axis=1)


@pytest.mark.parametrize("phi", [-0.5, 0.0, 0.5, 0.9])
def test_diagnostics_match_ar1_closed_form(phi):
    values = 7 + 3 * generate_ar1_series(phi, (4, 250_000))
    tau = (1 + phi) / (1 - phi)
    # Bartlett's bound on the standard error of each estimated correlation.
    stderr = np.sqrt((1 + phi**2) / (1 - phi**2) / values.size)
    assert sim.autocorrelation(values, 10) == pytest.approx(phi ** np.arange(11), abs=MAX_Z_SCORE * stderr)
    # A sum over M lags has relative variance 4 M / N, and fewer than 100 lags contribute here.
    tolerance = MAX_Z_SCORE * np.sqrt(400 / values.size)
    assert sim.autocorrelation_time(values) == pytest.approx(tau, rel=tolerance)
    assert sim.effective_sample_size(values) == pytest.approx(values.size / tau, rel=tolerance)


def test_autocorrelation_matches_direct_sum_for_each_quantity():
    values = np.random.default_rng(1).normal(size=(3, 17, 2)).cumsum(axis=1)
    centred = values - values.mean(axis=(0, 1))
    sums = np.array([(centred[:, : 17 - lag] * centred[:, lag:]).sum(axis=(0, 1)) for lag in range(17)])
    assert sim.autocorrelation(values) == pytest.approx(sums / sums[0])
    assert sim.autocorrelation(values, 99).shape == (17, 2)
    assert sim.autocorrelation(values[0, :, 0]) == pytest.approx(sim.autocorrelation(values[:1])[:, 0])


def test_r_hat_matches_closed_form_and_detects_drift():
    # The halves have variance 2 and means 1, 1, 5, 5: the pooled variance is 1 + 16/3.
    assert sim.r_hat([[0, 2, 0, 2], [4, 6, 4, 6]]) == pytest.approx(np.sqrt(19 / 6))
    assert sim.r_hat(np.arange(100)) > 2


def test_diagnostics_detect_constant_and_short_chains():
    constant_chains = np.repeat([[0.1], [0.7]], 100, axis=1)
    assert sim.r_hat(constant_chains) > 1e6
    assert sim.effective_sample_size(constant_chains, check=False) == pytest.approx(2)
    for values in (
        constant_chains,
        generate_ar1_series(0.99, (1, 500)),
        generate_ar1_series(0.99, (200, 100)),
    ):
        with pytest.raises(mrf.ConvergenceError, match="run for longer"):
            sim.autocorrelation_time(values)
    assert sim.r_hat(constant_chains[0]) == 1
    assert np.isnan(sim.effective_sample_size(constant_chains[0]))
    assert 0 < sim.autocorrelation_time([0, 1] * 50) < 1


@pytest.mark.parametrize("function", [sim.r_hat, sim.autocorrelation, sim.effective_sample_size])
@pytest.mark.parametrize("values", [1.0, [1, 2, 3], np.zeros((0, 9)), [1, 2, 3, np.nan]])
def test_diagnostics_reject_invalid_series(function, values):
    with pytest.raises(ValueError, match="values"):
        function(values)
