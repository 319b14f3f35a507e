"""Iterated conditional modes (ICM) and mean field."""

import numpy as np
from hypothesis import given, settings
from scipy import optimize, special
from strategies import small_models

import mrftext as mrf


@settings(max_examples=80, deadline=None, derandomize=True)
@given(small_models())
def test_no_single_flip_improves_icm_result(model):
    x = mrf.iterated_conditional_modes(model)
    probabilities = model.conditional(x)[model.polynomial.free]
    assert (np.where(x[model.polynomial.free], probabilities, 1 - probabilities) >= 0.5 - 1e-12).all()


@settings(max_examples=80, deadline=None, derandomize=True)
@given(small_models(8))
def test_mean_field_is_a_fixed_point_of_the_expected_log_odds(model):
    free = model.polynomial.free
    fields = mrf.enumerate_fields(model).fields
    m = mrf.mean_field(model)[free]
    weights = np.where(fields[:, free], m, 1 - m).prod(axis=1)
    log_odds = special.logit(model.conditional(fields)[:, free])
    np.testing.assert_allclose(m, special.expit(weights @ log_odds), atol=1e-6)


def test_mean_field_on_a_torus_solves_the_curie_weiss_equation():
    model = mrf.Ising(mrf.Lattice((6, 6), "torus"), 0.7)
    spin = optimize.brentq(lambda s: s - np.tanh(2 * 0.7 * s), 0.1, 1)
    np.testing.assert_allclose(mrf.mean_field(model, np.full((6, 6), 0.1)), (1 - spin) / 2, atol=1e-6)
    np.testing.assert_array_equal(mrf.mean_field(model), 0.5)


def test_icm_stays_at_local_maximum():
    model = mrf.Ising((4, 4), 1.0).with_field(0.1)
    assert not mrf.iterated_conditional_modes(model, np.zeros((4, 4))).any()
    assert mrf.most_probable(model).all()


def test_mean_field_converges_at_all_sites_when_some_patches_converge_slowly():
    field = np.random.default_rng(2).normal(size=(60, 70)) / 2
    m = mrf.mean_field(mrf.Ising(field.shape, 0.6).with_field(field), tolerance=1e-10)
    s = np.pad(2 * m - 1, 1)
    neighbour_sums = s[:-2, 1:-1] + s[2:, 1:-1] + s[1:-1, :-2] + s[1:-1, 2:]
    np.testing.assert_allclose(m, special.expit(field + 0.6 * neighbour_sums), rtol=0, atol=1e-9)
