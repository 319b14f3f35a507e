"""Hypothesis strategies for models that are small enough to enumerate."""

import math
from itertools import combinations

import numpy as np
from hypothesis import strategies as st

import mrftext as mrf

NEIGHBOUR_OFFSETS = [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0), (-1, 2), (-2, -1)]


def coefficient_lists(size):
    """Lists of multiples of 0.05 in [-1.5, 1.5]: 0 is common, and no value resembles rounding error."""
    return st.lists(st.integers(-30, 30).map(lambda k: k / 20), min_size=size, max_size=size)


def arrays(shape):
    """Arrays of coefficients."""
    return coefficient_lists(math.prod(shape)).map(lambda values: np.reshape(values, shape))


def choices(values, shape):
    """Arrays whose entries are sampled from `values`."""
    size = math.prod(shape)
    lists = st.lists(st.sampled_from(values), min_size=size, max_size=size)
    return lists.map(lambda drawn: np.reshape(drawn, shape))


def fields(shape):
    """One complete field of 0 and 1."""
    return choices([0, 1], shape)


@st.composite
def lattices(draw, max_sites=12, min_torus_side=2):
    """Free lattices, and tori with sides of at least `min_torus_side`; some have a region."""
    is_torus = min_torus_side**2 <= max_sites and draw(st.booleans())
    sides = range(min_torus_side if is_torus else 1, max_sites + 1)
    shapes = [(rows, columns) for rows in sides for columns in sides if rows * columns <= max_sites]
    # Hypothesis favours the start of a list, and single rows are the least interesting.
    shape = draw(st.sampled_from(sorted(shapes, key=lambda shape: min(shape) == 1)))
    region = None
    if draw(st.sampled_from([False, False, True])):
        region = draw(choices([True, True, False], shape))
        region.flat[draw(st.integers(0, region.size - 1))] = True
    return mrf.Lattice(shape, "torus" if is_torus else "free", region)


@st.composite
def graphs(draw, max_sites=12):
    """Graphs with or without weights; some have isolated sites or no edges at all."""
    size = draw(st.integers(1, max_sites))
    weights = draw(st.sampled_from([[0, 1], [0, 0, 0, 1], [0, 0, 0, 0.5, 2, -1]]))
    pairs = list(combinations(range(size), 2))
    upper = np.zeros((size, size))
    for pair, weight in zip(pairs, draw(choices(weights, (len(pairs),)))):
        upper[pair] = weight
    return mrf.Graph(upper + upper.T)


def has_distinct_sites(offsets, lattice):
    """Return whether the sites of a clique with these offsets are distinct on `lattice`."""
    if not lattice.is_torus:
        return True
    row_count, column_count = lattice.shape
    return len({(row % row_count, column % column_count) for row, column in offsets}) == len(offsets)


@st.composite
def terms(draw, sites):
    """One term of order 1 to 4, with any potential and optionally a coefficient for each clique."""
    if isinstance(sites, mrf.Graph):
        order = draw(st.integers(1, min(4, sites.size)))
        row = st.permutations(range(sites.size)).map(lambda indices: indices[:order])
        cliques = np.array(draw(st.lists(row, min_size=1, max_size=4)))
        shapes = [(), (len(cliques),)]
    else:
        cliques = []
        for offset in draw(st.permutations([(0, 0), *NEIGHBOUR_OFFSETS]))[: draw(st.integers(1, 4))]:
            if has_distinct_sites([*cliques, offset], sites):
                cliques.append(offset)
        order = len(cliques)
        shapes = [(), (), sites.shape, sites.shape[1:], (sites.shape[0], 1)]
    potential = draw(st.none() | arrays((2,) * order))
    return mrf.Term(cliques, potential, draw(st.just(1.0) | st.sampled_from(shapes).flatmap(arrays)))


@st.composite
def regressions(draw, max_sites=12):
    """An autologistic model of any variant, with up to two covariates and every parameter 0."""
    sites = draw(lattices(max_sites) | graphs(max_sites))
    covariates = {
        name: draw(arrays(sites.shape)) for name in ["wet", "C(soil)[T.clay]"][: draw(st.integers(0, 2))]
    }
    return mrf.Autologistic(
        sites,
        covariates,
        coding=draw(st.sampled_from([(-0.5, 0.5), (0, 1), (-1, 1), (0.5, 1.25)])),
        centred=draw(st.booleans()),
        neighbours=draw(st.sampled_from([4, 4, 8])) if isinstance(sites, mrf.Lattice) else 4,
    )


@st.composite
def base_models(draw, max_sites=12):
    """A model of any of the six classes, with no added field and no fixed site."""
    classes = [mrf.Ising, mrf.ExtendedIsing, mrf.Sisim, mrf.Pairwise, mrf.CliqueModel, mrf.Autologistic]
    model_class = draw(st.sampled_from(classes))
    if model_class is mrf.Autologistic:
        return draw_parameters(draw, draw(regressions(max_sites)))
    if model_class in (mrf.Ising, mrf.CliqueModel):
        sites = draw(lattices(max_sites) | graphs(max_sites))
    else:
        sites = draw(lattices(max_sites, min_torus_side=3 if model_class is mrf.Sisim else 2))
    if model_class is mrf.Pairwise:
        valid_offsets = [
            offset for offset in NEIGHBOUR_OFFSETS if has_distinct_sites([(0, 0), offset], sites)
        ]
        offsets = draw(st.lists(st.sampled_from(valid_offsets), min_size=1, max_size=4, unique=True))
        model = model_class(sites, offsets)
    elif model_class is mrf.CliqueModel:
        model = model_class(sites, draw(st.lists(terms(sites), min_size=1, max_size=3)))
    else:
        model = model_class(sites)
    return draw_parameters(draw, model)


def draw_parameters(draw, model):
    """Return `model` with a drawn value for each parameter."""
    return model.with_params(**dict(zip(model.names, draw(coefficient_lists(len(model.names))))))


@st.composite
def small_models(draw, max_sites=12):
    """Any model with at most `max_sites` entries in a field; some have a field added or fixed sites.

    Occasionally every site is fixed, so that the model has only one field.
    """
    model = draw(base_models(max_sites))
    if draw(st.booleans()):
        model = model.with_field(draw(arrays(model.sites.shape)))
    if draw(st.booleans()):
        model = model.given(draw(choices([np.nan, np.nan, np.nan, 0, 1], model.sites.shape)))
    return model
