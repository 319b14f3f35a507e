"""The most probable configuration, against the max-product recursion and SciPy's maximum flow."""

import numpy as np
import pytest
from scipy import sparse

import mrftext as mrf


@pytest.mark.parametrize("beta", [0.0, 0.7, -1.3, 40.0])
@pytest.mark.parametrize("seed", range(3))
def test_minimum_cut_and_recursion_reach_same_log_q(beta, seed):
    rng = np.random.default_rng(seed)
    lattice = mrf.Lattice((11, 30), region=rng.random((11, 30)) < 0.9)
    model = mrf.Ising(lattice, beta).with_field(rng.normal(size=(11, 30)))
    model = model.given(rng.choice([0, 1, np.nan], (11, 30), p=[0.02, 0.02, 0.96]))
    max_log_q = [model.log_q(mrf.most_probable(model, method=method)) for method in ("cut", "recursion")]
    assert max_log_q[0] == pytest.approx(max_log_q[1], abs=1e-9)


def test_minimum_cut_resolves_coefficients_of_very_different_magnitudes():
    rng = np.random.default_rng(1)
    weak_model = mrf.Ising((8, 40), 1e-4).with_field(2e-4 * rng.normal(size=(8, 40)))
    fixed_states = np.full((8, 40), np.nan)
    fixed_states[0, :2] = 1, 0
    model = weak_model.with_field(np.nan_to_num(2e7 * fixed_states - 1e7))
    expected = mrf.most_probable(weak_model.given(fixed_states), method="recursion")
    np.testing.assert_array_equal(mrf.most_probable(model, method="cut"), expected)


@pytest.mark.parametrize("seed", range(6))
def test_minimum_cut_capacity_equals_scipy_maximum_flow(seed):
    """Integer capacities give many ties, and a flow that needs no rounding."""
    rng = np.random.default_rng(seed)
    site_count = 3000
    upper = sparse.triu(mrf.Graph.from_coordinates(rng.random((site_count, 2)), 0.03).adjacency, format="csr")
    upper.data = rng.integers(1, 2 + seed, upper.nnz).astype(float)
    graph = mrf.Graph(upper + upper.T)
    field = rng.integers(-6, 7, site_count)
    model = mrf.Ising(graph, 1.0).with_field(field)
    network = sparse.block_array(
        [[graph.adjacency, np.outer((-field).clip(0), [0, 1])], [np.outer([1, 0], field.clip(0)), None]]
    )
    flow = sparse.csgraph.maximum_flow(
        network.tocsr().astype(np.int32), site_count, site_count + 1
    ).flow_value
    assert model.log_q(mrf.most_probable(model)) == graph.weights.sum() + field.clip(0).sum() - flow


def test_most_probable_rejects_wide_frustrated_model_with_both_causes():
    model = mrf.Pairwise((60, 60), [(0, 1), (1, 0), (1, 1)], beta=-0.5)
    with pytest.raises(mrf.InfeasibleError, match=r"not frustrated.*table of.*iterated_conditional_modes"):
        mrf.most_probable(model)
