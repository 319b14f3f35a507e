"""Minimum cuts, shifted modes and min-marginals, against enumeration."""

import numpy as np
import pytest
from scipy import sparse

import mrftext as mrf
from mrftext.recursions.graph_cut import minimum_cut


def draw_model(seed, is_frustrated=False):
    """Return the betas and external field of a random graph, and its enumeration."""
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.uniform(-is_frustrated, 2, (10, 10)) * (rng.random((10, 10)) < 0.3), 1)
    field = rng.normal(size=10) * rng.choice([0.05, 0.5, 3])
    model = mrf.Ising(mrf.Graph(upper + upper.T), 1.0).with_field(field)
    states = mrf.enumerate_fields(model).fields
    return sparse.csr_array(upper + upper.T), field, states, model.log_q(states)


@pytest.mark.parametrize("seed", range(20))
def test_shifted_modes_maximise_log_q_under_each_shift(seed):
    betas, field, states, log_q = draw_model(seed)
    shifts = minimum_cut._SHIFTS.clip(-1e3, 1e3)
    expected = [tuple(states[np.argmax(log_q + shift * states.sum(axis=1))]) for shift in shifts]
    modes = minimum_cut.balance_flow(betas, field).list_shifted_modes() > 0
    assert list(map(tuple, modes)) == list(dict.fromkeys(expected))


@pytest.mark.parametrize("seed", range(20))
def test_roof_duality_matches_mode_at_decided_sites(seed):
    betas, field, states, log_q = draw_model(seed, is_frustrated=True)
    levels = minimum_cut.balance_flow(betas, field).levels
    is_decided = np.abs(levels) > 1e-3
    np.testing.assert_array_equal((levels > 0)[is_decided], states[log_q.argmax(), is_decided])


@pytest.mark.parametrize("max_cost", [0.5, 2.0, 5.0])
@pytest.mark.parametrize("seed", range(20))
def test_envelopes_span_exactly_the_configurations_within_max_cost(seed, max_cost):
    betas, field, states, log_q = draw_model(seed)
    competitors = states[log_q > log_q.max() - max_cost]
    lower = minimum_cut.find_lower_envelope(betas, field, max_cost)
    upper = ~minimum_cut.find_lower_envelope(betas, -field, max_cost)
    np.testing.assert_array_equal([lower, upper], [competitors.min(axis=0), competitors.max(axis=0)])
