"""Weights that make truncation account for the rest of the lattice (book: *Contraction*).

A forward table F is truncated by its own norm, but Z depends on F × G, where G sums over the later rows.
For any product of single-site weights w, F G = (F w)(G / w). The balanced flow of `graph_cut` gives a w for
which both factors are largest at the mode, and which spreads the cost of every competing patch uniformly over
its area. A patch that dominates the final sum is then not negligible in any intermediate table.
"""

import numpy as np
lazy from scipy import sparse

from mrftext._arguments import Array
from mrftext.recursions.contraction.spin_model import SpinLatticeModel
from mrftext.recursions.graph_cut.minimum_cut import BalancedFlow, balance_flow

#: The exponential of twice this is finite. Couplings that allow a larger gauge underflow in any case.
_MAX_GAUGE = 150.0


def compute_balanced_flow(model: SpinLatticeModel) -> BalancedFlow:
    """Return the balanced flow of `model`, with the sites numbered row by row."""
    horizontal = sparse.diags_array(model.horizontal[:, 1:].ravel()[:-1], offsets=1, format="csr")
    vertical = sparse.diags_array(model.vertical[1:-1].ravel(), offsets=model.field.shape[1], format="csr")
    upper = horizontal + vertical
    return balance_flow(2 * (upper + upper.T), 2 * model.field.ravel())


def compute_gauge(model: SpinLatticeModel) -> Array:
    """Return the spin field that each vertical coupling passes to its upper site, like ``model.vertical``."""
    column_count = model.field.shape[1]
    messages = compute_balanced_flow(model).messages.diagonal(column_count).reshape(-1, column_count)
    return np.pad(messages / 2, [(1, 1), (0, 0)]).clip(-_MAX_GAUGE, _MAX_GAUGE)


def add_entropy(model: SpinLatticeModel) -> SpinLatticeModel:
    """Return a model whose modes approximate the phases of `model` with the highest total probability.

    The field gains the entropy of single flips in each phase. A domain wall costs beta for each pair if it is
    pinned, and log(sinh(beta)) if it can fluctuate diagonally, so each coupling becomes the mean of the two.
    """

    def weaken_couplings(couplings: Array) -> Array:
        strengths = np.abs(couplings)
        with np.errstate(divide="ignore"):
            unpinned_costs = (strengths + np.log(-np.expm1(-4 * strengths) / 2) / 2).clip(0)
        return np.sign(couplings) * (strengths + unpinned_costs) / 2

    def compute_flip_entropy(local_field: Array) -> Array:
        return np.log1p(np.exp(-2 * np.abs(local_field)))

    absolute_model = SpinLatticeModel(0.0, *map(np.abs, model.arrays))
    max_local_field = absolute_model.compute_local_field(np.ones(model.field.shape))
    positive_entropy = compute_flip_entropy(model.field + max_local_field)
    negative_entropy = compute_flip_entropy(model.field - max_local_field)
    field = model.field + (positive_entropy - negative_entropy) / 2
    couplings = map(weaken_couplings, (model.horizontal, model.vertical))
    return SpinLatticeModel(model.constant, field, *couplings)
