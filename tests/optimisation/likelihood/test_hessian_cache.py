"""The cost and the result of the search for a marginal likelihood's maximum, with a non-linear prior."""

import numpy as np
import pytest

import mrftext as mrf
from mrftext.optimisation.likelihood.hessian_cache import HessianCache
from mrftext.optimisation.likelihood.objective import Likelihood, LikelihoodObjective
from mrftext.optimisation.parameters.free_parameters import FreeParameters
from mrftext.recursions.backend import BackendOptions
from mrftext.recursions.elimination.backend import RecursionBackend


def simulate_centred_data(seed):
    rng = np.random.default_rng(seed)
    model = mrf.Autologistic((6, 14), {"wet": rng.normal(size=(6, 14))}, coding=(0, 1), centred=True)
    model = model.with_params(intercept=-1, wet=0.8, lam=1.1)
    x = mrf.sample(model, rng=rng)
    return model, np.where(rng.random(x.shape) < 0.2, np.nan, x)


def test_cached_hessian_is_recomputed_when_it_mispredicts_the_gradient():
    model, y = simulate_centred_data(1)
    likelihood = Likelihood(FreeParameters(model, None), model.offset.check(y))
    objective = LikelihoodObjective(likelihood, RecursionBackend, BackendOptions())
    theta = mrf.mle(model, y, method="recursion").model.theta
    cache = HessianCache(objective)
    exact = cache.evaluate_likelihood(theta)
    reused = cache.evaluate_likelihood(theta + 1e-3)
    assert reused.complete_information is exact.complete_information
    cache._previous = theta + 1e-3, reused._replace(observed_information=20 * exact.observed_information)
    refreshed = cache.evaluate_likelihood(theta + 2e-3)
    expected = objective.evaluate_likelihood(theta + 2e-3)
    np.testing.assert_allclose(
        refreshed.observed_information, expected.observed_information, rtol=0.02, atol=0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_centred_mle_by_contraction_matches_recursion(seed):
    model, y = simulate_centred_data(seed)
    expected = mrf.mle(model, y, method="recursion")
    fit = mrf.mle(model, y, method="contraction")
    assert fit.objective == pytest.approx(expected.objective, abs=1e-4)
    assert fit.maximum.iteration_count <= 5
