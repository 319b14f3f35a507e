"""The parametric bootstrap: refit to draws from the fitted model (book: *Pseudo-likelihood*)."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from mrftext._arguments import Array, validate_integer
from mrftext._parallel import Job
from mrftext.errors import NoEstimateError
from mrftext.models.base import Model
from mrftext.models.hidden import HiddenField
from mrftext.simulation.sampling import choose_sampler, compute_batch_size
from mrftext.theory.fields import Fields

_CHUNK_SITE_COUNT = 2**24


def run_bootstrap(
    model: Model | HiddenField,
    data: Fields,
    estimate_parameters: Callable[[Fields], Array],
    parameter_count: int,
    replicate_count: int,
    rng: np.random.Generator,
) -> Array:
    """Return a row of estimates for each replicate of `data`, which is NaN if no estimate exists.

    Each replicate has the same shape and the same missing values as `data`.
    """
    replicate_count = validate_integer("replicates", replicate_count, 1)
    estimates = np.full((replicate_count, parameter_count), np.nan)
    draw_count = replicate_count * len(data)
    sampler = choose_sampler(model.prior if isinstance(model, HiddenField) else model, draw_count)
    batch_size = compute_batch_size(_CHUNK_SITE_COUNT, data.values.size) * len(data)
    replicates = (
        states
        for _, draws in sampler.iterate_batches(draw_count, batch_size, rng=rng)
        for states in draws.reshape(-1, *data.values.shape)
    )
    # One batch may contain every replicate, so progress is reported after each fit.
    with Job("bootstrap", replicate_count) as job:
        for estimate, states in zip(estimates, replicates):
            with suppress(NoEstimateError):
                estimate[:] = estimate_parameters(_observe_states(model, states, data, rng))
            job.report_progress(1)
    return estimates


def _observe_states(
    model: Model | HiddenField, states: Array, data: Fields, rng: np.random.Generator
) -> Fields:
    """Return `states` with the model's noise applied, and with the missing values of `data`."""
    if isinstance(model, HiddenField):
        return model.check(np.where(model.seen(data), model.noise.corrupt(states, rng=rng), np.nan))
    return Fields(states if data.missing is None else np.where(data.missing, 0, states), data.missing)


def compute_percentile_interval(estimates: Array, level: float) -> tuple[Array, Array]:
    """Return the central interval of probability `level`. A NaN estimate counts as outside both ends."""
    tail_probability = (1 - level) / 2
    is_missing = np.isnan(estimates)
    lower = np.quantile(np.where(is_missing, -np.inf, estimates), tail_probability, axis=0, method="lower")
    upper = np.quantile(
        np.where(is_missing, np.inf, estimates), 1 - tail_probability, axis=0, method="higher"
    )
    if not np.isfinite([lower, upper]).all():
        raise NoEstimateError(
            f"{is_missing.any(axis=1).sum()} of {len(estimates)} bootstrap replicates have no estimate, so "
            f"the {level:.0%} interval is unbounded; add data or decrease level"
        )
    return lower, upper
