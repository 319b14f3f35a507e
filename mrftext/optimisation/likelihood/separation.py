"""Sufficient conditions for a likelihood to have no maximum (book: *The likelihood*).

There is no maximum exactly when some linear combination of the statistics attains, on the data, its maximum
over all configurations. Deciding that is hard in general. It is easy if the combination is a sum, and the
data maximise every summand. The exact recursion does not need this check, since Newton's method detects its
vanishing curvature; the contraction and Monte Carlo would only fail to converge.

A non-linear model has no such statistics. Its covariates can still separate the states, and if its
pseudo-likelihood also diverges, the same error is raised.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
lazy from scipy.optimize import linprog

from mrftext._arguments import Array
from mrftext.errors import build_no_estimate_error
from mrftext.optimisation.parameters.free_parameters import FreeParameters
from mrftext.theory.polynomial import Polynomial, Term


def check_separation(parameters: FreeParameters, values: Array) -> None:
    """Raise NoEstimateError if a combination of the statistics is found that `values` maximise."""
    names = parameters.names
    basis_transform = parameters.build_scale(1).basis_transform
    all_statistics = parameters.build_statistics(np.zeros(len(names)))
    regressors = parameters.origin.regressors()
    tested_indices = [index for index, name in enumerate(names) if parameters.is_linear or name in regressors]
    if not tested_indices:
        return
    statistics = [all_statistics[index] for index in tested_indices]
    for index, statistic in zip(tested_indices, statistics):
        if _compute_upper_bound(statistic, 1) == -_compute_upper_bound(statistic, -1):
            raise build_no_estimate_error([names[index]], "it has no effect on the likelihood")
    coefficients = next(_iterate_separating_directions(statistics, values), None)
    if coefficients is None:
        return
    direction = coefficients @ np.eye(len(names))[tested_indices] / parameters.units
    if basis_transform is not None:
        direction = basis_transform @ direction
    threshold = 1e-7 * np.abs(direction).max()
    divergent = {name: component for name, component in zip(names, direction) if abs(component) > threshold}
    limits = ", ".join(f"{name} → {'+' if component > 0 else '-'}∞" for name, component in divergent.items())
    raise build_no_estimate_error(
        divergent,
        f"no configuration is more extreme in the direction {limits} (separation); "
        "fix a parameter or add data",
    )


def _iterate_separating_directions(statistics: Sequence[Polynomial], values: Array) -> Iterator[Array]:
    """Yield directions whose summands are one statistic's cliques, then monomials in x, then in 1 - x."""
    for unit_vector, statistic in zip(np.eye(len(statistics)), statistics):
        for sign in (1, -1):
            upper_bound = _compute_upper_bound(statistic, sign)
            if np.allclose(sign * statistic.evaluate(values), upper_bound, rtol=1e-12, atol=0):
                yield sign * unit_vector
    yield from _iterate_monomial_directions(statistics, values)
    yield from _iterate_monomial_directions([_complement_states(each) for each in statistics], 1 - values)


def _compute_upper_bound(statistic: Polynomial, sign: int) -> float:
    """Return the bound on `sign` × `statistic` from maximising each clique's potential separately."""
    upper_bound = sign * statistic.constant
    for term in statistic.terms:
        weights = sign * statistic.sites.list_cliques(term.cliques, term.coefficient)[1]
        upper_bound += np.maximum(weights * term.potential.min(), weights * term.potential.max()).sum()
    return upper_bound


def _iterate_monomial_directions(statistics: Sequence[Polynomial], values: Array) -> Iterator[Array]:
    """Yield a direction, if a linear programme finds one, in which `values` maximise every monomial's term.

    Its coefficient may be positive only on a monomial that is 1 in every field, and negative only on one that
    is 0 in every field.
    """
    coefficients: dict[tuple[int, ...], list[float]] = defaultdict(lambda: [0.0] * len(statistics))
    for index, statistic in enumerate(statistics):
        for sites, value in statistic.monomials().items():
            coefficients[sites][index] = value
    # A mask has one bit for each field, which is set if the site or the monomial is 1 in that field.
    site_masks = [int.from_bytes(np.packbits(site).tobytes()) for site in values.reshape(len(values), -1).T]
    full_mask = int.from_bytes(np.packbits(np.ones(len(values), bool)).tobytes())
    rows: set[tuple[float, ...]] = set()
    for sites, row in coefficients.items():
        monomial_mask = full_mask
        for site in sites:
            monomial_mask &= site_masks[site]
        signs = [1] * (monomial_mask != 0) + [-1] * (monomial_mask != full_mask) if sites else []
        rows.update(tuple(sign * value for value in row) for sign in signs)
    if rows:
        constraints = np.array(sorted(rows))
        solution = linprog(-constraints.sum(axis=0), -constraints, np.zeros(len(constraints)), bounds=(-1, 1))
        if solution.fun is not None and solution.fun < -1e-6 * np.abs(constraints).max():
            yield np.asarray(solution.x)


def _complement_states(statistic: Polynomial) -> Polynomial:
    """Return the polynomial whose value at 1 - x is that of `statistic` at x."""
    terms = [Term(term.cliques, np.flip(term.potential), term.coefficient) for term in statistic.terms]
    fixed_states = np.where(statistic.free, np.nan, 1 - statistic.background)
    return Polynomial(statistic.sites, terms).given(fixed_states)
