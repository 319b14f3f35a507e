"""Kaufman's formula and Onsager's limit, against enumeration, a transfer matrix and known constants."""

import decimal
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mrftext import CRITICAL_BETA, ExtendedIsing, Lattice, enumerate_fields
from mrftext.recursions.closed_form.kaufman_formula import is_kaufman_applicable, kaufman, onsager

COUPLINGS = [0.0, 1e-300, 1e-9, 0.3, CRITICAL_BETA, 2.5, 12.0, 50.0, -1e-9, -0.7, -50.0]


@pytest.mark.parametrize("shape", [(2, 2), (2, 3), (5, 2), (3, 3), (3, 4)])
def test_kaufman_matches_enumeration_including_near_zero_variances(shape):
    model = ExtendedIsing(Lattice(shape, boundary="torus"))
    statistics = model.statistics(enumerate_fields(model).fields)
    pairs, counts = np.unique(statistics[:, 1:], axis=0, return_counts=True)
    for beta in itertools.product(COUPLINGS, repeat=2):
        if (beta[0] < 0 and shape[1] % 2) or (beta[1] < 0 and shape[0] % 2):
            assert not is_kaufman_applicable(shape, *beta)
            continue
        mode = pairs[(pairs @ beta).argmax()]
        excess = pairs - mode  # measured from the mode, so that nothing cancels
        weights = counts * np.exp(excess @ beta)
        p = weights / weights.sum()
        centred = excess - p @ excess
        covariance = (p * centred.T) @ centred
        scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))

        log_z, gradient, hessian = kaufman(shape, *beta)
        assert_allclose(log_z, mode @ beta + np.log(weights.sum()), rtol=1e-13)
        assert_allclose(gradient, p @ pairs, rtol=1e-12)
        assert_allclose(hessian / scale, covariance / scale, atol=1e-12)


def compute_transfer_matrix_log_partition(shape, beta_h, beta_v):
    row_count, column_count = shape
    x = np.array(list(itertools.product([0, 1], repeat=column_count)))
    horizontal_counts = (x == np.roll(x, 1, axis=1)).sum(axis=1)
    vertical_counts = (x[:, None] == x[None]).sum(axis=2)
    matrix = np.exp(beta_h * (horizontal_counts[:, None] + horizontal_counts) / 2 + beta_v * vertical_counts)
    eigenvalues = np.linalg.eigvalsh(matrix)
    return row_count * np.log(eigenvalues[-1]) + np.log(((eigenvalues / eigenvalues[-1]) ** row_count).sum())


@pytest.mark.parametrize("shape", [(101, 7), (4096, 6), (5, 8)])
@pytest.mark.parametrize("beta", [(0.2, 0.5), (CRITICAL_BETA, CRITICAL_BETA), (1.6, 0.9), (0.0, 3.0)])
def test_kaufman_matches_transfer_matrix(shape, beta):
    assert_allclose(kaufman(shape, *beta)[0], compute_transfer_matrix_log_partition(shape, *beta), rtol=1e-13)


@pytest.mark.parametrize(
    ("beta", "log_z", "mean", "variance"),
    [
        (0.4, 4647.038207084, 4973.01265, 2499.896),
        (0.6, 5695.729954616, 5538.81410, 3257.346),
        (0.8, 6878.674269379, 6361.25797, 5515.873),
        (0.83, 7072.122621518, 6540.25375, 6521.988),
        (0.8814, 7418.963713667, 7012.53108, 11555.110),
        (1.0, 8298.340507979, 7670.91625, 2969.073),
    ],
)
def test_kaufman_matches_reference_values(beta, log_z, mean, variance):
    value, gradient, hessian = kaufman((64, 64), beta, beta)
    assert value == pytest.approx(log_z, abs=1e-9)
    assert gradient.sum() == pytest.approx(mean, abs=1e-5)
    assert hessian.sum() == pytest.approx(variance, abs=1e-3)


def test_large_torus_matches_asymptotics_at_zero_critical_and_strong_couplings():
    shape = (4096, 4096)
    site_count = 4096**2
    log_z, gradient, hessian = kaufman(shape, 0, 0)
    assert_allclose(
        [log_z, *gradient], [site_count * math.log(2), site_count / 2, site_count / 2], rtol=1e-15
    )
    assert_allclose(hessian, site_count / 4 * np.eye(2), rtol=1e-15, atol=1e-20)

    # At the critical point the excess over Onsager's limit tends to a known constant.
    excess = kaufman(shape, CRITICAL_BETA, CRITICAL_BETA)[0] - site_count * onsager(CRITICAL_BETA)
    assert excess == pytest.approx(math.log(2**0.25 + 2**-0.5), abs=1e-6)

    # The only excitation is a single flipped site, which makes two pairs disagree in each direction.
    assert_allclose(kaufman(shape, 50, 50)[2], np.full((2, 2), 4 * site_count * math.exp(-200)), rtol=1e-13)


@pytest.mark.parametrize(
    ("shape", "beta", "message"),
    [
        ((4, 5), (-0.1, 0.1), "even number of columns"),
        ((5, 4), (0.1, -0.1), "even number of rows"),
        ((1, 4), (0.1, 0.1), "at least 2 rows"),
        ((4, 4), (0.1, 101), "at most 100"),
    ],
)
def test_kaufman_rejects_unsupported_arguments(shape, beta, message):
    assert not is_kaufman_applicable(shape, *beta)
    with pytest.raises(ValueError, match=message):
        kaufman(shape, *beta)


def test_kaufman_is_independent_of_callers_decimal_context():
    with decimal.localcontext(prec=3, traps=[decimal.Inexact]):
        assert kaufman((3, 5), 0.4, 1.2)[0] == pytest.approx(26.2864288563679, rel=1e-14)


def test_onsager_matches_closed_forms():
    catalan = 0.915965594177219015
    critical = CRITICAL_BETA + math.log(2) / 2 + 2 * catalan / math.pi
    assert onsager(CRITICAL_BETA) == pytest.approx(critical, rel=1e-14)
    for beta in [0, 0.7, -3, 50, 1000]:
        assert_allclose([onsager(beta, 0), onsager(0, beta)], np.logaddexp(0, beta), rtol=1e-13)


@pytest.mark.parametrize(("beta", "ground_state_count"), [((0.3, -0.9), 1), ((2.0, 0.9), 2)])
def test_kaufman_converges_to_onsager_limit(beta, ground_state_count):
    log_z = kaufman((200, 200), *beta)[0]
    assert_allclose(log_z, 200**2 * onsager(*beta) + math.log(ground_state_count), rtol=1e-13)
