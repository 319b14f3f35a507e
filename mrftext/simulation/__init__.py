"""Draws from a model, by Markov chains and by perfect sampling (thesis, section 4.2).

The book's chapters are *Simulation* and *Exact simulation*. Reading order:

1. `kernels`: the compiled transition kernels.
2. `mcmc`: Markov chains, their diagnostics and their burn-in.
3. `perfect_sampling`: coupling from the past.
4. `sampling`: independent draws from any model. `sampler_selection` and `cost_model` choose the method.
5. `estimation`: Monte Carlo estimates, with standard errors.
"""

lazy from mrftext.simulation.estimation.estimates import Estimate, estimate_log_partition, estimate_marginals
lazy from mrftext.simulation.estimation.importance_sampling import (
    IndependenceChain,
    WeightedEstimate,
    importance_sampling,
    independence_metropolis,
)
lazy from mrftext.simulation.estimation.thermodynamics import thermodynamics
lazy from mrftext.simulation.mcmc.chains import gibbs, metropolis, swendsen_wang
lazy from mrftext.simulation.mcmc.diagnostics import (
    autocorrelation,
    autocorrelation_time,
    effective_sample_size,
    r_hat,
)
lazy from mrftext.simulation.mcmc.traces import Trace, trace
lazy from mrftext.simulation.perfect_sampling.coalescence import coalescence_times, coupled_chains
lazy from mrftext.simulation.sampling import Sampler, choose_sampler, sample

__all__ = [
    "Estimate",
    "IndependenceChain",
    "Sampler",
    "Trace",
    "WeightedEstimate",
    "autocorrelation",
    "autocorrelation_time",
    "choose_sampler",
    "coalescence_times",
    "coupled_chains",
    "effective_sample_size",
    "estimate_log_partition",
    "estimate_marginals",
    "gibbs",
    "importance_sampling",
    "independence_metropolis",
    "metropolis",
    "r_hat",
    "sample",
    "swendsen_wang",
    "thermodynamics",
    "trace",
]
