"""The plots of chains draw the values in their arguments."""

import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from PIL import Image

import mrftext as mrf
from mrftext import plot
from mrftext import simulation as sim
from mrftext.plot.fields import OUTSIDE_COLOUR, UNOBSERVED_COLOUR

MODEL = mrf.ExtendedIsing((6, 8), 0.1, 0.5, 0.3)


@pytest.fixture
def ax():
    return Figure(figsize=(3, 2)).subplots()


@pytest.fixture(scope="module")
def run():
    return sim.trace(MODEL, np.zeros((2, 6, 8)), 40, discard=5, rng=1)


@pytest.mark.parametrize("which", ["S[beta_h]", 1])
def test_trace_and_running_mean_draw_one_line_per_chain(run, ax, which):
    assert plot.trace(run, which, ax=ax, lw=3) is ax
    assert plot.running_mean(run, which, ax=ax) is ax
    expected = [*run.values[..., 1], *run.running_mean()[..., 1]]
    assert np.allclose([line.get_ydata() for line in ax.lines], expected)
    assert np.array_equal(ax.lines[0].get_xdata(), np.arange(6, 46))
    assert ax.lines[0].get_linewidth() == 3


def test_autocorrelation_plot_matches_trace_method(run, ax):
    assert plot.autocorrelation(run, 2, lags=7, ax=ax) is ax
    assert np.allclose(ax.lines[0].get_ydata(), run.autocorrelation(7)[:, 2])


def test_thermodynamics_sorts_beta_and_draws_two_standard_errors(ax):
    table = sim.thermodynamics(MODEL, [0.6, 0.2], 20, rng=2)
    assert plot.thermodynamics(table, "energy", critical=True, ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[beta, table.energy[beta]] for beta in (0.2, 0.6)]
    assert np.ptp(ax.collections[0].get_segments()[0][:, 1]) == pytest.approx(4 * table.energy_stderr[0.2])
    assert ax.lines[-1].get_xdata()[0] == mrf.CRITICAL_BETA


def test_coupling_animation_runs_from_extreme_states_to_coalescence(ax, tmp_path):
    region = np.ones((6, 8), bool)
    region[0, 0] = False
    model = mrf.Ising(mrf.Lattice((6, 8), region=region), 0.7)
    animation = plot.coupling(model, frames=3, rng=3, ax=ax)
    first_frame = ax.images[0].get_array()
    expected_colours = [to_rgba(colour) for colour in ("black", UNOBSERVED_COLOUR, "white")]
    assert [tuple(first_frame[3, column]) for column in (0, 9, 18)] == expected_colours
    assert tuple(first_frame[0, 0]) == to_rgba(OUTSIDE_COLOUR)
    animation.save(tmp_path / "coupling.gif", writer="pillow")
    with Image.open(tmp_path / "coupling.gif") as image:
        assert image.n_frames == 3
    coalesced_field = sim.coupled_chains(model, rng=3)[1][-1, 0]
    for column in (0, 9, 18):
        assert np.array_equal(ax.images[0].get_array()[1:, column : column + 8, 0], 1 - coalesced_field[1:])


def test_chain_plots_reject_invalid_arguments(run, ax):
    constant_run = sim.trace(MODEL, np.zeros((6, 8)), 9, statistic=np.size)
    for error, message, call in [
        (TypeError, "simulation.trace", lambda: plot.trace(run.values, ax=ax)),
        (ValueError, r"S\[alpha\]", lambda: plot.trace(run, "energy", ax=ax)),
        (ValueError, "below 3", lambda: plot.running_mean(run, 3, ax=ax)),
        (ValueError, "is constant", lambda: plot.autocorrelation(constant_run, ax=ax)),
        (TypeError, "table", lambda: plot.thermodynamics(run, ax=ax)),
        (ValueError, "times", lambda: plot.coalescence([], ax=ax)),
        (ValueError, "lattice", lambda: plot.coupling(mrf.Ising(mrf.Graph.from_edges([(0, 1)])), ax=ax)),
    ]:
        with pytest.raises(error, match=message):
            call()
