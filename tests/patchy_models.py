"""Seeded models with strong couplings and patchy external fields of both signs, narrow enough to sum."""

import numpy as np
from scipy import ndimage, optimize

import mrftext as mrf

HORIZONTAL = [(0, 0), (0, 1)]
VERTICAL = [(0, 0), (1, 0)]
DIAGONALS = [[(0, 0), (1, 1)], [(0, 0), (1, -1)]]
FIELD_KINDS = ("rectangles", "outline", "stripes", "smooth", "flips", "gaussian")
COUPLING_KINDS = ("uniform",) * 4 + ("anisotropic", "varying", "repulsive", "frustrated", "diagonal", "torus")


def draw_rectangle_mask(shape, rng):
    mask = np.zeros(shape, bool)
    sides = [rng.integers(side // 3 + 1, side) for side in shape]
    top, left = (rng.integers(0, limit - side + 1) for limit, side in zip(shape, sides))
    mask[top : top + sides[0], left : left + sides[1]] = True
    return mask


def draw_patchy_field(kind, mask, rng):
    """Return log-odds that favour state 1 within `mask` only on balance."""
    shape = mask.shape
    if kind == "rectangles":
        return sum(draw_rectangle_mask(shape, rng) * rng.normal() for _ in range(3)) + 2 * mask - 1.0
    if kind == "outline":
        interior = ndimage.binary_erosion(mask)
        return np.select([interior, mask], [-rng.uniform(0, 1), rng.uniform(2, 6)], -rng.uniform(0.5, 3))
    if kind == "stripes":
        stripes = np.indices(shape)[rng.integers(2)] % rng.integers(4, 12) < 3
        return np.where(mask, np.where(stripes, rng.uniform(1, 3), -0.4), -rng.uniform(0.5, 3))
    if kind == "smooth":
        smooth = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(1, 4))
        return rng.uniform(0.1, 2) * (smooth - smooth.mean()) / smooth.std()
    if kind == "flips":
        p = rng.uniform(0.1, 0.4)
        return np.where(mask ^ (rng.random(shape) < p), 1, -1) * np.log((1 - p) / p)
    sigma = rng.uniform(0.5, 2)
    return (mask + sigma * rng.normal(size=shape) - 0.5) / sigma**2


def draw_prior_and_field(seed, max_length=40):
    """Return a prior and a field. In two cases of three, the phases of a patch have similar weights."""
    rng = np.random.default_rng(seed)
    coupling_kind = rng.choice(COUPLING_KINDS)
    width = rng.integers(4, 8) if coupling_kind == "torus" else rng.integers(7, 15)
    shape = tuple(rng.permutation([width, rng.integers(width, max_length + 1)]).tolist())
    beta = np.exp(rng.uniform(np.log(0.9), np.log(6)))
    betas = np.full((2, *shape), beta)
    if coupling_kind == "anisotropic":
        betas[rng.integers(2)] *= rng.uniform(0.2, 1)
    elif coupling_kind == "varying":
        betas *= rng.uniform(0.3, 1.5, betas.shape)
    elif coupling_kind == "frustrated":
        betas *= np.where(rng.random(betas.shape) < rng.choice([0.02, 0.1, 0.5]), -1, 1)
    signs = 1 - 2 * (np.indices(shape).sum(axis=0) % 2) if coupling_kind == "repulsive" else 1
    betas *= -1 if coupling_kind == "repulsive" else 1
    terms = [mrf.Term(pair, np.eye(2), each) for pair, each in zip([HORIZONTAL, VERTICAL], betas)]
    if coupling_kind == "diagonal":
        terms = [mrf.Term(pair, np.eye(2), beta / 2) for pair in [HORIZONTAL, VERTICAL, *DIAGONALS]]
    elif coupling_kind in ("uniform", "repulsive", "torus"):
        terms = [term.with_coefficient(term.coefficient.flat[0]) for term in terms]
    lattice = mrf.Lattice(shape, "torus" if coupling_kind == "torus" else "free")
    prior = mrf.CliqueModel(lattice, {"beta": terms}, 1.0)
    mask = draw_rectangle_mask(shape, rng)
    field = draw_patchy_field(rng.choice(FIELD_KINDS), mask, rng)
    signs = signs * rng.choice([-1, 1])

    def shift_field(shift):
        return signs * (field + shift * mask)

    def compute_excess_magnetisation(shift):
        marginals = mrf.marginals(prior.with_field(shift_field(shift)), method="recursion")
        return np.mean((signs * (marginals - 0.5))[mask])

    if rng.random() < 1 / 3:
        return prior, shift_field(0.0)
    shift = optimize.brentq(compute_excess_magnetisation, -40, 40, xtol=1e-3)
    return prior, shift_field(shift + rng.normal(0, 3) / mask.sum())
