"""The thermodynamic quantities that characterise a phase transition (book: *Simulation*).

With S agreeing pairs and a mean spin m over n free sites:

    energy = -E S / n          heat capacity  = beta² Var S / n
    magnetisation = E |m|      susceptibility = n Var |m|

They are estimated from independent draws, so their standard errors need no autocorrelation time.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from mrftext._arguments import Array, Seed, validate_finite_array, validate_integer
from mrftext._parallel import Job
from mrftext.errors import ConvergenceError, InfeasibleError
from mrftext.models.base import Model, validate_model
from mrftext.recursions.inference import compute_moments
from mrftext.simulation.estimation.standard_errors import compute_max_flip_change, compute_standard_error
from mrftext.simulation.sampling import choose_sampler, compute_batch_size
from mrftext.theory.polynomial import Polynomial, Term

QUANTITIES = ("energy", "magnetisation", "heat_capacity", "susceptibility")
_CHUNK_SITE_COUNT = 2**23


def thermodynamics(
    model: Model,
    betas: ArrayLike,
    size: int = 256,
    *,
    vary: str | Sequence[str] | None = None,
    method: str = "auto",
    rng: Seed = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """Estimate the energy, magnetisation, heat capacity and susceptibility at each beta.

    Parameters
    ----------
    model : Model
        Its other parameters, such as ``alpha``, keep their values and do not contribute to the energy.
    betas : array_like
        The values of beta.
    size : int
        The number of independent draws at each beta.
    vary : str or list of str, optional
        The parameters that are set to each beta; S is the sum of their statistics. By default, all
        whose names begin with ``beta``.
    method, rng, workers
        As for `sample`.

    Returns
    -------
    pandas.DataFrame
        Indexed by beta. The columns ``energy`` (-E S / n), ``magnetisation`` (E abs(m)),
        ``heat_capacity`` (beta² Var S / n) and ``susceptibility`` (n Var abs(m)) each have a standard error
        in a column with the suffix ``_stderr``. The columns ``method`` and ``exact`` describe the sampler.

    Notes
    -----
    Each standard error allows for a rare configuration that was not drawn, slightly beyond the most extreme
    draw. If most draws have the same S, or the model is inhomogeneous, one undrawn domain wall or patch can
    dominate the variance. If `moments` is feasible for such a model, the energy and heat capacity are exact.

    In the physics convention with couplings J = 1, the temperature is T = 2 / beta, the heat capacity is the
    same, and the susceptibility is this one divided by T. With four neighbours on a torus, the energy in that
    convention is 2 + 2 × ``energy``.

    Examples
    --------
    >>> from mrftext import Ising, Lattice, thermodynamics
    >>> table = thermodynamics(Ising(Lattice((32, 32), "torus")), [0.0, 2.0], 100, rng=1)
    >>> table[["energy", "magnetisation"]].round(1)
          energy  magnetisation
    beta
    0.0     -1.0            0.0
    2.0     -2.0            1.0
    """
    names = _select_varied_parameters(validate_model(model), vary)
    size = validate_integer("size", size, 3)
    grid = np.atleast_1d(validate_finite_array("each beta", betas))
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"betas must be a list of one or more numbers, not of shape {grid.shape}")
    is_free = model.polynomial.free
    free_site_count = int(np.count_nonzero(is_free))
    if not free_site_count:
        raise ValueError("model must have at least one free site, but every site is fixed")
    batch_size = min(size, compute_batch_size(_CHUNK_SITE_COUNT, is_free.size))
    parameter_indices = [model.names.index(name) for name in names]
    pair_terms = [term for index in parameter_indices for term in model.gradient[index].terms]
    pair_statistic = model.offset.with_terms(pair_terms)
    max_flip_change = compute_max_flip_change(pair_statistic)
    generator = np.random.default_rng(rng)
    rows = []
    with Job("thermodynamics", len(grid) * size, workers) as job:
        for beta in grid:
            current_model = model.with_params(**dict.fromkeys(names, float(beta)))
            sampler = choose_sampler(current_model, batch_size, method=method, workers=workers)
            batches = sampler.iterate_batches(size, batch_size, rng=generator, workers=workers, job=job)
            pair_sums, mean_spins = np.empty((2, size))
            for indices, draws in batches:
                pair_sums[indices] = current_model.statistics(draws)[:, parameter_indices].sum(axis=1)
                mean_spins[indices] = 2 * draws[:, is_free].mean(axis=1) - 1
            row = _estimate_quantities(beta, pair_sums, mean_spins, free_site_count, max_flip_change)
            polynomial = current_model.polynomial
            is_frozen = bool(np.unique_counts(pair_sums).counts.max() > size / 2)
            if is_frozen or any(term.coefficient.ndim for term in polynomial.terms):
                with suppress(InfeasibleError, ConvergenceError):
                    _apply_exact_moments(row, beta, polynomial, pair_statistic, mean_spins, is_frozen)
            rows.append({**row, "method": sampler.method, "exact": sampler.exact})
    return pd.DataFrame(rows, pd.Index(grid, name="beta"))


def _estimate_quantities(
    beta: float, pair_sums: Array, mean_spins: Array, n: int, max_flip_change: float
) -> dict[str, float]:
    """Return each of `QUANTITIES`, as a mean over the draws, and its standard error.

    `pair_sums` and `mean_spins` are S and m of each draw. One flip changes S by at most `max_flip_change`.
    """
    draw_count = len(pair_sums)
    bessel_factor = draw_count / (draw_count - 1)
    magnetisations = np.abs(mean_spins)
    pair_deviations = pair_sums - pair_sums.mean()
    spin_deviations = magnetisations - magnetisations.mean()
    unobserved_pair_deviation = np.hypot(np.abs(pair_deviations).max(), max_flip_change)
    max_spin_deviation = 0.5 + abs(magnetisations.mean() - 0.5)
    unobserved_spin_deviation = min(np.abs(spin_deviations).max() + 2 / n, max_spin_deviation)
    summands = (
        (-pair_sums / n, unobserved_pair_deviation / n),
        (magnetisations, unobserved_spin_deviation),
        (bessel_factor * beta**2 * pair_deviations**2 / n, beta**2 * unobserved_pair_deviation**2 / n),
        (bessel_factor * n * spin_deviations**2, n * unobserved_spin_deviation**2),
    )
    row = {}
    for name, (values, unobserved_deviation) in zip(QUANTITIES, summands):
        row[name] = values.mean()
        stderr = compute_standard_error(values.var(ddof=1), unobserved_deviation, draw_count)
        row[f"{name}_stderr"] = float(stderr)
    return row


def _apply_exact_moments(
    row: dict[str, float],
    beta: float,
    polynomial: Polynomial,
    pair_statistic: Polynomial,
    mean_spins: Array,
    is_frozen: bool,
) -> None:
    """Set the exact energy and heat capacity in `row`, and widen its other errors to cover the exact E m²."""
    n = int(np.count_nonzero(polynomial.free))
    spin_statistic = polynomial.with_terms([Term(polynomial.sites.singletons, [-1, 1], polynomial.free / n)])
    _, mean, covariance = compute_moments(polynomial, [pair_statistic, spin_statistic], "auto")
    row["energy"] = -mean[0] / n
    row["heat_capacity"] = beta**2 * covariance[0, 0] / n
    row["energy_stderr"] = 0.0
    row["heat_capacity_stderr"] = 0.0
    # An undrawn outcome changes m² by at least the square of its change in abs(m).
    squares = mean_spins**2
    discrepancy = abs(covariance[1, 1] + mean[1] ** 2 - squares.mean())
    sampling_error = 0 if is_frozen else squares.std() / np.sqrt(len(mean_spins))
    bias = max(discrepancy - 3 * sampling_error, 0)
    row["magnetisation_stderr"] = max(row["magnetisation_stderr"], bias / np.sqrt(squares.max() or 1))
    row["susceptibility_stderr"] = max(row["susceptibility_stderr"], n * bias)


def _select_varied_parameters(model: Model, vary: str | Sequence[str] | None) -> list[str]:
    if vary is None:
        vary = [name for name in model.names if name.startswith("beta")]
    names = [vary] if isinstance(vary, str) else list(dict.fromkeys(vary))
    if not names or not set(names) <= set(model.names):
        raise ValueError(
            f"vary= must name the parameters to set to beta, from among {', '.join(model.names)}"
        )
    return names
