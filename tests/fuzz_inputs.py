"""Seeded edge-case inputs: sizes adjacent to the kernels' SIMD widths, and extreme parameters.

Hypothesis changes its examples whenever a constant in the source changes. These inputs depend only on the
seed, so each case is reproducible across commits.
"""

import math
import random
from itertools import product

import numpy as np
import pandas as pd
from strategies import NEIGHBOUR_OFFSETS, has_distinct_sites

import mrftext as mrf

SIDES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 63, 64, 65, 129, 257]
SCALES = [0, 1e-300, 0.1, 0.3, 0.3, 0.3, 0.3, 1, 1, 3, 40, 800, 1e6]
STACK_SIZES = [None, None, 1, 3, 9, 65]


class FuzzCase:
    """A seeded generator of inputs. `recorded_inputs` lists the main ones, for the failure report."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.recorded_inputs = []

    def choose_value(self, *choices):
        return choices[int(self.random.random() * len(choices))]

    def draw_flag(self):
        """Return True with probability 1/4."""
        return self.random.random() < 0.25

    def record_input(self, value):
        self.recorded_inputs.append(value)
        return value

    def generate_numbers(self, shape=(), scale=None):
        values = self.rng.uniform(-1, 1, shape) * (self.choose_value(*SCALES) if scale is None else scale)
        return self.choose_value(values, values, np.abs(values), values * (self.rng.random(shape) < 0.5))

    def generate_shape(self, max_site_count, min_side=1):
        sides = [side for side in SIDES if side >= min_side]
        shapes = [shape for shape in product(sides, repeat=2) if math.prod(shape) <= max_site_count]
        return self.choose_value(*shapes)

    def generate_lattice(self, max_site_count, min_torus_side=2, boundaries=("free", "free", "torus")):
        boundary = self.choose_value(*boundaries)
        shape = self.generate_shape(max_site_count, min_torus_side if boundary == "torus" else 1)
        region = None
        if self.draw_flag():
            region = self.rng.random(shape) < self.choose_value(0.2, 0.9)
            region.flat[self.rng.integers(region.size)] = True
        return mrf.Lattice(shape, boundary, region)

    def generate_graph(self, max_site_count):
        size = self.choose_value(*[side for side in SIDES if side <= min(max_site_count, 65)])
        if self.draw_flag():
            return mrf.Graph.from_coordinates(self.rng.uniform(0, math.sqrt(size), (size, 2)), 0.8)
        upper_triangle = np.triu(self.rng.random((size, size)) < self.choose_value(0, 1, 3) / size, 1)
        if self.draw_flag():
            return mrf.Graph.from_edges(np.argwhere(upper_triangle), size)
        upper_triangle = upper_triangle * self.choose_value(1.0, self.generate_numbers((size, size), 1))
        return mrf.Graph(upper_triangle + upper_triangle.T)

    def generate_sites(self, max_site_count):
        if self.draw_flag():
            return self.generate_graph(max_site_count)
        return self.generate_lattice(max_site_count)

    def generate_offsets(self, lattice, max_order):
        """Return at most `max_order` offsets that form a clique, of which the first is (0, 0)."""
        offsets = [(0, 0)]
        for index in self.rng.permutation(len(NEIGHBOUR_OFFSETS)):
            if has_distinct_sites([*offsets, NEIGHBOUR_OFFSETS[index]], lattice):
                offsets.append(NEIGHBOUR_OFFSETS[index])
        return offsets[:max_order]

    def generate_term(self, sites):
        order = self.choose_value(1, 2, 2, 3, 4)
        if isinstance(sites, mrf.Graph):
            clique_count = self.choose_value(1, 4)
            cliques = np.array([self.rng.permutation(sites.size)[:order] for _ in range(clique_count)])
            order = cliques.shape[1]
            shape = cliques.shape[:1]
        else:
            cliques = self.generate_offsets(sites, order)
            order = len(cliques)
            shape = sites.shape
        random_potential = self.generate_numbers((2,) * order, 1)
        potential = self.choose_value(None, mrf.theory.agreement(order), random_potential)
        coefficient = self.choose_value(1.0, 1.0, self.generate_numbers(shape, 1))
        return mrf.Term(cliques, potential, coefficient)

    def generate_zero_model(self, max_site_count):
        """Return a model of a random class, with every parameter 0."""
        class_name = self.choose_value(
            "Ising", "Ising", "ExtendedIsing", "Sisim", "Pairwise", "CliqueModel", "Autologistic"
        )
        if class_name in ("ExtendedIsing", "Sisim"):
            lattice = self.generate_lattice(max_site_count, 3 if class_name == "Sisim" else 2)
            return getattr(mrf, class_name)(lattice)
        if class_name == "Pairwise":
            lattice = self.generate_lattice(max_site_count)
            offsets = self.generate_offsets(lattice, self.choose_value(2, 3, 4))
            return mrf.Pairwise(lattice, offsets[1:])
        sites = self.generate_sites(max_site_count)
        if class_name == "CliqueModel":
            term_count = self.choose_value(1, 2, 3)
            return mrf.CliqueModel(sites, [self.generate_term(sites) for _ in range(term_count)])
        if class_name == "Ising":
            return mrf.Ising(sites)
        covariate_names = ["wet", "high"][: self.choose_value(0, 1, 2)]
        return mrf.Autologistic(
            sites,
            {name: self.generate_numbers(sites.shape, 1) for name in covariate_names},
            coding=self.choose_value((-0.5, 0.5), (0, 1), (-1, 1)),
            centred=self.draw_flag(),
            neighbours=8 if isinstance(sites, mrf.Lattice) and self.draw_flag() else 4,
        )

    def generate_model(self, max_site_count=600, scale=None):
        """Return a random model with at most `max_site_count` sites."""
        return self.randomise_model(self.generate_zero_model(max_site_count), scale)

    def randomise_model(self, model, scale=None):
        """Return `model` with random parameters, and at random an external field and fixed sites."""
        theta = self.generate_numbers(len(model.names), scale)
        model = model.with_params(**dict(zip(model.names, theta)))
        if self.draw_flag():
            model = model.with_field(self.generate_numbers(model.sites.shape, scale))
        if self.draw_flag():
            is_fixed = self.rng.random(model.sites.shape) < self.choose_value(0.1, 0.1, 0.5, 1)
            model = model.given(np.where(is_fixed, self.rng.integers(2, size=is_fixed.shape), np.nan))
        return self.record_input(model)

    def generate_fields(self, model, *, allow_stack=True, allow_missing=False):
        """Return fields that agree with the fixed sites, in a random supported coding and memory layout."""
        field_count = self.choose_value(*STACK_SIZES) if allow_stack else None
        shape = model.sites.shape if field_count is None else (field_count, *model.sites.shape)
        x = self.rng.random(shape) < self.choose_value(*[0.5] * 8, 0.3, 0.03, 0, 1)
        x = np.where(model.polynomial.free, x, model.polynomial.background).astype(np.int8)
        if allow_missing and self.draw_flag():
            is_missing = self.rng.random(shape) < self.choose_value(0.03, 0.03, 0.5, 1)
            x = np.where(is_missing, np.nan, x)
        read_only = x.copy()
        read_only.flags.writeable = False
        strided = x.repeat(2, axis=-1)[..., ::2]
        representations = [x, read_only, strided, np.asfortranarray(x), 2.0 * x - 1, x.tolist()]
        return self.record_input(self.choose_value(*representations))

    def generate_blocks(self, sites, large_block_shape=3):
        """Return values of ``block``: groups of sites and, on a lattice, rectangles that fit."""
        site_count = math.prod(sites.shape)
        groups = [self.rng.permutation(site_count)[: self.choose_value(1, 2, 5)].tolist() for _ in range(9)]
        if isinstance(sites, mrf.Graph):
            return [groups]
        shapes = [2, large_block_shape, (1, 4)]
        rectangles = [tuple(np.minimum(shape, sites.shape).tolist()) for shape in shapes]
        return [groups, *rectangles]

    def generate_hidden_field(self, max_site_count):
        """Return a hidden field, and observations corrupted by its noise."""
        prior = mrf.Ising(self.generate_sites(max_site_count), self.choose_value(-0.5, 0, 0.5, 1, 40))
        p = self.choose_value(0, 1e-12, 0.1, 0.3, 0.5)
        means = self.choose_value((0, 1), (1, 0), (0, 0), (-1e3, 1e3))
        sigma = self.choose_value(1e-3, 0.5, 0.5, 100)
        noise = self.choose_value(mrf.FlipNoise(p), mrf.GaussianNoise(means, sigma))
        y = noise.corrupt(self.generate_fields(prior, allow_stack=False, allow_missing=True), rng=self.rng)
        return self.record_input(mrf.HiddenField(prior, noise)), self.record_input(y)

    def generate_table(self):
        """Return a survey table with shuffled rows, and at random with rows and values missing."""
        x, y = np.indices(self.generate_shape(300)).reshape(2, -1) * self.choose_value(1, 0.1, 50)
        is_missing = self.rng.random(len(x)) < self.choose_value(0, 0.05)
        wet = np.where(is_missing, np.nan, self.generate_numbers(len(x)))
        present = self.rng.random(len(x)) < self.choose_value(*[0.5] * 8, 0.05, 0)
        soil = self.rng.choice(["clay", "sand", "peat"], len(x))
        table = pd.DataFrame({"x": x, "y": y, "wet": wet, "soil": soil, "present": present.astype(int)})
        return self.record_input(table.sample(frac=self.choose_value(1, 0.8), random_state=self.rng))
