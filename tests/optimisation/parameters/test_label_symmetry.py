"""Fits to hidden fields that are not symmetric in their labels, against an independent transfer matrix."""

from itertools import product

import numpy as np
import pytest
from oracles import EXTENDED
from scipy import optimize, stats

import mrftext as mrf
from mrftext.optimisation.likelihood import comparison
from mrftext.optimisation.parameters.label_symmetry import list_orientations, swap_states

SLOW = pytest.mark.slow
METHODS = ["recursion", "contraction", "approximation", "monte-carlo"]
SHAPE = (3, 150)
SMALL_SHAPE = (3, 4)
SLOPE = np.linspace(0, 1, 12).reshape(SMALL_SHAPE)
CORNER = np.where(SLOPE == 0, 1, np.nan)
RING = mrf.Graph.from_edges([(k, (k + 1) % 7) for k in range(7)])


def compute_log_likelihood(values, y):
    """Return log p(y) for an ExtendedIsing prior, by a transfer matrix over columns."""
    columns = np.array(list(product((0, 1), repeat=len(y))))
    column_log_q = values["alpha"] * columns.sum(1) + values["beta_v"] * (
        columns[:, 1:] == columns[:, :-1]
    ).sum(1)
    transfer = np.exp(values["beta_h"] * (columns[:, None] == columns).sum(2) + column_log_q)
    if "p" in values:
        density = np.where(y.T[:, None] == columns, 1 - values["p"], values["p"])
    else:
        means = np.where(columns, values["mean_1"], values["mean_0"])
        density = stats.norm.pdf(y.T[:, None], means, values["sigma"])
    evidence = density.prod(axis=2)
    vectors = np.exp(column_log_q) * np.array([evidence[0], np.ones(len(columns))])
    total = 0.0
    for column in evidence[1:]:
        sums = vectors.sum(axis=1, keepdims=True)
        total += np.log(sums[0, 0] / sums[1, 0])
        vectors = vectors / sums @ transfer
        vectors[0] *= column
    return total + np.log(vectors[0].sum() / vectors[1].sum())


def maximise_reference(truth, y, fixed):
    """Return the higher of SciPy's maxima from the true parameters and from their mirror image."""
    names = [name for name in truth.names if name not in fixed]
    values = truth.params.to_dict()
    if "p" in values:
        swapped_values = values | {"p": 1 - values["p"]}
    else:
        swapped_values = values | {"mean_0": values["mean_1"], "mean_1": values["mean_0"]}
    bounds = [{"p": (1e-6, 1 - 1e-6), "sigma": (0.2, 5)}.get(name, (-3, 3)) for name in names]
    results = [
        optimize.minimize(
            lambda theta: -compute_log_likelihood(dict(zip(names, theta)) | fixed, y),
            [start[name] for name in names],
            bounds=bounds,
        )
        for start in (values, swapped_values)
    ]
    return min(results, key=lambda result: result.fun)


def simulate_data(alpha, noise, shape=SHAPE):
    truth = mrf.HiddenField(mrf.ExtendedIsing(shape, alpha, 0.6, 0.6), noise)
    return truth, noise.corrupt(mrf.sample(truth.prior, rng=1), rng=2)


@pytest.mark.parametrize(
    ("alpha", "noise", "fixed_names", "methods"),
    [
        (-0.4, mrf.GaussianNoise((1, 0), 0.35), ["alpha"], ["recursion"]),
        (0.4, mrf.FlipNoise(0.9), ["alpha", "beta_v"], ["recursion", "approximation"]),
        pytest.param(-0.4, mrf.GaussianNoise((1, 0), 0.35), ["alpha"], METHODS[1:], marks=EXTENDED),
        pytest.param(0.4, mrf.GaussianNoise((0, 1), 0.35), ["alpha"], METHODS[::2], marks=SLOW),
        pytest.param(-0.4, mrf.FlipNoise(0.9), ["alpha", "beta_v"], METHODS, marks=SLOW),
        pytest.param(-0.4, mrf.FlipNoise(0.1), ["alpha", "beta_v"], METHODS[::2], marks=SLOW),
    ],
)
def test_mle_selects_labelling_with_higher_likelihood(alpha, noise, fixed_names, methods):
    truth, y = simulate_data(alpha, noise)
    fixed = truth.params[fixed_names].to_dict()
    expected = maximise_reference(truth, y, fixed)
    for method in methods:
        fit = mrf.mle(truth, y, fixed, method=method, rng=1)
        tolerance = 1e-4 if method in ("recursion", "contraction") else 0.1
        assert compute_log_likelihood(fit.model.params, y) == pytest.approx(-expected.fun, abs=tolerance)
        assert fit.model.noise.orientation == noise.orientation


@pytest.mark.parametrize("method", METHODS[1:])
def test_mle_finds_global_maximum_of_weakly_identified_model(method):
    """The search from stochastic EM alone stops at beta = 0.64, which is 0.38 below the maximum at 1.09."""
    truth = mrf.HiddenField(mrf.Ising((6, 16), 0.6), mrf.GaussianNoise((0, 1), 0.6))
    y = truth.noise.corrupt(mrf.sample(truth.prior, rng=14), rng=15)

    def compute_loss(theta):
        values = dict(zip(truth.names, theta))
        return -compute_log_likelihood(values | {"alpha": 0, "beta_h": theta[0], "beta_v": theta[0]}, y)

    bounds = [(-2, 2)] * 3 + [(0.5, 2)]  # beyond these, the reference underflows
    lower, higher = (
        optimize.minimize(compute_loss, [beta, 0.2, 1.2, 0.7], bounds=bounds).fun for beta in (0.3, 1.5)
    )
    assert higher < lower - 0.3
    fit = mrf.mle(truth, y, method=method, rng=1)
    assert compute_loss(fit.model.theta) == pytest.approx(
        higher, abs=1e-4 if method == "contraction" else 0.1
    )


@SLOW
def test_approximate_mle_matches_recursion_for_weakly_identified_asymmetric_model():
    """One start in each labelling stops 0.78 lower."""
    truth = mrf.HiddenField(mrf.ExtendedIsing((3, 120), -0.4, 0.7, 0.5), mrf.GaussianNoise((1, 0), 0.5))
    y = truth.noise.corrupt(mrf.sample(truth.prior, rng=1), rng=2)
    expected = mrf.mle(truth, y, {"alpha": -0.4}, method="recursion").objective
    fit = mrf.mle(truth, y, {"alpha": -0.4}, method="approximation")
    assert compute_log_likelihood(fit.model.params, y) == pytest.approx(expected, abs=0.1)


def test_mle_reverses_labels_with_fixed_mean_below_sample_mean():
    """mean_0 is just below the average of y, yet the prior makes state 1 the rare, low one."""
    truth, y = simulate_data(-0.8, mrf.GaussianNoise((1, -1), 0.5))
    fixed = {"alpha": -0.8, "beta_v": 0.7, "mean_0": y.mean() - 0.01}
    fit = mrf.mle(truth, y, fixed)
    assert fit.objective == pytest.approx(-maximise_reference(truth, y, fixed).fun, abs=1e-4)
    assert fit.model.noise.orientation == -1


@pytest.mark.parametrize(
    ("alpha", "noise"),
    [
        pytest.param(-0.4, mrf.GaussianNoise((1, 0), 0.35), marks=SLOW),
        (0.4, mrf.FlipNoise(0.9)),
        pytest.param(-0.4, mrf.FlipNoise(0.1), marks=SLOW),
    ],
)
def test_restore_selects_true_labelling(alpha, noise):
    truth, y = simulate_data(alpha, noise, (60, 60))  # too many sites for an exact comparison
    result = mrf.restore(truth, y, truth.prior.params, rng=1)
    np.testing.assert_allclose(result.model.noise.theta, noise.theta, atol=0.1)


class TripleSpinModel(mrf.LinearModel):
    def features(self):
        spins = np.array([-1.0, 1.0])
        return {"gamma": [mrf.Term([(0, 0), (0, 1), (1, 0)], np.einsum("i,j,k", spins, spins, spins))]}


@pytest.mark.parametrize(
    ("prior", "fixed", "expected"),
    [
        (mrf.Ising(SMALL_SHAPE), {}, (1,)),
        (mrf.Ising(RING), {"beta": 2, "sigma": 1}, (1,)),
        (mrf.Ising(SMALL_SHAPE), {"mean_1": 0}, (1, -1)),
        (mrf.Ising(SMALL_SHAPE), {"mean_0": 1, "mean_1": 0}, (-1,)),
        (mrf.Ising(SMALL_SHAPE).with_field(SLOPE), {}, (1, -1)),
        (mrf.Ising(SMALL_SHAPE).with_field(SLOPE).with_field(-SLOPE), {}, (1,)),
        (mrf.Ising((300, 300)).with_field(np.pad([[1e-3]], (0, 299))), {}, (1, -1)),
        (mrf.Ising(SMALL_SHAPE).given(CORNER), {}, (1, -1)),
        (mrf.ExtendedIsing(SMALL_SHAPE), {}, (1,)),
        (mrf.ExtendedIsing(SMALL_SHAPE), {"alpha": 0}, (1,)),
        (mrf.ExtendedIsing(SMALL_SHAPE), {"alpha": 1e-5}, (1, -1)),
        (mrf.ExtendedIsing(SMALL_SHAPE).with_field(3.0), {}, (1,)),
        (mrf.Autologistic(SMALL_SHAPE, {"year": 2000 + SLOPE}), {}, (1,)),
        (mrf.Autologistic(SMALL_SHAPE, {"wet": SLOPE}), {"wet": 1}, (1, -1)),
        (mrf.Autologistic(SMALL_SHAPE, {"wet": SLOPE}).with_field(SLOPE), {}, (1,)),
        (mrf.Autologistic(SMALL_SHAPE, {"wet": SLOPE}, coding=(0, 1), centred=True), {}, (1,)),
        (mrf.Autologistic(SMALL_SHAPE, {"wet": SLOPE}, centred=True), {"intercept": 1}, (1, -1)),
        # In 0/1 coding the swap adds a multiple of each site's degree, which is constant only on a torus.
        (mrf.Autologistic(SMALL_SHAPE, coding=(0, 1)), {}, (1, -1)),
        (mrf.Autologistic(mrf.Lattice(SMALL_SHAPE, "torus"), coding=(0, 1)), {}, (1,)),
        (mrf.Sisim((6, 6)), {}, (1, -1)),
        (mrf.Sisim(mrf.Lattice((6, 6), "torus")), {}, (1,)),
        (TripleSpinModel(SMALL_SHAPE, gamma=0), {}, (1,)),
        (TripleSpinModel(SMALL_SHAPE, gamma=0), {"gamma": 0.1}, (1, -1)),
    ],
)
def test_labels_are_ordered_only_in_a_symmetric_family(prior, fixed, expected):
    assert list_orientations(mrf.HiddenField(prior, mrf.GaussianNoise()), fixed) == expected


@pytest.mark.parametrize(
    "model",
    [
        mrf.Sisim(SMALL_SHAPE, np.linspace(-1, 1, 13)).with_field(SLOPE),
        TripleSpinModel(SMALL_SHAPE, gamma=0.4).with_field(SLOPE).given(CORNER),
        mrf.Ising(RING, 0.6).with_field(np.arange(7)).given([1, np.nan, 0, *[np.nan] * 4]),
    ],
)
def test_swap_states_complements_the_free_sites(model):
    fields = mrf.enumerate_fields(model).fields
    swapped = np.where(model.polynomial.free, 1 - fields, fields)
    np.testing.assert_allclose(swap_states(model.polynomial)(fields), model.log_q(swapped), atol=1e-12)


@pytest.mark.parametrize("alpha", [-0.05, pytest.param(-0.4, marks=SLOW)])
def test_path_sampling_matches_the_transfer_matrix(monkeypatch, alpha):
    monkeypatch.setattr(comparison, "MAX_CONTRACTION_SITES", 0)
    first, y = simulate_data(alpha, mrf.GaussianNoise((1, 0), 0.5))
    second = first.with_params(mean_0=0.1, mean_1=1, beta_h=0.6)
    expected = compute_log_likelihood(second.params, y) - compute_log_likelihood(first.params, y)
    ratio = comparison.compute_log_likelihood_ratio(first, second, first.check(y), np.random.default_rng(1))
    assert ratio == pytest.approx(expected, abs=4 * comparison.STDERR_TOLERANCE)
