"""The three predicted maps, and their plot."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from oracles import create_torus
from scipy import special

import mrftext as mrf
from mrftext.plot.prediction import predictions

LATTICE = mrf.Lattice((3, 4), region=np.arange(12).reshape(3, 4) != 3)
WET = np.random.default_rng(1).normal(size=(3, 4))
TRUTH = mrf.Autologistic(LATTICE, {"wet": WET}, [0.2, 1], 0.7, coding=(0, 1), centred=True)
X = mrf.sample(TRUTH, 40, rng=1)
NAN_OUTSIDE = np.where(LATTICE.region, 0, np.nan)


@pytest.mark.parametrize("covariates", [None, {"wet": WET[::-1] + 1}])
def test_predict_matches_enumeration(covariates):
    fit = mrf.mple(TRUTH, X)
    intercept, slope, lam = fit.params
    wet = WET if covariates is None else covariates["wet"]
    model = mrf.Autologistic(LATTICE, {"wet": wet}, [intercept, slope], lam, coding=(0, 1), centred=True)
    exact = mrf.enumerate_fields(model)
    np.testing.assert_allclose(
        fit.predict("endogenous", covariates), special.expit(intercept + slope * wet) + NAN_OUTSIDE
    )
    np.testing.assert_allclose(
        fit.predict(covariates=covariates), np.tensordot(exact.probabilities, exact.fields, 1) + NAN_OUTSIDE
    )
    with_state_1 = X.copy()
    with_state_1[:, 1, 2] = 1
    with_state_0 = X.copy()
    with_state_0[:, 1, 2] = 0
    expected = special.expit(model.log_q(with_state_1) - model.log_q(with_state_0))
    np.testing.assert_allclose(fit.predict("conditional", covariates)[:, 1, 2], expected)


def test_predict_simulates_infeasible_marginals():
    # Without a field, symmetry gives 1/2 everywhere. No exact method is feasible for this torus.
    model = mrf.Autologistic(create_torus(32), lam=0.45, neighbours=8)
    fit = mrf.mple(model, mrf.sample(model, rng=1), {"intercept": 0, "lam": 0.45}, rng=1)
    with pytest.raises(mrf.InfeasibleError):
        mrf.marginals(fit.model)
    errors = fit.predict() - 0.5
    assert 0.002 < np.sqrt(np.mean(errors**2)) < 0.006
    np.testing.assert_array_equal(fit.predict() - 0.5, errors)


@pytest.mark.parametrize("covariates", [None, {"wet": -WET}])
def test_predict_for_hidden_field_matches_enumeration(covariates):
    noise = mrf.GaussianNoise((0, 1), 0.6)
    y = noise.corrupt(X[:2], rng=2)
    y[0, 1, 1] = np.nan
    fit = mrf.mle(mrf.HiddenField(TRUTH, noise), y, TRUTH.params.to_dict() | {"mean_0": 0, "mean_1": 1})
    prior = TRUTH.with_covariates(covariates or {})
    exact = mrf.enumerate_fields(prior)
    squared_distances = np.nansum((y[:, None] + NAN_OUTSIDE - exact.fields) ** 2, axis=(2, 3))
    weights = special.softmax(
        np.log(exact.probabilities) - squared_distances / 2 / fit.params["sigma"] ** 2, axis=1
    )
    for kind, probabilities in {"conditional": weights, "marginal": exact.probabilities}.items():
        np.testing.assert_allclose(
            fit.predict(kind, covariates), np.tensordot(probabilities, exact.fields, 1) + NAN_OUTSIDE
        )
    np.testing.assert_allclose(fit.predict("endogenous", covariates), prior.endogenous())


def test_predict_conditions_missing_site_on_neighbours():
    x = X[:20].astype(float)
    x[0, 1, 1] = np.nan
    fit = mrf.mle(mrf.Autologistic(LATTICE, {"wet": WET}), x)
    probabilities = fit.predict("conditional")[0]
    assert probabilities[1, 1] == pytest.approx(mrf.marginals(fit.model.given(x[0]))[1, 1])
    assert np.isnan(probabilities[1, 2])


def test_predict_rejects_invalid_arguments():
    fit = mrf.mple(mrf.Ising(LATTICE), X)
    with pytest.raises(ValueError, match="endogenous map needs a regression"):
        fit.predict("endogenous")
    with pytest.raises(ValueError, match="new covariates need a regression"):
        fit.predict(covariates={"wet": WET})
    with pytest.raises(ValueError, match="kind must be one of"):
        fit.predict("fitted")


def test_predictions_plot_draws_three_maps():
    fit = mrf.mple(TRUTH, X)
    axes = predictions(fit, {"wet": -WET}, ax=Figure().subplots(1, 3))
    for ax, kind in zip(axes, ["endogenous", "conditional", "marginal"]):
        expected = fit.predict(kind, {"wet": -WET}).reshape(-1, 3, 4)[0]
        np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), expected)
        assert ax.get_title().lower().startswith(kind)


def test_predictions_plot_of_graph_requires_positions():
    positions = np.argwhere(LATTICE.region)
    model = mrf.Autologistic(mrf.Graph.from_coordinates(positions), {"wet": WET[LATTICE.region]})
    fit = mrf.mple(model, X[:, LATTICE.region])
    markers = predictions(fit, positions=positions, ax=Figure().subplots(1, 3))[2].collections[0]
    np.testing.assert_array_equal(markers.get_array(), fit.predict())
    with pytest.raises(ValueError, match="a graph needs positions"):
        predictions(fit)
