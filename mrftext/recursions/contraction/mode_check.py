"""Verify that a sweep has not lost a mode (book: *Contraction*).

Strong couplings can make a configuration negligible for many rows and dominant afterwards. Sweeps in every
direction could then agree on the wrong log Z. So the mode and its closest competitors are found by minimum
cuts, without the tables, and the sweep must give each the probability q / Z.
"""

import math

import numpy as np
lazy from scipy.ndimage import label

from mrftext._arguments import Array
from mrftext.recursions.contraction.boundary_sweep import BoundarySweep
from mrftext.recursions.contraction.gauge import compute_balanced_flow
from mrftext.recursions.contraction.spin_model import SpinLatticeModel

#: Below the critical coupling of the Ising model in spins, a lattice has only one phase.
CRITICAL_SPIN_COUPLING = math.log(1 + math.sqrt(2)) / 2
_MAX_ICM_SWEEP_COUNT = 30


def can_lose_mode(model: SpinLatticeModel) -> bool:
    """Return whether some couplings are strong, and no configuration satisfies every coupling and field."""
    if model.max_coupling <= CRITICAL_SPIN_COUPLING:
        return False
    signs = _compute_polarity(model)
    field = signs * model.field
    return bool(
        field.min() < 0 < field.max()
        or (model.horizontal[:, 1:-1] * signs[:, 1:] * signs[:, :-1] < 0).any()
        or (model.vertical[1:-1] * signs[1:] * signs[:-1] < 0).any()
    )


def verify_mode_probabilities(sweep: BoundarySweep, tolerance: float) -> bool:
    """Return whether `sweep` gives the probability q / Z to the mode and to its close competitors.

    The minimum cut of a frustrated model need not be a mode, so a draw from the sweep is a candidate too.
    """
    model = sweep.model
    draws = np.ones((1, *model.field.shape))
    # The seed is fixed, so that the result is reproducible.
    sweep.run_backward_pass(draws, np.random.default_rng(0))
    shifted_modes = compute_balanced_flow(model).list_shifted_modes()
    starts = [*shifted_modes.reshape(-1, *model.field.shape), draws[0]]
    best, *others = (_run_chequerboard_icm(model, start) for start in starts)
    for other in others:
        best = _merge_patches(model, best, other, 0.0)
    modes = np.array([best, *(_merge_patches(model, best, other, math.log(tolerance)) for other in others)])

    log_p = np.array([model.compute_log_q(mode) for mode in modes]) - sweep.log_partition
    errors = np.abs(sweep.run_backward_pass(modes) - log_p)
    # A competitor that is a thousandth as probable as the mode may be a thousand times less accurate.
    max_errors = np.minimum(100 * tolerance * np.exp(np.minimum(log_p[0] - log_p, 50)), 0.5)
    return bool((errors <= max_errors).all())


def _compute_polarity(model: SpinLatticeModel) -> Array:
    """Return the spins that satisfy the couplings down the first column and along every row."""
    vertical_signs, horizontal_signs = (
        np.where(np.where(coupling == 0, coupling.sum(), coupling) < 0, -1.0, 1.0)
        for coupling in (model.vertical, model.horizontal)
    )
    return vertical_signs[:-1, :1].cumprod(axis=0) * horizontal_signs[:, :-1].cumprod(axis=1)


def _run_chequerboard_icm(model: SpinLatticeModel, spins: Array) -> Array:
    """Set each spin to its conditional mode, one parity class at a time, until none changes."""
    parities = np.indices(spins.shape).sum(axis=0) % 2
    for _ in range(_MAX_ICM_SWEEP_COUNT):
        previous = spins
        for parity in 0, 1:
            is_unstable = spins * (model.field + model.compute_local_field(spins)) < 0
            spins = np.where((parities == parity) & is_unstable, -spins, spins)
        if np.array_equal(spins, previous):
            break
    return spins


def _merge_patches(model: SpinLatticeModel, spins: Array, other: Array, min_gain: float) -> Array:
    """Copy each connected patch where `other` differs, if that changes log q by more than `min_gain`."""
    patches = label(spins != other)[0]
    gains = (other - spins) * (model.field + model.compute_local_field((spins + other) / 2))
    return np.where(np.bincount(patches.ravel(), gains.ravel())[patches] > min_gain, other, spins)
