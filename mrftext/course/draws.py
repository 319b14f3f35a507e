"""Check a sampler by its distribution, regardless of how it uses its random numbers.

Among independent draws, the count in a predetermined set is exactly binomial. `compare_counts` tests many
such sets and divides `LEVEL` among them (Bonferroni correction), so it rejects a correct answer with
probability at most `LEVEL`. There is no large-sample approximation, and no burn-in.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import bdtr, bdtrc, rel_entr

import mrftext as mrf
from mrftext._arguments import Array
from mrftext.course.checks import WrongAnswerError, as_field, require
lazy from mrftext.theory.polynomial import HasPolynomial

#: The significance level: the maximum probability that one call of `compare_counts` rejects a correct answer.
LEVEL = 1e-6

#: The hint for a sampler that returns identical draws.
REPEATS = (
    "The same result keeps coming back. Take a new uniform number from rng for each update, "
    "and do not seed a generator inside the function."
)

_SYNCHRONOUS_UPDATE_HINT = (
    "The draws look as if all sites were updated at once, from the old field. "
    "Each update must use the new values of the neighbours that were updated before it."
)


def compare_counts(
    outcomes: ArrayLike, right: ArrayLike, hint: str = "", mistakes: Mapping[str, ArrayLike] | None = None
) -> None:
    """Fail the check unless independent draws have the expected distribution.

    Parameters
    ----------
    outcomes : array_like of int
        The draws, with values 0, 1, 2, ...
    right : array_like
        The expected probability of each outcome.
    hint : str
        The message if no mistake explains the draws.
    mistakes : dict, optional
        Maps a hint to the probabilities that result from that mistake.

    Examples
    --------
    >>> from mrftext.course.draws import compare_counts
    >>> compare_counts([0, 1, 1] * 100, [1 / 3, 2 / 3])
    >>> compare_counts([0, 1, 1] * 100, [2 / 3, 1 / 3], mistakes={"Swapped?": [1 / 3, 2 / 3]})
    Traceback (most recent call last):
    mrftext.course.checks.WrongAnswerError: Swapped? The 300 draws do not have the right distribution.
    """
    p = np.asarray(right, float)
    alternatives = {mistake_hint: np.asarray(q, float) for mistake_hint, q in (mistakes or {}).items()}
    counts = np.bincount(np.asarray(outcomes, int), minlength=len(p))
    require(len(counts) == len(p), f"{hint} The outcome {len(counts) - 1} is impossible.".strip())
    draw_count = int(counts.sum())

    # The tested sets are each outcome and, for every k, the k least probable outcomes and the k with the
    # lowest likelihood ratio for each alternative (Neyman–Pearson).
    orders = [np.argsort(key) for key in [p, *(q / (p + 1e-300) for q in alternatives.values())]]
    set_counts = np.concatenate([counts, *(counts[order].cumsum()[:-1] for order in orders)])
    set_probabilities = np.concatenate([p, *(p[order].cumsum()[:-1] for order in orders)]).clip(0, 1)
    lower_tails = bdtr(set_counts, draw_count, set_probabilities)
    upper_tails = bdtrc(set_counts - 1, draw_count, set_probabilities)
    if np.minimum(lower_tails, upper_tails).min() > LEVEL / (2 * len(set_counts)):
        return

    def compute_excess_deviance(q: Array) -> float:
        """Return the deviance of the counts from `q`, minus its approximate expectation under `q`."""
        return float(2 * rel_entr(counts, draw_count * q + 1e-9).sum() - len(p))

    deviances = {mistake_hint: compute_excess_deviance(q) for mistake_hint, q in alternatives.items()}
    best_hint = min(deviances, key=lambda mistake_hint: deviances[mistake_hint], default=None)
    if best_hint is not None and deviances[best_hint] < compute_excess_deviance(p) / 3:
        hint = best_hint
    raise WrongAnswerError(f"{hint} The {draw_count:,} draws do not have the right distribution.".strip())


def compare_sweep(
    sweep: Callable[[Array], Any],
    model: HasPolynomial,
    rng: np.random.Generator,
    mistakes: Mapping[str, HasPolynomial] | None = None,
    *,
    size: int = 3000,
) -> None:
    """Fail the check unless a sweep leaves the distribution of a small model invariant.

    Exact draws are swept twice, and must still be exact draws. That holds for every order of visiting the
    sites. It also holds for the identity map, so call `require_gibbs_moves` too.

    Parameters
    ----------
    sweep : callable
        Maps a configuration to the configuration after one sweep.
    model : Model
        A model with about six sites.
    rng : numpy.random.Generator
        The source of the exact draws.
    mistakes : dict, optional
        Maps a hint to the model that a sweep with that mistake samples.
    size : int
        The number of exact draws.
    """
    enumeration = mrf.enumerate_fields(model)
    fields = enumeration.fields.astype(int)
    p = enumeration.probabilities
    shape = fields.shape[1:]
    final_fields = [
        as_field(sweep(as_field(sweep(fields[index].copy()), shape)), shape)
        for index in rng.choice(len(p), size, p=p)
    ]

    def compute_final_distribution(sampled_model: HasPolynomial, *, is_synchronous: bool = False) -> Array:
        """Return the distribution after two sweeps for `sampled_model`, row by row or synchronous."""
        q = mrf.enumerate_fields(sampled_model).probabilities
        states = fields.reshape(len(p), -1)
        transition_matrix = np.ones((len(p), len(p))) if is_synchronous else np.eye(len(p))
        for site, flip_mask in enumerate(np.eye(states.shape[1], dtype=int)):
            flipped_indices = enumeration.index((states ^ flip_mask).reshape(fields.shape))
            p_unchanged = (q / (q + q[flipped_indices]))[:, None]
            if is_synchronous:
                is_unchanged = states[:, site, None] == states[:, site]
                transition_matrix *= np.where(is_unchanged, p_unchanged, 1 - p_unchanged)
            else:
                transition_matrix = (
                    transition_matrix + transition_matrix[:, flipped_indices]
                ) * p_unchanged.T
        return p @ transition_matrix @ transition_matrix

    alternatives = {_SYNCHRONOUS_UPDATE_HINT: compute_final_distribution(model, is_synchronous=True)}
    for hint, sampled_model in (mistakes or {}).items():
        alternatives[hint] = compute_final_distribution(sampled_model)
    compare_counts(
        enumeration.index(np.array(final_fields)),
        p,
        "A sweep from an exact draw must give an exact draw. Check the log-odds and the edges, "
        "give each update a uniform number of its own, and do not seed a generator inside the function.",
        alternatives,
    )


def require_gibbs_moves(sweep: Callable[[Array], Any]) -> None:
    """Fail the check unless a sweep resamples the whole lattice.

    A site changes with probability 1/2 in a systematic scan, 0.317 in a random scan, and 1/4 in half a
    sweep. By Hoeffding's inequality, a correct answer fails with probability below 1e-9.

    Parameters
    ----------
    sweep : callable
        Maps a configuration of any shape to the configuration after one sweep for the uniform distribution.
    """
    draws = np.array([as_field(sweep(np.zeros((8, 9), int)), (8, 9)) for _ in range(160)])
    changed_fraction = draws.mean()
    require(changed_fraction in (0, 1) or (draws != draws[0]).any(), REPEATS)
    require(
        changed_fraction > 0.283,
        "Too few sites change. A sweep makes as many updates as there are sites, "
        "so it includes the edges, and both halves of a chequerboard.",
    )
    require(
        changed_fraction < 0.65, "Too many sites change. An update redraws a site; it does not just flip it."
    )
    require(len(np.unique(draws[:10], axis=0)) == 10, REPEATS)
    for shape in [(4, 5), (5, 4)]:
        x = np.zeros(shape, int)
        has_changed = np.zeros(shape, bool)
        for _ in range(80):
            x = as_field(sweep(x), shape)
            has_changed |= x == 1
        require(has_changed.all(), "Some sites never change. Does the sweep reach every row and column?")
