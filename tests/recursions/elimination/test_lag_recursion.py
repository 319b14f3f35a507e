"""The lag-r recursion, against enumeration and closed forms."""

import itertools
import math

import numpy as np
import pytest

from mrftext import InfeasibleError
from mrftext.recursions.elimination.lag_recursion import lag_log_partition


@pytest.mark.parametrize("r", range(6))
@pytest.mark.parametrize("scale", [1, 1000])
def test_lag_log_partition_matches_enumeration(r, scale):
    rng = np.random.default_rng(r)
    state_counts = [2, 3, 1, 4, 2, 3]
    factors = [scale * rng.normal(size=state_counts[t : t + r + 1]) for t in range(len(state_counts) - r)]
    for factor in factors:
        factor.flat[1::3] = -np.inf
    log_q = [
        sum(factor[x[t : t + r + 1]] for t, factor in enumerate(factors))
        for x in itertools.product(*map(range, state_counts))
    ]
    assert lag_log_partition(factors) == pytest.approx(np.logaddexp.reduce(log_q), rel=1e-13)


def test_lag_log_partition_keeps_precision_on_long_generated_chain():
    n = 20_000
    beta = 0.7
    log_z = lag_log_partition(beta * np.eye(3) for _ in range(n - 1))
    assert log_z == pytest.approx(math.log(3) + (n - 1) * math.log(math.exp(beta) + 2), rel=2e-15)


def test_state_far_below_table_maximum_does_not_underflow():
    assert lag_log_partition([[[0, -5000]], [[-np.inf], [0]]]) == -5000


def test_log_partition_is_minus_infinity_if_all_configurations_are_forbidden():
    assert lag_log_partition([[[0, -np.inf]], [[-np.inf], [0]], [[0, 0]]]) == -np.inf


@pytest.mark.parametrize(
    ("factors", "error", "message"),
    [
        ([], ValueError, "no factors"),
        ([1.0], ValueError, "an axis for each"),
        ([np.zeros((2, 1)), np.zeros((2, 2))], ValueError, r"log_factors\[1\] has shape \(2, 2\)"),
        ([[0, np.nan]], ValueError, r"nan at \[1\]"),
        ([[np.inf, 0]], ValueError, r"inf at \[0\]"),
        ([[1j]], TypeError, "real numbers"),
        ([np.broadcast_to(0.0, (2,) * 31)], InfeasibleError, "smaller lag"),
    ],
)
def test_lag_log_partition_rejects_invalid_factors(factors, error, message):
    with pytest.raises(error, match=message):
        lag_log_partition(factors)
