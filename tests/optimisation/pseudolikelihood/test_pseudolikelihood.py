"""Estimates against independently computed values, and the cases in which there is no estimate."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optimisation.nonlinear_model import TanhIsing
from oracles import SISIM_THETA, create_torus, iterate_block_terms, list_blocks, load_endive
from scipy import optimize, special
from strategies import fields

import mrftext as mrf

HOPKINS = mrf.datasets.hopkins()
CHEQUERBOARD = np.indices((8, 8)).sum(axis=0) % 2

REFERENCE_ESTIMATES = [
    ("hopkins", "free", 1, 0.262222, -1041.436661, (-0.293684, 0.317287, 0.117201), -1021.710811),
    ("hopkins", "free", 2, 0.302582, -3976.783201, (-0.276111, 0.332961, 0.157748), -3903.624053),
    ("hopkins", "free", 3, 0.318258, -8520.645990, (-0.268585, 0.337642, 0.168843), -8361.045186),
    ("hopkins", "torus", 1, 0.257484, -1042.124348, (-0.294039, 0.311776, 0.114064), -1022.220668),
    ("hopkins", "torus", 3, 0.305064, -9482.001561, (-0.270062, 0.335521, 0.149272), -9297.848181),
    ("endive", "free", 1, 0.630235, -1044.685445, (-0.793242, 0.505316, 0.278938), -998.486197),
    ("endive", "free", 2, 0.661114, -4007.043803, (-0.695039, 0.513392, 0.305768), -3852.065266),
    ("endive", "free", 3, 0.680600, -8414.509892, (-0.686883, 0.509182, 0.305402), -8066.759957),
]


@pytest.mark.parametrize(
    ("data", "boundary", "block", "beta", "value", "extended_theta", "extended_value"), REFERENCE_ESTIMATES
)
def test_mgple_matches_reference_estimates(
    data, boundary, block, beta, value, extended_theta, extended_value
):
    x = HOPKINS if data == "hopkins" else load_endive()
    lattice = mrf.Lattice(x.shape, boundary)
    fit = mrf.mgple(mrf.Ising(lattice, beta=-7), x, block)
    assert (fit.params["beta"], fit.objective) == pytest.approx((beta, value), abs=1e-5)
    fit = mrf.mgple(mrf.ExtendedIsing(lattice), x, block)
    assert (*fit.params, fit.objective) == pytest.approx((*extended_theta, extended_value), abs=1e-5)
    assert mrf.log_pseudolikelihood(fit.model, x, block) == pytest.approx(extended_value, abs=1e-5)


@pytest.mark.parametrize(
    ("boundary", "block", "value"),
    [
        ("free", 1, -1117.399390),
        ("torus", 1, -1122.248281),
        ("free", 2, -4392.740127),
        ("torus", 2, -4635.224667),
    ],
)
def test_sisim_objective_matches_reference_values(boundary, block, value):
    model = mrf.Sisim(mrf.Lattice((40, 40), boundary), SISIM_THETA)
    assert mrf.log_pseudolikelihood(model, HOPKINS, block) == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize("block", [1, 2, 3])
def test_sisim_estimates_are_maxima(block):
    fit = mrf.mgple(mrf.Sisim((40, 40)), HOPKINS, block)
    step = 1e-4 * np.random.default_rng(1).normal(size=13)
    forward_value, backward_value = (
        mrf.log_pseudolikelihood(mrf.Sisim((40, 40), fit.params + s), HOPKINS, block) for s in (step, -step)
    )
    assert forward_value < fit.objective > backward_value
    assert forward_value == pytest.approx(backward_value, abs=1e-5)


def test_graph_of_lattice_matches_lattice_estimates():
    graph = mrf.Graph.from_coordinates(list(np.ndindex(40, 40)))
    assert mrf.mple(mrf.Ising(graph), HOPKINS.ravel()).model.beta == pytest.approx(0.262222, abs=1e-6)
    groups = list_blocks(mrf.Lattice((40, 40)), (2, 2))
    assert mrf.mgple(mrf.Ising(graph), HOPKINS.ravel(), groups).model.beta == pytest.approx(
        0.302582, abs=1e-6
    )


def test_fixed_parameters_are_not_estimated():
    fit = mrf.mple(
        mrf.ExtendedIsing((40, 40)), HOPKINS, fixed={"alpha": -0.293684, "beta_v": 0.117201}, rng=1
    )
    assert fit.params.tolist() == pytest.approx([-0.293684, 0.317287, 0.117201], abs=1e-5)
    assert fit.stderr.index.tolist() == ["beta_h"]
    assert fit.summary().count("(fixed)") == 2
    fixed_fit = mrf.mple(mrf.Ising((40, 40)), HOPKINS, fixed={"beta": 0.262222})
    assert fixed_fit.objective == pytest.approx(-1041.436661, abs=1e-5)
    assert "every parameter is fixed" in fixed_fit.summary()
    with pytest.raises(ValueError, match="no parameter 'gamma'"):
        mrf.mple(mrf.Ising((40, 40)), HOPKINS, fixed={"gamma": 0})


def test_unobserved_sites_are_counted():
    x = HOPKINS.astype(float)
    x[10, 10] = np.nan
    x[0, 0] = np.nan
    fit = mrf.mple(mrf.Ising((40, 40)), x, rng=1)
    assert (fit.terms, fit.dropped) == (1600 - 8, 5 + 3)
    assert "8 terms that touch an unobserved site" in fit.summary()
    assert mrf.mgple(mrf.Ising((40, 40)), x, 2).dropped == 12 + 3


def test_fit_copies_data_and_is_picklable():
    x = HOPKINS.copy()
    fit = mrf.mgple(mrf.ExtendedIsing((40, 40)), x, 2, rng=1)
    x[:] = 0
    expected = mrf.mgple(mrf.ExtendedIsing((40, 40)), HOPKINS, 2, rng=1).summary()
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary() == expected


@pytest.mark.parametrize("block", [1, 2])
def test_nonlinear_fit_matches_nelder_mead(block):
    linear_params = mrf.mgple(mrf.Pairwise((40, 40), [(0, 1), (1, 0)]), HOPKINS, block).params
    model = TanhIsing((40, 40), a=5, b=-3)
    reference = optimize.minimize(
        lambda t: -mrf.log_pseudolikelihood(model.with_params(a=t[0], b=t[1]), HOPKINS, block),
        [0, linear_params.iloc[1]], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10},
    )  # fmt: skip
    fit = mrf.mgple(model, HOPKINS, block, rng=1)
    assert fit.params.tolist() == pytest.approx(reference.x, abs=1e-5)
    assert fit.maximum.iteration_count <= 6
    assert 0.02 < fit.stderr["b"] < 0.05


@pytest.mark.parametrize("block", [1, 2, 3])
@pytest.mark.parametrize("boundary", ["free", "torus"])
@pytest.mark.parametrize(
    ("model_class", "x", "message"),
    [
        (mrf.Ising, np.zeros((8, 8)), "beta → \\+∞"),
        (mrf.Ising, CHEQUERBOARD, "beta → -∞"),
        (mrf.ExtendedIsing, np.ones((8, 8)), "alpha"),
        (mrf.ExtendedIsing, np.tile([[0], [1], [1], [0], [1], [0], [0], [0]], 8), "beta_h"),
        (mrf.Sisim, np.zeros((8, 8)), "theta_"),
        (mrf.Ising, np.full((8, 8), np.nan), "beta: every block touches"),
    ],
)
def test_degenerate_data_raise_no_estimate_error(model_class, x, message, boundary, block):
    with pytest.raises(mrf.NoEstimateError, match=message):
        mrf.mgple(model_class(mrf.Lattice((8, 8), boundary)), x, block)


def test_zero_curvature_at_start_is_not_convergence():
    with pytest.raises(mrf.NoEstimateError, match="alpha"):
        mrf.mple(mrf.ExtendedIsing(create_torus(8)), np.zeros((8, 8)), fixed={"beta_h": 6, "beta_v": 6})
    for alpha in (20, 30, 100):
        fit = mrf.mple(mrf.ExtendedIsing((40, 40)), HOPKINS, fixed={"alpha": alpha, "beta_v": 0})
        reference = optimize.minimize_scalar(
            lambda beta, fit=fit: -mrf.log_pseudolikelihood(fit.model.with_params(beta_h=beta), HOPKINS),
            bounds=(0, 200),
        )
        assert fit.model.beta_h == pytest.approx(reference.x, abs=1e-4)


def test_error_names_unidentifiable_parameter():
    with pytest.raises(mrf.NoEstimateError, match="no estimate of beta_v: it has no effect"):
        mrf.mple(mrf.ExtendedIsing((1, 1600)), HOPKINS.reshape(1, -1))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from([(3, 4), create_torus(4), (2, 6), (4, 5)]), st.integers(1, 2), st.data())
def test_estimate_existence_matches_linear_programme(sites, block, data):
    model = mrf.ExtendedIsing(sites)
    x = data.draw(fields(model.sites.shape))
    changes = np.vstack(
        [term[2] for term in iterate_block_terms(model, x, list_blocks(model.sites, (block, block)))]
    )
    # The objective is non-decreasing along v if no change of a block's states increases v · statistics.
    programme = optimize.linprog(changes.sum(axis=0), changes, np.zeros(len(changes)), bounds=(-1, 1))
    if programme.fun < -1e-7 or np.linalg.matrix_rank(changes) < 3:
        with pytest.raises(mrf.NoEstimateError):
            mrf.mgple(model, x, block)
    else:
        terms = iterate_block_terms(
            mrf.mgple(model, x, block).model, x, list_blocks(model.sites, (block, block))
        )
        np.testing.assert_allclose(
            sum(probabilities @ change for _, probabilities, change in terms), 0, atol=1e-7
        )


def test_large_sparse_field_is_fitted_in_bounded_memory():
    x = np.zeros((2048, 2048), np.int8)
    x[5, 5] = 1
    model = mrf.Ising(create_torus(2048))
    tracemalloc.start()
    beta = mrf.mple(model, x).model.beta
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    score = (
        4 * (x.size - 5) * special.expit(-4 * beta)
        + 8 * special.expit(-2 * beta)
        - 4 * special.expit(4 * beta)
    )
    assert score == pytest.approx(0, abs=1e-5)
    assert peak_bytes < 10 * x.size


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (HOPKINS / 2, "0.5 at \\[0, 4\\]"),
        (HOPKINS[:, :30], "shape \\(40, 30\\)"),
        (np.empty((0, 40, 40)), "no fields"),
    ],
)
def test_mple_rejects_invalid_data(x, message):
    with pytest.raises(ValueError, match=message):
        mrf.mple(mrf.Ising((40, 40)), x)
