"""The autologistic model against its conditional formula, evaluated site by site."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import create_torus
from scipy import special
from strategies import draw_parameters, fields, regressions

import mrftext as mrf

WET = np.arange(6.0).reshape(2, 3)


def build_adjacency_matrix(model):
    """Return the weights between flat site indices. On a torus of side 2, neighbours count twice."""
    sites = model.sites
    if isinstance(sites, mrf.Graph):
        return sites.adjacency.toarray()
    row_count, column_count = sites.shape
    weights = np.zeros((row_count * column_count,) * 2)
    for row, column, window_row, window_column in np.ndindex(row_count, column_count, 3, 3):
        other_row = row + window_row - 1
        other_column = column + window_column - 1
        if sites.is_torus:
            other_row %= row_count
            other_column %= column_count
        is_in_bounds = 0 <= other_row < row_count and 0 <= other_column < column_count
        manhattan_distance = abs(window_row - 1) + abs(window_column - 1)
        if is_in_bounds and 0 < manhattan_distance <= model.neighbours / 4:
            weights[row * column_count + column, other_row * column_count + other_column] += 1
    return weights * model.offset.free.ravel()


@settings(max_examples=200, deadline=None, derandomize=True)
@given(regressions(), st.data())
def test_conditional_and_endogenous_probabilities_match_formula(model, data):
    model = draw_parameters(data.draw, model)
    x = data.draw(fields(model.sites.shape))
    low, high = model.coding
    b = model.params
    is_free = model.offset.free
    eta = np.full(x.shape, b["intercept"]) + sum(b[name] * s for name, s in model.covariates.items())
    endogenous = special.expit((high - low) * eta)
    mu = low + (high - low) * endogenous if model.centred else 0
    neighbour_sums = build_adjacency_matrix(model) @ (np.where(x, high, low) - mu).ravel()
    expected = special.expit((high - low) * (eta + b["lam"] * neighbour_sums.reshape(x.shape)))
    np.testing.assert_allclose(model.conditional(x), np.where(is_free, expected, np.nan), atol=1e-12)
    np.testing.assert_allclose(model.endogenous(), np.where(is_free, endogenous, np.nan), atol=1e-12)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(regressions(), st.data())
def test_derivatives_match_finite_differences(model, data):
    model = draw_parameters(data.draw, model)
    x = data.draw(fields(model.sites.shape))
    hessian = np.zeros((len(model.names),) * 2)
    for pair, terms in model.second_derivatives().items():
        j, k = map(model.names.index, pair)
        hessian[j, k] = model.offset.with_terms(terms)(x)
        hessian[k, j] = hessian[j, k]
    for k, (name, value) in enumerate(model.params.items()):
        upper = model.with_params(**{name: value + 1e-5})
        lower = model.with_params(**{name: value - 1e-5})
        assert (upper.log_q(x) - lower.log_q(x)) / 2e-5 == pytest.approx(model.statistics(x)[k], abs=1e-5)
        np.testing.assert_allclose((upper.statistics(x) - lower.statistics(x)) / 2e-5, hessian[k], atol=1e-5)
    assert model.is_linear is not model.centred


def test_default_coding_equals_ising_model_with_beta_half_of_lam():
    autologistic = mrf.Autologistic(create_torus(3, 4), lam=1.2)
    ising = mrf.Ising(create_torus(3, 4), beta=0.6)
    np.testing.assert_allclose(
        *(mrf.enumerate_fields(model).probabilities for model in (autologistic, ising))
    )
    # Without covariates it is homogeneous, as Kaufman's formula requires. Each of 24 pairs shifts log Z.
    log_partition = mrf.log_partition(autologistic, method="kaufman")
    assert log_partition == pytest.approx(mrf.log_partition(ising) - 24 * 0.3)


@pytest.mark.parametrize("name", ["C(soil)[T.clay]", "sites", "gradient", "self", "_values", "coding", ""])
def test_covariate_name_may_collide_with_attribute(name):
    model = mrf.Autologistic((2, 3), {name: WET}, [0.1, 0.2], 0.3).with_params(**{name: -0.4})
    reference = mrf.Autologistic((2, 3), {"wet": WET}, {"intercept": 0.1, "wet": -0.4}, 0.3)
    assert model.params.to_dict() == {"intercept": 0.1, name: -0.4, "lam": 0.3}
    np.testing.assert_array_equal(mrf.marginals(pickle.loads(pickle.dumps(model))), mrf.marginals(reference))
    with pytest.raises(AttributeError, match=r"model.params\['wet'\]"):
        _ = reference.wet


def test_with_covariates_preserves_parameters_and_original_model():
    wet = WET.copy()
    model = mrf.Autologistic((2, 3), {"wet": wet, "sun": WET**2}, [0.1, 0.2, -0.1], 0.5, centred=True)
    original_marginals = mrf.marginals(model)
    wet[:] = 9
    expected = mrf.Autologistic((2, 3), {"wet": -WET, "sun": WET**2}, [0.1, 0.2, -0.1], 0.5, centred=True)
    actual = model.with_covariates({"wet": -WET})
    np.testing.assert_array_equal(mrf.marginals(actual), mrf.marginals(expected))
    np.testing.assert_array_equal(mrf.marginals(model.with_params(lam=0.5)), original_marginals)
    with pytest.raises(ValueError, match="no covariate 'rain'"):
        model.with_covariates({"rain": WET})


def test_covariate_values_outside_region_are_ignored():
    lattice = mrf.Lattice((2, 3), region=WET != 4)
    marginals = [
        mrf.marginals(mrf.Autologistic(lattice, {"wet": wet}, [0.1, 0.2], 0.5, centred=True))
        for wet in (WET, np.where(WET == 4, np.nan, WET), np.ma.masked_equal(WET, 4))
    ]
    np.testing.assert_array_equal(marginals[1:], [marginals[0]] * 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"covariates": {"wet": WET.T}}, r"'wet' has shape \(3, 2\)"),
        ({"covariates": {"wet": np.where(WET == 4, np.nan, WET)}}, r"'wet' is nan at the site \[1, 1\]"),
        ({"covariates": {"soil": [["clay"] * 3] * 2}}, "'soil' must be an array of numbers"),
        ({"covariates": {"lam": WET}}, "already has a parameter called 'lam'"),
        ({"covariates": {1: WET}}, "must be a string"),
        ({"covariates": [WET]}, "must map names to arrays"),
        ({"covariates": {"wet": WET}, "coef": [1]}, "one number for each"),
        ({"coef": {"wet": 1}}, "value for 'wet'"),
        ({"coding": (1, 0)}, "low < high"),
        ({"centred": "no"}, "True or False"),
        ({"neighbours": 6}, "4 or 8"),
        ({"sites": mrf.Graph.from_edges([(0, 1)]), "neighbours": 8}, "needs a lattice"),
    ],
)
def test_autologistic_rejects_invalid_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mrf.Autologistic(**{"sites": (2, 3), **arguments})
