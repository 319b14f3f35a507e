"""Lattices, graphs, cliques, and the validation of fields."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from PIL import Image
from scipy import sparse
from strategies import graphs

import mrftext as mrf
from mrftext import theory
from mrftext.theory.fields import validate_fields

X = np.array([[1, 0, 0], [1, 1, 0]])
SITES = mrf.Lattice(X.shape)


@pytest.mark.parametrize(
    "x",
    [
        *(X.astype(dtype) for dtype in (bool, np.int8, np.uint8, np.uint64, np.float16, ">f8", object)),
        X.tolist(),
        2 * X - 1,
        2.0 * X - 1,
        np.asfortranarray(X),
        X[::-1, ::-1].copy()[::-1, ::-1],
        np.repeat(X, 2, axis=1)[:, ::2],
        np.ma.array(X),
        pd.DataFrame(X),
    ],
)
def test_validate_fields_returns_contiguous_int8_copy(x):
    fields = validate_fields(x, SITES)
    assert fields.values.tolist() == [X.tolist()]
    assert fields.values.dtype == np.int8
    assert fields.values.flags.c_contiguous
    assert fields.missing is None
    assert not np.shares_memory(fields.values, x)


@pytest.mark.parametrize(
    "x",
    [[[1, np.nan]], [[1, None]], np.ma.array([[1, 9]], mask=[[0, 1]]), [np.ma.array([1, 1], mask=[0, 1])]],
)
def test_nan_and_masked_entries_are_missing(x):
    assert np.array_equal(validate_fields(x).to_array(), [[1, np.nan]], equal_nan=True)


def test_validate_fields_ignores_values_outside_region():
    fields = validate_fields([[1, -999, np.nan, 1]], mrf.Lattice((1, 4), region=[[1, 0, 0, 0]]))
    assert fields.get_complete_values("this test").tolist() == [[[1, 0, 0, 0]]]


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ([[0, 1, 0], [0, 0, 255]], ValueError, r"255 at \[1, 2\]"),
        ([[0, 0.5, 0], [0, 0, 0]], ValueError, r"0.5 at \[0, 1\]"),
        ([[0, 0, 0], [np.inf, 0, 0]], ValueError, r"inf at \[1, 0\]"),
        ([[1, -1, 1], [0, 1, 1]], ValueError, r"-1 at \[0, 1\] and 0 at \[1, 0\]"),
        (X.T, ValueError, "swapped"),
        (np.zeros((0, 2, 3)), ValueError, "empty"),
        ([[0, 1, 0], [1]], ValueError, "rectangular"),
        (X.astype(str), TypeError, "array of 0 and 1"),
        (X.astype(complex), TypeError, "complex"),
    ],
)
def test_invalid_field_error_reports_value_and_index(x, error, message):
    with pytest.raises(error, match=message):
        validate_fields(x, SITES)


@pytest.mark.parametrize(
    ("construct", "error", "message"),
    [
        (lambda: mrf.Lattice(4), ValueError, "rows, columns"),
        (lambda: mrf.Lattice((0, 3)), ValueError, "at least 1"),
        (lambda: mrf.Lattice((2.5, 3)), TypeError, "must be an integer"),
        (lambda: mrf.Lattice((2**16, 2**16)), ValueError, "limit"),
        (lambda: mrf.Lattice((2, 2), "periodic"), ValueError, "'free', 'torus'"),
        (lambda: mrf.Lattice((1, 2), region=[[0, 0]]), ValueError, "no sites"),
        (lambda: mrf.Lattice((1, 2), region=[[1, 2]]), ValueError, "True and False"),
        (lambda: mrf.Lattice((1, 2), region=[1, 1]), ValueError, "shape"),
        (lambda: mrf.Graph([[0, 1], [0, 0]]), ValueError, "not symmetric"),
        (lambda: mrf.Graph([[0, 1], [1, 1]]), ValueError, "site 1 is its own neighbour"),
        (lambda: mrf.Graph([[0, np.nan], [np.nan, 0]]), ValueError, "finite"),
        (lambda: mrf.Graph([[0, 1]]), ValueError, "square"),
        (lambda: mrf.Graph.from_edges([(0, 3)], 3), ValueError, "no site 3"),
        (lambda: mrf.Graph.from_edges([(-1, 1)]), ValueError, "no site -1"),
        (lambda: mrf.Graph.from_coordinates([(0, 0)], 0), ValueError, "positive"),
        (lambda: theory.neighbour_offsets(6), ValueError, "4, 8, 12 or 24"),
    ],
)
def test_invalid_site_arguments_raise(construct, error, message):
    with pytest.raises(error, match=message):
        construct()


def test_lattice_compares_by_value_and_copies_region():
    mask = X.astype(bool)
    masked_lattice = mrf.Lattice(X.shape, region=mask)
    mask[:] = True
    assert len({masked_lattice, mrf.Lattice(X.shape, region=X)}) == 1
    assert len({masked_lattice, SITES, mrf.Lattice(X.shape, region=mask), mrf.Lattice(X.shape, "torus")}) == 3


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(graphs(7))
def test_cliques_and_neighbours_match_adjacency_matrix(graph):
    matrix = graph.adjacency.toarray()
    sites = range(graph.size)
    subsets = (subset for size in sites for subset in combinations(sites, size + 1))
    expected = [subset for subset in subsets if all(matrix[pair] for pair in combinations(subset, 2))]
    assert theory.cliques(graph) == expected
    assert [graph.neighbours(i) for i in sites] == [np.flatnonzero(row).tolist() for row in matrix]
    assert mrf.Graph(sparse.coo_matrix(matrix)) == mrf.Graph(matrix.tolist()) == graph


def test_from_coordinates_tolerates_rounding_error_on_grid():
    points = 1000 + 0.1 * np.array(list(np.ndindex(4, 5)))
    assert mrf.Graph.from_coordinates(points, 0.1) == theory.neighbourhood_graph(mrf.Ising((4, 5), 1.0))


@pytest.mark.parametrize(("neighbours", "radius"), [(4, 1), (8, 1.5), (12, 2), (24, 2.9)])
def test_clique_shapes_match_grid_graph_cliques_up_to_translation(neighbours, radius):
    points = np.array(list(np.ndindex(3, 3)))
    cliques = theory.cliques(mrf.Graph.from_coordinates(points, radius))
    shapes = {tuple(map(tuple, (points[list(clique)] - points[clique[0]]).tolist())) for clique in cliques}
    assert sorted(theory.clique_shapes(theory.neighbour_offsets(neighbours))) == sorted(shapes)


@pytest.mark.parametrize("mode", ["1", "L"])
def test_pillow_image_is_rejected_as_field(mode):
    image = Image.new(mode, (3, 3))
    model = mrf.Ising((3, 3))
    for x in (image, [image, image]):
        with pytest.raises(TypeError, match=r"Pillow image.*read_field"):
            model.statistics(x)
    with pytest.raises(TypeError, match=r"Pillow image.*read_values"):
        mrf.HiddenField(model, mrf.GaussianNoise()).posterior(image)
