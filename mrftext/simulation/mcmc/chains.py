"""Run Markov chains for a given number of sweeps (book: *Simulation*)."""

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array, Seed, validate_choice, validate_integer
from mrftext._parallel import Job
from mrftext.simulation.kernels.selection import select_kernel
from mrftext.theory.fields import Fields, validate_fields
from mrftext.theory.polynomial import HasPolynomial, Polynomial, get_polynomial


def gibbs(
    model: HasPolynomial,
    start: ArrayLike,
    sweeps: int,
    *,
    order: str = "systematic",
    rng: Seed = None,
    workers: int | None = None,
) -> Array:
    """Draw one site after another from its full conditional distribution, and return the last state.

    To draw from a model, use `sample`, which determines the number of sweeps itself.

    Parameters
    ----------
    model : Model
    start : array_like
        One field, or a stack with one for each independent chain. It is not modified. The model's fixed sites
        start at their fixed values, whatever their values in `start`.
    sweeps : int
        The number of sweeps. A sweep is as many updates as there are free sites.
    order : {"systematic", "random"}
        Update each site once in a fixed order, or select the site of each update at random, as the thesis
        does.
    rng : int or numpy.random.Generator, optional
    workers : int, optional
        The number of threads; by default, one for each core. The result does not depend on it.

    Returns
    -------
    ndarray of int8
        With the shape of `start`.

    References
    ----------
    Fauske, J. (2009). An empirical study of the maximum pseudo-likelihood for discrete Markov random fields.
    Master's thesis, Norwegian University of Science and Technology.

    The book's chapter *Simulation*.

    Examples
    --------
    >>> import numpy as np
    >>> from mrftext import Ising, gibbs
    >>> gibbs(Ising((32, 32), beta=0.6), np.zeros((5, 32, 32)), sweeps=100, rng=1).shape
    (5, 32, 32)
    """
    is_systematic = validate_choice("order", order, ("systematic", "random")) == "systematic"
    return _simulate_chains("gibbs" if is_systematic else "random-gibbs", model, start, sweeps, rng, workers)


def metropolis(
    model: HasPolynomial, start: ArrayLike, sweeps: int, *, rng: Seed = None, workers: int | None = None
) -> Array:
    """Propose random states at random sites, accept them by the Metropolis rule, and return the last state.

    Parameters
    ----------
    model, start
        As for `gibbs`.
    sweeps : int
        The number of sweeps. A sweep proposes, on average, one flip for each free site.
    rng, workers
        As for `gibbs`.

    Returns
    -------
    ndarray of int8
        With the shape of `start`.

    References
    ----------
    The book's chapter *Simulation*.

    Examples
    --------
    >>> import numpy as np
    >>> from mrftext import Ising, metropolis
    >>> metropolis(Ising((8, 8), beta=0.6), np.ones((8, 8)), sweeps=10, rng=1).dtype
    dtype('int8')
    """
    return _simulate_chains("metropolis", model, start, sweeps, rng, workers)


def swendsen_wang(
    model: HasPolynomial, start: ArrayLike, sweeps: int, *, rng: Seed = None, workers: int | None = None
) -> Array:
    """Flip whole clusters of bonded sites, and return the last state.

    Parameters
    ----------
    model : Model
        A pairwise model.
    start : array_like
        As for `gibbs`.
    sweeps : int
        The number of sweeps. A sweep draws all the bonds, and then the state of each cluster.
    rng, workers
        As for `gibbs`.

    Returns
    -------
    ndarray of int8
        With the shape of `start`.

    References
    ----------
    Swendsen, R. and Wang, J. (1987). Nonuniversal critical dynamics in Monte Carlo simulations. Physical
    Review Letters.

    The book's chapter *Simulation*.

    Examples
    --------
    With a strong coupling the Gibbs sampler stays in one phase, but one cluster update reaches both:

    >>> import numpy as np
    >>> from mrftext import Ising, swendsen_wang
    >>> x = swendsen_wang(Ising((8, 8), beta=3.0), np.ones((1000, 8, 8)), sweeps=1, rng=1)
    >>> float(x.mean().round(1))
    0.5
    """
    return _simulate_chains("swendsen-wang", model, start, sweeps, rng, workers)


def advance_chains(
    polynomial: Polynomial,
    fields: Array,
    sweep_count: int,
    rng: np.random.Generator,
    method: str = "gibbs",
    job: Job | None = None,
    progress_increment: float = 0,
) -> None:
    """Advance the validated stack `fields` in place. Report `progress_increment` in total to `job`."""
    kernel = select_kernel(polynomial, len(fields), method)
    job = job or Job()

    def run_task(task: tuple[Array, Array]) -> None:
        task_fields, keys = task
        states = kernel.pack_fields(task_fields)
        task_increment = progress_increment * len(task_fields) / len(fields)
        kernel.advance_states(states, keys, 0, sweep_count, job, task_increment)
        kernel.unpack_fields(states, keys, task_fields)

    job.map_tasks(run_task, kernel.create_tasks(fields, sweep_count, rng))


def prepare_initial_states(polynomial: Polynomial, start: ArrayLike) -> tuple[Array, bool]:
    """Return a copy of `start` as a stack, with the fixed sites at their values, and whether it was one."""
    fields = validate_fields(start, polynomial.sites)
    if polynomial.fixed is not None:
        missing_mask = None if fields.missing is None else fields.missing & polynomial.free
        if missing_mask is not None and not missing_mask.any():
            missing_mask = None
        values = fields.values & polynomial.free | polynomial.background
        fields = Fields(values, missing_mask, fields.is_stacked)
    return fields.get_complete_values("a chain's start"), fields.is_stacked


def _simulate_chains(
    method: str, model: HasPolynomial, start: ArrayLike, sweeps: int, rng: Seed, workers: int | None
) -> Array:
    """Validate the arguments of a public chain function, and return the last state, shaped like `start`."""
    polynomial = get_polynomial(model)
    fields, is_stacked = prepare_initial_states(polynomial, start)
    with Job(method, 1, workers) as job:
        sweep_count = validate_integer("sweeps", sweeps)
        advance_chains(polynomial, fields, sweep_count, np.random.default_rng(rng), method, job, 1)
    return fields if is_stacked else fields[0]
