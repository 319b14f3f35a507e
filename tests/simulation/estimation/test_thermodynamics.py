"""Thermodynamic quantities, against enumeration and Kaufman's formula."""

import numpy as np
import pytest
from oracles import SIGNIFICANCE_LEVEL, create_torus
from scipy import special, stats

import mrftext as mrf
from mrftext import simulation as sim
from mrftext.simulation.estimation import thermodynamics

MAX_Z_SCORE = stats.norm.isf(SIGNIFICANCE_LEVEL / 2)
SMALL_MODEL = mrf.ExtendedIsing((3, 4), -0.3, 0.6, 0.3)
ZERO_FIELD = np.zeros((3, 4))


@pytest.mark.parametrize(
    "model",
    [mrf.Ising((3, 4)), SMALL_MODEL, mrf.Ising((3, 4)).given(np.where(np.eye(3, 4), 1, np.nan))],
    ids=["ising", "field", "fixed"],
)
def test_thermodynamics_matches_enumeration(model, monkeypatch):
    monkeypatch.setattr(thermodynamics, "_CHUNK_SITE_COUNT", 12 * 7000)
    size = 20_000
    is_free = model.polynomial.free
    n = is_free.sum()
    table = sim.thermodynamics(model, [-0.4, 0.9], size, rng=10)
    assert table["exact"].all()
    for beta, row in table.iterrows():
        exact = mrf.enumerate_fields(model.with_params(**{k: beta for k in model.names if k != "alpha"}))
        pair_counts = mrf.Ising((3, 4)).statistics(exact.fields)[:, 0]
        magnetisations = np.abs((2 * exact.fields[:, is_free] - 1).mean(axis=1))
        terms = {
            "energy": -pair_counts / n,
            "magnetisation": magnetisations,
            "heat_capacity": beta**2 * (pair_counts - exact.expectation(pair_counts)) ** 2 / n,
            "susceptibility": n * (magnetisations - exact.expectation(magnetisations)) ** 2,
        }
        for name, values in terms.items():
            squares = (values - exact.expectation(values)) ** 2
            variance = exact.expectation(squares)
            assert row[name] == pytest.approx(
                exact.expectation(values), abs=MAX_Z_SCORE * np.sqrt(variance / size)
            )
            variance_stderr = np.sqrt(exact.expectation((squares - variance) ** 2) / size)
            # The second term allows for centring on the sample's own mean.
            tolerance = MAX_Z_SCORE * variance_stderr + MAX_Z_SCORE * variance / np.sqrt(size)
            assert size * row[f"{name}_stderr"] ** 2 == pytest.approx(variance, abs=tolerance)


def test_thermodynamics_matches_kaufman_and_rejects_perturbed_beta():
    table = sim.thermodynamics(mrf.Ising(create_torus(24)), [0.5, 0.88, 1.1], 2000, rng=11)
    for beta, row in table.iterrows():
        _, mean, covariance = mrf.kaufman((24, 24), beta, beta)
        assert abs(row.energy + mean.sum() / 576) < MAX_Z_SCORE * row.energy_stderr
        assert (
            abs(row.heat_capacity - beta**2 * covariance.sum() / 576) < MAX_Z_SCORE * row.heat_capacity_stderr
        )
    perturbed_mean = mrf.kaufman((24, 24), 0.8888, 0.8888)[1].sum() / 576
    assert abs(table.energy[0.88] + perturbed_mean) > MAX_Z_SCORE * table.energy_stderr[0.88]


def test_thermodynamics_sets_only_parameters_in_vary():
    row = sim.thermodynamics(mrf.ExtendedIsing((30, 30)), 1.0, 500, vary="beta_h", rng=12).iloc[0]
    assert abs(row.energy + special.expit(1) * 29 / 30) < MAX_Z_SCORE * row.energy_stderr


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (mrf.Sisim((4, 4)), {}, "vary="),
        (SMALL_MODEL, {"vary": "beta"}, "vary="),
        (SMALL_MODEL, {"betas": []}, "betas"),
        (SMALL_MODEL, {"betas": [np.nan]}, "finite"),
        (SMALL_MODEL, {"size": 2}, "size"),
        (SMALL_MODEL.given(ZERO_FIELD), {}, "every site is fixed"),
    ],
)
def test_thermodynamics_rejects_invalid_arguments(model, options, message):
    with pytest.raises(ValueError, match=message):
        sim.thermodynamics(model, **{"betas": [0.1]} | options)
