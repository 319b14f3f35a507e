"""Each model against its definition, published values of log Z, and the conventions."""

import copy
import pickle
from functools import cached_property

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import arrays, base_models, coefficient_lists, fields, graphs, lattices, small_models

import mrftext as mrf

deterministic = settings(max_examples=50, derandomize=True, deadline=None, database=None)

OFFSETS = [(0, 1), (0, 2), (1, 0), (2, 0), (1, 1), (1, 2), (2, 1), (2, 2), (1, -1), (1, -2), (2, -1), (2, -2)]
THETA = (0.6, -0.7, 0.1, -0.5, 0.05, -0.2, 0.08, 0.03, -0.04, 0.15, -0.06, 0.02, 0.07)
PATH_GRAPH = mrf.Graph.from_edges([(0, 1), (1, 2)])


def iterate_pair_states(sites, x, offset):
    """Yield the two states of each pair at an offset."""
    row_count, column_count = sites.shape
    valid_sites = {index for index in np.ndindex(sites.shape) if sites.region is None or sites.region[index]}
    for row, column in valid_sites:
        neighbour = (row + offset[0], column + offset[1])
        if sites.boundary == "torus":
            neighbour = (neighbour[0] % row_count, neighbour[1] % column_count)
        if neighbour in valid_sites:
            yield x[row, column], x[neighbour]


@deterministic
@given(lattices(30, min_torus_side=3), st.data())
def test_lattice_model_statistics_match_direct_counts(sites, data):
    x = data.draw(fields(sites.shape))
    theta = data.draw(coefficient_lists(13))
    states = {offset: list(iterate_pair_states(sites, x, offset)) for offset in [(0, 0), *OFFSETS]}
    products = {offset: sum(a * b for a, b in pairs) for offset, pairs in states.items()}
    agreements = {offset: sum(a == b for a, b in states[offset]) for offset in OFFSETS}
    for model, expected in [
        (mrf.Ising(sites, theta[0]), [agreements[0, 1] + agreements[1, 0]]),
        (mrf.ExtendedIsing(sites, *theta[:3]), [products[0, 0], agreements[0, 1], agreements[1, 0]]),
        (mrf.Pairwise(sites, OFFSETS, theta[0], theta[1:]), [products[0, 0], *agreements.values()]),
        (mrf.Sisim(sites, theta), [-count for count in products.values()]),
        (mrf.CliqueModel(sites, [[(0, 0)], [(0, 0), (2, -1)]], theta[:2]), [products[0, 0], products[2, -1]]),
    ]:
        assert model.statistics(x).tolist() == expected
        assert model.log_q(x) == pytest.approx(np.dot(theta[: len(expected)], expected))


@deterministic
@given(graphs(8), st.data())
def test_ising_on_graph_weights_each_pair_once(graph, data):
    x = data.draw(fields(graph.shape))
    expected = (graph.adjacency.toarray() * np.equal.outer(x, x)).sum() / 2
    assert mrf.Ising(graph, 0.7).log_q(x) == pytest.approx(0.7 * expected)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (mrf.Ising((4, 4), 0.5), 17.8677482309048),  # GiRaF 1.0.2
        (mrf.ExtendedIsing(mrf.Lattice((3, 5), "torus"), 0, 0.4, 1.2), 26.2864288563679),
        (mrf.Sisim((4, 5), THETA), 12.8523725854542),
    ],
)
def test_log_partition_matches_reference_values(model, expected):
    assert mrf.enumerate_fields(model).log_partition == pytest.approx(expected, rel=1e-12)


@deterministic
@given(base_models(), st.data())
def test_with_field_changes_log_q_but_not_statistics(model, data):
    h = data.draw(arrays(model.sites.shape))
    x = data.draw(fields(model.sites.shape))
    is_free = model.polynomial.free
    shifted = model.with_field(np.where(is_free, h, np.nan)).with_field(0.25)
    assert shifted.log_q(x) - model.log_q(x) == pytest.approx(((h + 0.25) * x)[is_free].sum(), abs=1e-9)
    assert np.array_equal(shifted.statistics(x), model.statistics(x))


@deterministic
@given(small_models(7).filter(lambda model: model.is_linear), st.data())
def test_with_params_changes_log_q_linearly_and_preserves_original(model, data):
    stack = mrf.enumerate_fields(model).fields
    step = np.array(data.draw(coefficient_lists(len(model.names))))
    original_log_q = model.log_q(stack)
    updated = model.with_params(**(model.params + step))
    assert updated.log_q(stack) - original_log_q == pytest.approx(model.statistics(stack) @ step, abs=1e-9)
    assert np.array_equal(mrf.enumerate_fields(updated).fields, stack)
    assert np.array_equal(model.log_q(stack), original_log_q)


@deterministic
@given(small_models(7))
def test_pickle_round_trip_preserves_model(model):
    unpickled = pickle.loads(pickle.dumps(model))
    assert (repr(unpickled), unpickled.sites) == (repr(model), model.sites)
    assert np.array_equal(mrf.enumerate_fields(unpickled).table, mrf.enumerate_fields(model).table)


def test_torus_side_of_two_gives_double_bonds():
    periodic = mrf.enumerate_fields(mrf.Ising(mrf.Lattice((2, 2), "torus"), 0.3))
    assert periodic.log_partition == pytest.approx(mrf.enumerate_fields(mrf.Ising((2, 2), 0.6)).log_partition)


@pytest.mark.parametrize("name", ["beta", "sites", "polynomial", "offset", "params", "alpha"])
def test_model_is_immutable(name):
    original = mrf.Ising((2, 2), 0.5)
    for model in (original, original.with_params(beta=1), pickle.loads(pickle.dumps(original))):
        with pytest.raises(AttributeError):
            setattr(model, name, 1.0)


class ScaledIsing(mrf.Ising):
    """A user subclass with its own constructor signature, a property setter and a cached property."""

    def __init__(self, side, *, scale, beta):
        self.scale = scale
        super().__init__((side, side), beta)
        assert self.scaled_beta == scale * beta  # populates the cache during construction

    @property
    def scale(self):
        return self._scale

    @scale.setter
    def scale(self, value):
        self._scale = value

    @cached_property
    def scaled_beta(self):
        return self.scale * self.beta


def test_subclass_copies_inherit_attributes_and_recompute_cached_properties():
    model = ScaledIsing(2, scale=10, beta=0.5)
    for source in (model, pickle.loads(pickle.dumps(model)), copy.copy(model), copy.deepcopy(model)):
        assert source.with_params(beta=2).scaled_beta == 20
        assert source.with_field(1.0).with_params(beta=3).log_q(np.ones((2, 2))) == 3 * 4 + 4
        assert source.scaled_beta == 5


@pytest.mark.parametrize("name", ["beta", "sites"])
def test_model_replace_rejects_parameters_and_sites(name):
    with pytest.raises(TypeError, match=f"{name} cannot be replaced; use with_params"):
        copy.replace(mrf.Ising((2, 2), 0.5), **{name: 1.0})


def test_model_copies_input_arrays():
    h = np.array([[1.0, 2.0]])
    observed = np.array([[1, 1]], np.int8)
    model = mrf.Ising((1, 2), 0.5).with_field(h).given(observed)
    h[:] = 0
    observed[:] = 0
    model.theta[:] = 0
    params = model.params
    params["beta"] = 0
    assert model.with_params().log_q([[1, 1]]) == 3.5
    with pytest.raises(ValueError, match="read-only"):
        model.polynomial.fixed[0, 0] = 0


def test_pickle_of_large_lattice_model_is_small():
    assert len(pickle.dumps(mrf.Sisim((4096, 4096), THETA))) < 20_000


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mrf.Ising(mrf.Lattice((1, 5), "torus")), ValueError, "itself"),
        (lambda: mrf.Sisim(mrf.Lattice((2, 5), "torus")), ValueError, "itself"),
        (lambda: mrf.Pairwise((3, 3), [(0, 0)]), ValueError, "itself"),
        (lambda: mrf.CliqueModel(PATH_GRAPH, [[(1, 1)]]), ValueError, "itself"),
        (lambda: mrf.Pairwise((3, 3), [(0, 1), (0, -1)]), ValueError, "listed twice"),
        (lambda: mrf.Ising((2, 2), np.nan), ValueError, "beta must be finite"),
        (lambda: mrf.Ising((2, 2), "0.5"), TypeError, "beta must be a single real number"),
        (lambda: mrf.Sisim((3, 3), [1, 2]), ValueError, "13"),
        (lambda: mrf.ExtendedIsing(PATH_GRAPH), TypeError, "needs a lattice"),
        (lambda: mrf.CliqueModel((2, 2), []), ValueError, "at least one"),
        (lambda: mrf.CliqueModel((2, 2), {"a": [(0, 0)]}, {"b": 1}), ValueError, "'b'"),
        (lambda: mrf.CliqueModel((2, 2), [mrf.Term([(0, 0)], np.eye(2))]), ValueError, "potential on 2"),
        (lambda: mrf.Ising((2, 2)).with_params(alpha=1), ValueError, "no parameter 'alpha'.*beta"),
        (lambda: mrf.Ising((2, 2)).with_field([1, 2, 3]), ValueError, "broadcast"),
        (lambda: mrf.Ising(PATH_GRAPH).log_q([1, np.nan, 0]), ValueError, r"every site observed.*\[1\]"),
        (lambda: mrf.Ising(PATH_GRAPH).given([[1, 0, 0]]), ValueError, "not a stack"),
        (
            lambda: mrf.Ising(PATH_GRAPH).given([1, 0, np.nan]).log_q([1, 1, 0]),
            ValueError,
            r"differs at \[1\]",
        ),
        (lambda: mrf.enumerate_fields(PATH_GRAPH), TypeError, "expected a model"),
    ],
)
def test_invalid_model_arguments_raise(call, error, message):
    with pytest.raises(error, match=message):
        call()
