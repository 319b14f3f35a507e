"""Iterated conditional modes and mean field, which update one site at a time (book: *Hidden fields*).

Both are deterministic coordinate updates. ICM sets each site to its conditional mode; mean field sets it to
the sigmoid of its expected log-odds. They are fast, and converge only to a local optimum.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array, validate_finite_number
from mrftext._memory import check_memory
from mrftext.errors import ConvergenceError
from mrftext.recursions.variational._coordinate_ascent import run_coordinate_sweep
from mrftext.theory.factor_graph import build_factor_graph
from mrftext.theory.fields import validate_fields
from mrftext.theory.measurements import validate_measurements
from mrftext.theory.polynomial import HasPolynomial, Polynomial, get_polynomial
from mrftext.theory.potentials import list_potential_monomials

MAX_SWEEP_COUNT = 100_000


def iterated_conditional_modes(model: HasPolynomial, start: ArrayLike | None = None) -> Array:
    """Set each site to its conditional mode, row by row, until none changes. A tie keeps the state.

    Parameters
    ----------
    model : Model or Polynomial
        The distribution, on any sites and with cliques of any order.
    start : array_like, optional
        One configuration. By default, and where it is NaN, each site starts in the state that its expected
        log-odds favours when the other sites are uniformly distributed. For the posterior of an Ising prior,
        that is the state that its own observation favours.

    Returns
    -------
    ndarray of int8
        A configuration that no single flip improves. `most_probable` finds the global maximum.

    References
    ----------
    The book's chapter *Hidden fields*.

    Examples
    --------
    >>> from mrftext import FlipNoise, HiddenField, Ising, iterated_conditional_modes
    >>> posterior = HiddenField(Ising((1, 7), beta=1.0), FlipNoise(0.2)).posterior([[1, 0, 1, 1, 0, 0, 1]])
    >>> iterated_conditional_modes(posterior)
    array([[1, 1, 1, 1, 0, 0, 1]], dtype=int8)
    """
    polynomial = get_polynomial(model)
    initial = None if start is None else validate_fields(start, polynomial.sites).to_array()
    return _iterate_to_fixed_point(polynomial, initial, is_icm=True, tolerance=0).astype(np.int8)


def mean_field(model: HasPolynomial, start: ArrayLike | None = None, *, tolerance: float = 1e-8) -> Array:
    """Return the probabilities of independent sites that are locally closest to the model.

    They are not the model's `marginals`: they are usually too close to 0 and 1.

    Parameters
    ----------
    model : Model or Polynomial
        The distribution, on any sites and with cliques of any order.
    start : array_like, optional
        A map of probabilities. By default, and where it is NaN, each site starts from one update in which
        the other sites are uniformly distributed. With no external field that gives 1/2, which is a fixed
        point, but not always a stable one.
    tolerance : float
        The sweeps stop when no probability changes by more.

    Returns
    -------
    ndarray of float
        With NaN outside a region.

    References
    ----------
    The book's chapter *Hidden fields*.

    Examples
    --------
    >>> from mrftext import Ising, mean_field
    >>> mean_field(Ising((1, 2), beta=1.0).with_field([[1, 0]])).round(3)
    array([[0.781, 0.637]])
    """
    polynomial = get_polynomial(model)
    if validate_finite_number("tolerance", tolerance) <= 0:
        raise ValueError(f"tolerance must be positive, not {tolerance}")
    initial = None if start is None else validate_measurements(start, polynomial.sites).to_array()
    if initial is not None and ((initial < 0) | (initial > 1)).any():
        raise ValueError("start must contain probabilities, between 0 and 1")
    probabilities = _iterate_to_fixed_point(polynomial, initial, is_icm=False, tolerance=tolerance)
    return polynomial.sites.mask_outside_region(probabilities)


class _LogOddsPolynomials(NamedTuple):
    """Each free site's log-odds as a polynomial in the others: the first arguments of the kernel."""

    bias: Array
    monomial_starts: Array
    coefficients: Array
    other_sites: Array


def _iterate_to_fixed_point(
    polynomial: Polynomial, start: Array | None, is_icm: bool, tolerance: float
) -> Array:
    if start is not None and start.shape != polynomial.sites.shape:
        raise ValueError(f"start must be one configuration, not a stack of {len(start)}")
    factor_graph = polynomial.form(build_factor_graph)
    log_odds = polynomial.form(_build_log_odds_polynomials)
    state = np.zeros(factor_graph.size)
    is_stale = np.ones(factor_graph.size, np.int8)
    run_coordinate_sweep(*log_odds, np.full(factor_graph.size, 0.5), state, is_icm, is_stale, np.inf)
    if start is not None:
        initial_state = factor_graph.extract_free_states(start[None])[0]
        state = np.where(np.isnan(initial_state), state, initial_state)
    # A few patches converge long after the rest, so a sweep updates only the stale sites. A full sweep
    # confirms convergence.
    has_changed = False
    for _ in range(MAX_SWEEP_COUNT):
        is_full_sweep = not has_changed
        if is_full_sweep:
            is_stale[:] = True
        has_changed = run_coordinate_sweep(*log_odds, state, state, is_icm, is_stale, tolerance)
        if is_full_sweep and not has_changed:
            return factor_graph.expand_to_fields(state[None])[0]
    raise ConvergenceError(
        f"the coordinate updates did not converge to tolerance={tolerance:g} in {MAX_SWEEP_COUNT:,} sweeps; "
        "increase tolerance"
    )


def _build_log_odds_polynomials(polynomial: Polynomial) -> _LogOddsPolynomials:
    factor_graph = polynomial.form(build_factor_graph)
    width = max((factor.potential.ndim for factor in factor_graph.higher_order_factors), default=2) - 1
    pairs = factor_graph.coupling.tocoo()
    groups = [(pairs.row, pairs.data, pairs.col[:, None])]
    row_count = 0
    for members, weights, potential in factor_graph.higher_order_factors:
        expansion = list_potential_monomials(potential)
        row_count += len(members) * sum(len(positions) for positions, _ in expansion)
        total_bytes = row_count * (48 + 12 * width)
        check_memory(total_bytes, "expanding the cliques into monomials", "use smaller cliques")
        for positions, value in expansion:
            for position in positions:
                other_positions = [other for other in positions if other != position]
                groups.append((members[:, position], value * weights, members[:, other_positions]))
    sites = np.concatenate([group[0] for group in groups])
    coefficients = np.concatenate([group[1] for group in groups])
    other_sites = np.concatenate(
        [np.pad(table, [(0, 0), (0, width - table.shape[1])], constant_values=-1) for _, _, table in groups]
    )
    order = np.argsort(sites, kind="stable")
    monomial_starts = np.searchsorted(sites[order], np.arange(factor_graph.size + 1))
    return _LogOddsPolynomials(
        factor_graph.bias, monomial_starts, coefficients[order], other_sites[order].astype(np.int32)
    )
