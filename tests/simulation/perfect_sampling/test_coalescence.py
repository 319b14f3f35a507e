"""Coalescence times and coupled chains, against closed forms."""

import numpy as np
import pytest
from oracles import SIGNIFICANCE_LEVEL
from scipy import stats

import mrftext as mrf
from mrftext import simulation as sim

SMALL_MODEL = mrf.ExtendedIsing((3, 4), -0.3, 0.6, 0.3)
ZERO_FIELD = np.zeros((3, 4))
PLAQUETTE_MODEL = mrf.CliqueModel((3, 3), [[(0, 0), (0, 1), (1, 0), (1, 1)]], 0.5)


@pytest.mark.parametrize("beta", [2.0, -2.0])
@pytest.mark.parametrize("sites", [(1, 2), mrf.Graph.from_edges([(0, 1)])], ids=["lattice", "graph"])
def test_two_site_coalescence_time_is_geometric(sites, beta):
    # An update propagates a difference with probability tanh(1). If the second site coalesces first, another
    # sweep is needed. So the chains still differ after t sweeps with probability tanh(1) ** (2 t - 1).
    times = sim.coalescence_times(mrf.Ising(sites, beta), 20_001, rng=13)
    assert times.min() == 1
    for t in (1, 2, 5, 10):
        assert (
            stats.binomtest(int((times > t).sum()), len(times), np.tanh(1) ** (2 * t - 1)).pvalue
            > SIGNIFICANCE_LEVEL
        )


def test_triangle_bond_coalescence_matches_closed_form():
    # With beta = log 3, a bond opens with probability 2/3 if the other two are open, and otherwise 1/2.
    # The chains have not coalesced after a sweep if they differ on the first bond (probability 1/6), or if
    # both open it (probability 1/2) and they differ on the second.
    model = mrf.Ising(mrf.Graph.from_edges([(0, 1), (1, 2), (2, 0)]), np.log(3))
    times = sim.coalescence_times(model, 20_000, method="cluster-cftp", rng=14)
    assert (
        stats.binomtest(int((times > 1).sum()), len(times), 1 / 6 + 1 / 2 * 1 / 6).pvalue > SIGNIFICANCE_LEVEL
    )


@pytest.mark.parametrize("method", ["cftp", "cluster-cftp"])
def test_coalescence_times_enforce_budget_and_are_independent_of_workers(method):
    model = mrf.Ising((32, 32), 0.6)
    times = sim.coalescence_times(model, 130, method=method, rng=15, workers=1)
    repeated_times = sim.coalescence_times(model, 130, method=method, budget=times.max(), rng=15, workers=2)
    assert np.array_equal(times, repeated_times)
    with pytest.raises(mrf.ConvergenceError, match="increase budget"):
        sim.coalescence_times(model, 130, method=method, budget=times.max() - 1, rng=15)


@pytest.mark.parametrize("method", ["cftp", "cluster-cftp"])
def test_coalescence_times_handle_empty_fixed_and_higher_order_inputs(method):
    assert sim.coalescence_times(SMALL_MODEL, 0, method=method).shape == (0,)
    assert sim.coalescence_times(SMALL_MODEL.given(ZERO_FIELD), 2, method=method).tolist() == [0, 0]
    with pytest.raises(mrf.InfeasibleError, match="pairwise"):
        sim.coalescence_times(PLAQUETTE_MODEL, 1, method=method)


@pytest.mark.parametrize("sites", [(20, 6), (6, 20), mrf.Graph.from_edges([(0, 1), (1, 2), (2, 0)])])
def test_coupled_chains_are_monotone_and_stop_at_coalescence(sites):
    model = mrf.Ising(sites, 0.7)
    sweeps, pairs = sim.coupled_chains(model, 10_000, rng=16)
    assert sweeps.tolist() == list(range(sim.coalescence_times(model, 1, rng=16)[0] + 1))
    differences = (pairs[:, 0] - pairs[:, 1]).reshape(len(pairs), -1)
    assert differences.min() == 0
    assert differences[0].all()
    assert differences.any(axis=1).tolist() == [True] * sweeps[-1] + [False]
    frame_sweeps, frame_pairs = sim.coupled_chains(model, 3, rng=16)
    assert np.array_equal(frame_pairs, pairs[frame_sweeps])
