"""Sums of products of neighbouring sites, at every position of a lattice (book: *Block pseudo-likelihood*).

The coefficient of a monomial of a block is a sum of such products: "2 if the site above is in state 1,
minus 1 if it exists". Each site is a byte of flags and the padded lattice is a flat array, so a
neighbour is at a constant byte offset.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mrftext._arguments import Array
from mrftext.recursions.blocks import _sum_of_products

#: The number of positions that the kernel processes together.
LANE_COUNT = _sum_of_products.LANE_COUNT


class SiteFlag(IntEnum):
    """The bits that describe a site."""

    STATE_ONE = 1
    EXISTS = 2
    FREE = 4
    FIXED_AT_ONE = 8
    MISSING = 16


#: A flat offset, and the flag that the site at that offset must have.
type Condition = tuple[int, int]


class Product(NamedTuple):
    """The indicator that all `conditions` are true, times a site-wise coefficient if `plane_index` >= 0.

    A *plane* is an array with one coefficient for each site. It is read at the flat offset `plane_offset`.
    """

    conditions: frozenset[Condition]
    plane_index: int = -1
    plane_offset: int = 0


#: The weight of each product.
type SumOfProducts = dict[Product, float]


class CompiledSums:
    """Several sums, as the arrays that the kernel takes. `dtype` must represent every result."""

    def __init__(self, sums: Sequence[SumOfProducts], dtype: type) -> None:
        self.dtype = dtype
        self._sum_offsets = np.cumsum([0, *map(len, sums)])
        products = []
        conditions: list[Condition] = []
        weights = []
        for sum_of_products in sums:
            for product, weight in sum_of_products.items():
                products.append((len(conditions), product.plane_index, product.plane_offset))
                conditions.extend(product.conditions)
                weights.append(weight)
        self._products = np.array([*products, (len(conditions), -1, 0)], np.intp)
        self._conditions = np.array(conditions, np.intp).reshape(-1, 2)
        self._weights: Array = np.array(weights, dtype)

    def __call__(self, flags: Array, planes: Array, is_valid: Array) -> Array:
        """Return each sum at each position of each field, or 0 where `is_valid` is 0."""
        sums: Array = np.empty((len(self._sum_offsets) - 1, *is_valid.shape), self.dtype)
        _sum_of_products.evaluate_sums(
            self._sum_offsets, self._products, self._conditions, self._weights, flags, planes, is_valid, sums
        )
        return sums.reshape(len(sums), is_valid.size)


def select_sum_dtype(sums: Sequence[SumOfProducts]) -> type:
    """Return int16 if every sum is an integer in its range, and otherwise float64."""
    for weights in sums:
        is_integer = all(
            product.plane_index < 0 and weight == int(weight) for product, weight in weights.items()
        )
        if not is_integer or sum(map(abs, weights.values())) >= 2**15:
            return np.float64
    return np.int16
