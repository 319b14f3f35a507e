"""Reference results that are independent of the kernels, and statistical tests against them."""

import os
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import mrftext as mrf

SISIM_THETA = (0.6, -0.7, 0.1, -0.5, 0.05, -0.2, 0.08, 0.03, -0.04, 0.15, -0.06, 0.02, 0.07)

# beta: log Z, and the mean and variance of the agreeing pairs, on the 64×64 torus.
TORUS_MOMENTS = {
    0.4: (4647.038207084, 4973.01265, 2499.896),
    0.6: (5695.729954616, 5538.81410, 3257.346),
    0.8: (6878.674269379, 6361.25797, 5515.873),
    0.83: (7072.122621518, 6540.25375, 6521.988),
    0.8814: (7418.963713667, 7012.53108, 11555.110),
    1.0: (8298.340507979, 7670.91625, 2969.073),
}

# The significance level: a correct sampler fails one test in 100,000.
SIGNIFICANCE_LEVEL = 1e-5
#: The marks of a larger or further case of a test that CI runs.
EXTENDED = [pytest.mark.slow, pytest.mark.extended]


def create_torus(row_count, column_count=None):
    """Return a periodic lattice, which is square by default."""
    return mrf.Lattice((row_count, column_count or row_count), "torus")


def get_restricted_data_path(name):
    """Return the path of a data file that may not be distributed. If it is absent, skip, or fail in CI."""
    default_directory = Path(__file__).parents[2] / "shared/data/check-only"
    path = Path(os.environ.get("MRFTEXT_CHECK_ONLY", default_directory)) / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not in {path.parent}")
    return path


def load_hydrocotyle():
    """Return the lattice of the hydrocotyle survey, its two covariates and its field."""
    table = np.loadtxt(
        get_restricted_data_path("hydrocotyle.csv"), delimiter=",", skiprows=1, encoding="utf-8"
    )
    columns, rows = (table[:, :2] - table[:, :2].min(axis=0)).astype(int).T
    layers = np.full((3, rows.max() + 1, columns.max() + 1), np.nan)
    layers[:, rows, columns] = table[:, 2:].T
    altitude, temperature, field = layers
    lattice = mrf.Lattice(field.shape, region=~np.isnan(field))
    return lattice, {"altitude": altitude, "temperature": temperature}, field


def load_endive():
    """Return the field of Besag's endive data."""
    field = np.zeros((14, 179), int)
    for line in get_restricted_data_path("besag.endive.txt").read_text().splitlines()[1:]:
        column, row, disease = line.split()
        field[int(row) - 1, int(column) - 1] = disease == "Y"
    return field


def compute_chi_square_p_value(model, draws):
    """Return the chi-square p-value of `draws` against enumeration, with the rare fields pooled."""
    exact = mrf.enumerate_fields(model)
    counts = np.bincount(exact.index(draws), minlength=len(exact.fields))
    order = np.argsort(exact.probabilities)
    expected = exact.probabilities[order] * len(draws)
    bin_labels = np.floor(np.cumsum(np.minimum(expected, 20)) / 20 - 1e-9).clip(0)
    _, bin_indices = np.unique(bin_labels, return_inverse=True)
    observed = np.bincount(bin_indices, counts[order])
    expected = np.bincount(bin_indices, expected)
    if expected[-1] < 10 and len(expected) > 1:
        observed = np.append(observed[:-2], observed[-2:].sum())
        expected = np.append(expected[:-2], expected[-2:].sum())
    return stats.chisquare(observed, expected).pvalue if len(expected) > 1 else 1.0


def compute_moments_p_value(values, mean, variance):
    """Return the smaller p-value of a sample's mean and variance, against their exact values."""
    squares = (values - mean) ** 2
    scores = [(values.mean() - mean) / np.sqrt(variance), (squares.mean() - variance) / squares.std()]
    return 2 * stats.norm.sf(np.abs(scores).max() * np.sqrt(len(values)))


def list_blocks(lattice, shape):
    """Return the flat site indices of each block with this `shape`."""
    site_indices = np.arange(np.prod(lattice.shape)).reshape(lattice.shape)
    corner_counts = lattice.shape if lattice.is_torus else np.subtract(lattice.shape, shape) + 1
    return [
        np.roll(site_indices, (-row, -column), (0, 1))[: shape[0], : shape[1]].ravel()
        for row, column in np.ndindex(*corner_counts)
    ]


def iterate_block_terms(model, x, groups):
    """Yield the pseudo-likelihood terms of each group of sites that has a free site.

    They are log P(group given the rest), the conditional probability of each configuration of the group,
    and the statistics of each configuration minus those of `x`.
    """
    is_free = model.polynomial.free.ravel()
    for group in groups:
        free_sites = [site for site in group if is_free[site]]
        if free_sites:
            configurations = np.tile(np.ravel(x), (2 ** len(free_sites), 1))
            configurations[:, free_sites] = list(product((0, 1), repeat=len(free_sites)))
            configurations = configurations.reshape(-1, *np.shape(x))
            log_q = model.log_q(configurations) - model.log_q(x)
            yield (
                -special.logsumexp(log_q),
                special.softmax(log_q),
                model.statistics(configurations) - model.statistics(x),
            )
