"""The polynomial and its factor graph, against direct implementations of the definitions."""

import copy
import math
import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import arrays, choices, fields, graphs, lattices, small_models, terms

import mrftext as mrf
from mrftext.theory import Polynomial, neighbourhood_graph
from mrftext.theory.factor_graph import build_factor_graph

deterministic = settings(max_examples=80, derandomize=True, deadline=None, database=None)


def iterate_cliques(sites, term):
    """Yield the sites and the coefficient of each clique of a term."""
    if isinstance(sites, mrf.Graph):
        yield from zip(term.cliques.tolist(), np.broadcast_to(term.coefficient, len(term.cliques)))
        return
    row_count, column_count = sites.shape
    valid_sites = {index for index in np.ndindex(sites.shape) if sites.region is None or sites.region[index]}
    origin_row, origin_column = term.cliques[0]
    for row, column in valid_sites:
        clique = [(row + i - origin_row, column + j - origin_column) for i, j in term.cliques]
        if sites.boundary == "torus":
            clique = [(i % row_count, j % column_count) for i, j in clique]
        if valid_sites.issuperset(clique):
            yield clique, np.broadcast_to(term.coefficient, sites.shape)[row, column]


def compute_reference_log_q(sites, term_list, x):
    total = 0.0
    for term in term_list:
        for clique, coefficient in iterate_cliques(sites, term):
            states = tuple(x[site] for site in clique)
            total += coefficient * (all(states) if term.potential is None else term.potential[states])
    return total


@deterministic
@given(lattices(30) | graphs(), st.data())
def test_log_q_equals_sum_over_cliques(sites, data):
    term_list = data.draw(st.lists(terms(sites), min_size=1, max_size=3))
    stack = data.draw(fields((2, *sites.shape)))
    expected = [1.5 + compute_reference_log_q(sites, term_list, x) for x in stack]
    assert Polynomial(sites, term_list, 1.5)(stack) == pytest.approx(expected)


@deterministic
@given(small_models(8))
def test_enumeration_lists_each_valid_field_once_in_order(model):
    exact = mrf.enumerate_fields(model)
    free = model.polynomial.free
    assert exact.fields[:, free].tolist() == [list(x) for x in product([0, 1], repeat=int(free.sum()))]
    assert exact.index(exact.fields).tolist() == list(range(len(exact.fields)))
    q = [math.exp(value) for value in model.log_q(exact.fields)]
    assert exact.log_partition == pytest.approx(math.log(sum(q)))
    assert exact.table.ravel() == pytest.approx(np.array(q) / sum(q))
    assert exact.marginals[free] == pytest.approx(sum(w * x[free] for w, x in zip(q, exact.fields)) / sum(q))


@deterministic
@given(small_models(8))
def test_monomials_sum_to_log_q(model):
    stack = mrf.enumerate_fields(model).fields
    total = np.zeros(len(stack))
    for clique, value in model.polynomial.monomials().items():
        assert model.polynomial.free.ravel()[list(clique)].all()
        total += value * stack.reshape(len(stack), -1)[:, list(clique)].all(axis=1)
    assert total == pytest.approx(model.log_q(stack), abs=1e-9)


@deterministic
@given(small_models(9))
def test_factor_graph_sums_to_log_q(model):
    factor_graph = build_factor_graph(model.polynomial)
    stack = mrf.enumerate_fields(model).fields
    states = factor_graph.extract_free_states(stack)
    total = factor_graph.constant + states @ factor_graph.bias
    coupling = np.zeros((factor_graph.size, factor_graph.size))
    for higher_site, lower_site, value in zip(*factor_graph.pairs):
        assert higher_site > lower_site
        total += value * states[:, higher_site] * states[:, lower_site]
        coupling[higher_site, lower_site] = value
        coupling[lower_site, higher_site] = value
    for members, weights, potential in factor_graph.higher_order_factors:
        for clique, weight in zip(members, weights):
            total += weight * potential[*states[:, clique].T]
    assert total == pytest.approx(model.log_q(stack), abs=1e-9)
    assert np.array_equal(factor_graph.coupling.toarray(), coupling)
    assert np.array_equal(factor_graph.expand_to_fields(states), stack)


@deterministic
@given(small_models(8))
def test_conditionals_are_ratios_of_probabilities(model):
    exact = mrf.enumerate_fields(model)
    free = model.polynomial.free
    conditionals = model.conditional(exact.fields)
    for axis, actual in enumerate(conditionals[:, free].T):
        expected = exact.table.take([1], axis) / exact.table.sum(axis, keepdims=True)
        assert np.allclose(actual, np.broadcast_to(expected, exact.table.shape).ravel())
    assert np.allclose(conditionals[0][~free], exact.marginals[~free], equal_nan=True)


@deterministic
@given(small_models(9), st.data())
def test_conditional_is_nan_or_independent_of_missing_values(model, data):
    stack = mrf.enumerate_fields(model).fields
    x = stack[data.draw(st.integers(0, len(stack) - 1))]
    is_missing = data.draw(choices([False, False, True], x.shape))
    actual = model.conditional(np.where(is_missing, np.nan, x))
    completed = model.conditional(stack[(stack[:, ~is_missing] == x[~is_missing]).all(axis=1)])
    assert np.allclose(completed[:, ~np.isnan(actual)], actual[~np.isnan(actual)])


def test_conditional_is_nan_only_at_neighbours_of_missing_site():
    conditionals = mrf.Ising((1, 4), 1.0).conditional([[1, np.nan, 1, 1]])
    assert np.isnan(conditionals).tolist() == [[True, False, True, False]]


@deterministic
@given(small_models(9), st.data())
def test_given_preserves_probability_of_condition(model, data):
    exact = mrf.enumerate_fields(model)
    x = exact.fields[data.draw(st.integers(0, len(exact.fields) - 1))]
    is_fixed = data.draw(choices([True, False], x.shape))
    matches = (exact.fields[:, is_fixed] == x[is_fixed]).all(axis=1)
    conditioned = mrf.enumerate_fields(model.given(np.where(is_fixed, x, np.nan)))
    assert np.array_equal(conditioned.fields, exact.fields[matches])
    expected = math.log(exact.probabilities[matches].sum())
    assert conditioned.log_partition - exact.log_partition == pytest.approx(expected, abs=1e-9)


@deterministic
@given(small_models(7))
def test_hammersley_clifford_recovers_monomials_and_subgraph_of_neighbourhood_graph(model):
    exact = mrf.enumerate_fields(model)
    free_sites = np.flatnonzero(model.polynomial.free)
    if not len(free_sites):
        return
    log_p = mrf.hammersley_clifford(exact.table)
    actual = {tuple(free_sites[list(clique)].tolist()): value for clique, value in log_p.monomials().items()}
    actual[()] = actual.get((), 0) + exact.log_partition
    expected = model.polynomial.monomials()
    for clique in actual | expected:
        assert actual.get(clique, 0) == pytest.approx(expected.get(clique, 0), abs=1e-8)
    model_edges = neighbourhood_graph(model).edges.tolist()
    assert all(edge in model_edges for edge in free_sites[log_p.sites.edges].tolist())


@deterministic
@given(arrays((2, 2, 2)), st.permutations(range(3)))
def test_monomials_are_independent_of_table_memory_order(table, axes):
    view = table.transpose(axes)
    shape = [(0, 0), (0, 1), (0, 2)]
    actual = Polynomial((1, 3), [mrf.Term(shape, view)]).monomials()
    expected = Polynomial((1, 3), [mrf.Term(shape, view.tolist())]).monomials()
    assert actual == expected
    log_p = mrf.hammersley_clifford(np.exp(view))
    assert log_p(list(product([0, 1], repeat=3))) == pytest.approx(view.ravel(), abs=1e-9)


@pytest.mark.parametrize("order", [8, 9, 16])
def test_log_q_of_large_cliques_has_no_index_overflow(order):
    rng = np.random.default_rng(order)
    term = mrf.Term(list(np.ndindex(4, 4))[:order], rng.normal(size=(2,) * order))
    sites = mrf.Lattice((5, 6), "torus")
    x = rng.integers(2, size=(5, 6))
    assert Polynomial(sites, [term])(x) == pytest.approx(compute_reference_log_q(sites, [term], x))


def test_external_field_uses_spin_coding_and_discards_rounding_error():
    def get_external_field(model):
        return build_factor_graph(model.polynomial).external_field

    assert not get_external_field(
        mrf.Pairwise((4, 5), [(0, 1), (1, 0), (1, 1)], beta=[0.1, 0.7, 1 / 3])
    ).any()
    assert get_external_field(mrf.ExtendedIsing((2, 3), 1e-6, 0.4, 0.7)) == pytest.approx([1e-6] * 6)
    assert get_external_field(mrf.Ising((1, 3), 0.3).given([[0, np.nan, np.nan]])) == pytest.approx([-0.3, 0])


def test_potential_with_only_pairwise_monomials_gives_no_higher_order_factor():
    term = mrf.Term([(0, 0), (0, 1), (1, 0)], 0.1 + 0.7 * mrf.theory.agreement(3))
    assert build_factor_graph(Polynomial((3, 3), [term])).higher_order_factors == []


def test_form_is_cached_and_given_resets_cache():
    polynomial = mrf.Ising((1, 3), 0.5).polynomial
    assert polynomial.form(build_factor_graph) is polynomial.form(build_factor_graph)
    assert polynomial.given([[1, np.nan, np.nan]]).form(build_factor_graph).size == 2


def test_cache_is_empty_in_copies_and_pickles():
    polynomial = mrf.Ising((1, 3), 0.5).polynomial
    polynomial.cache["key"] = lambda: None  # cannot be pickled
    copies = [
        polynomial.given([[1, np.nan, np.nan]]),
        polynomial.with_terms(polynomial.terms),
        copy.copy(polynomial),
        copy.replace(polynomial, constant=1.0),
        pickle.loads(pickle.dumps(polynomial)),
    ]
    assert [each.cache for each in copies] == [{}] * 5
    assert list(polynomial.cache) == ["key"]


def test_replace_rejects_unsupported_attributes():
    polynomial = mrf.Ising((1, 3), 0.5).polynomial
    with pytest.raises(TypeError, match="'sites'"):
        copy.replace(polynomial, sites=mrf.Lattice((2, 2)))
    with pytest.raises(TypeError, match="'weight'"):
        copy.replace(polynomial.terms[0], weight=2.0)


def test_enumeration_handles_large_couplings_and_rejects_large_lattices():
    assert mrf.enumerate_fields(mrf.Ising((2, 2), 1e4)).log_partition == pytest.approx(4e4 + math.log(2))
    with pytest.raises(mrf.InfeasibleError, match=r"23 free sites.*log_partition"):
        mrf.enumerate_fields(mrf.Ising((1, 23)))


@pytest.mark.parametrize(
    ("table", "message"),
    [([0.5, 0.5, 0, 1], r"field \[1, 0\] has 0"), ([1, np.nan], "positive"), ([1, 1, 1], "shape")],
)
def test_hammersley_clifford_rejects_invalid_tables(table, message):
    with pytest.raises(ValueError, match=message):
        mrf.hammersley_clifford(table)
