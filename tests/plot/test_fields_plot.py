"""The plots of fields, checked on their rendered pixels."""

import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import mrftext as mrf
from mrftext import plot
from mrftext.plot.fields import NEIGHBOUR_COLOUR, OUTSIDE_COLOUR, UNOBSERVED_COLOUR

BLACK = "#000000"
WHITE = "#ffffff"


@pytest.fixture
def ax():
    return Figure(figsize=(3, 3)).subplots()


def render_pixels(ax):
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[::-1] / 255


def read_cell_colours(ax, row_count, column_count):
    """Return the colour at the centre of each cell, in row-major order from the top left."""
    pixels = render_pixels(ax)
    box = ax.get_window_extent()
    ys = box.y1 - box.height * (np.arange(row_count) + 0.5) / row_count
    xs = box.x0 + box.width * (np.arange(column_count) + 0.5) / column_count
    return [[to_hex(pixels[int(y), int(x)]) for x in xs] for y in ys]


@pytest.mark.parametrize("state_0", [0, -1])
def test_field_colours_and_origin_ignore_rc_params(ax, state_0):
    with mpl.rc_context({"image.origin": "lower", "image.cmap": "viridis"}):
        assert plot.field([[1, 1, state_0], [state_0, state_0, state_0]], ax=ax) is ax
    assert read_cell_colours(ax, 2, 3) == [[BLACK, BLACK, WHITE], [WHITE, WHITE, WHITE]]


@pytest.mark.parametrize(("value", "colour"), [(0, WHITE), (1, BLACK)])
def test_constant_field_is_not_rescaled(ax, value, colour):
    assert read_cell_colours(plot.field([[value, value]], ax=ax), 1, 2) == [[colour, colour]]


@pytest.mark.parametrize("outside_value", [np.nan, 1, -999])
def test_unobserved_and_outside_sites_have_distinct_colours(ax, outside_value):
    sites = mrf.Lattice((2, 2), region=[[1, 1], [1, 0]])
    plot.field([[1, 0], [np.nan, outside_value]], sites=sites, ax=ax)
    assert read_cell_colours(ax, 2, 2) == [[BLACK, WHITE], [UNOBSERVED_COLOUR, OUTSIDE_COLOUR]]


def test_field_does_not_modify_input_array(ax):
    x = np.ma.array([[1, 0]], mask=[[0, 1]], dtype=np.int8)
    assert read_cell_colours(plot.field(x, ax=ax), 1, 2) == [[BLACK, UNOBSERVED_COLOUR]]
    assert x.data.tolist() == [[1, 0]]


def test_field_draws_graph_sites_and_edges_at_positions(ax):
    positions = [(0, 0), (2, 0), (1, 3)]
    plot.field([1, 0, np.nan], sites=mrf.Graph.from_edges([(0, 2), (1, 2)]), positions=positions, ax=ax)
    pixels = render_pixels(ax)
    colours = [to_hex(pixels[int(y), int(x)]) for x, y in ax.transData.transform(positions)]
    assert colours == [BLACK, WHITE, UNOBSERVED_COLOUR]
    assert np.array(ax.collections[0].get_segments()).tolist() == [[[0, 0], [1, 3]], [[2, 0], [1, 3]]]


def test_probabilities_use_fixed_colour_scale(ax):
    assert plot.probabilities([[0.2, 0.6], [np.nan, 0.6]], ax=ax) is ax
    assert read_cell_colours(ax, 2, 2) == [["#cccccc", "#666666"], [OUTSIDE_COLOUR, "#666666"]]
    assert ax.images[0].colorbar is not None


def test_probabilities_omit_colourbar_on_request(ax):
    assert plot.probabilities([[0, 1 + 1e-15]], colourbar=False, ax=ax).images[0].colorbar is None


def test_neighbourhood_includes_negated_offsets(ax):
    colours = np.array(read_cell_colours(plot.neighbourhood([(0, 1), (1, -1)], ax=ax), 5, 5))
    assert (np.argwhere(colours == NEIGHBOUR_COLOUR) - 2).tolist() == [[-1, 1], [0, -1], [0, 1], [1, -1]]
    assert np.argwhere(colours == BLACK).tolist() == [[2, 2]]


@pytest.mark.parametrize(
    ("plot_function", "argument", "options", "message"),
    [
        (plot.field, np.zeros((2, 3, 3)), {}, "not a stack"),
        (plot.field, np.zeros((2, 3, 3)), {"sites": (3, 3)}, "not a stack"),
        (plot.field, [[0, 2]], {}, r"2 at \[0, 1\]"),
        (plot.field, [0, 1], {}, "needs positions="),
        (plot.field, [0, 1], {"positions": [(0, 0)]}, r"shape \(2, 2\)"),
        (plot.field, [0, 1], {"positions": [(0, 0), (np.nan, 0)]}, "site 1 is not finite"),
        (plot.field, [[0, 1]], {"positions": [(0, 0), (1, 0)]}, "for a vector"),
        (plot.probabilities, [[0.5, 1.5]], {}, r"1.5 at \[0, 1\]"),
        (plot.probabilities, [[-0.1]], {}, "between 0 and 1"),
        (plot.probabilities, [0.5], {}, "rows and columns"),
        (plot.neighbourhood, [(0, 1), (0, 0)], {}, "its own neighbour"),
    ],
)
def test_field_plots_reject_invalid_arguments(ax, plot_function, argument, options, message):
    with pytest.raises(ValueError, match=message):
        plot_function(argument, ax=ax, **options)


def test_plots_import_matplotlib_lazily_and_create_separate_figures():
    script = """
import os, sys
os.environ["MPLBACKEND"] = "agg"
from mrftext import plot
assert "matplotlib" not in sys.modules
assert plot.field([[1]]).figure is not plot.field([[1]]).figure
"""
    subprocess.run([sys.executable, "-c", script], check=True)
