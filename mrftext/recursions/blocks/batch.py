"""The form in which every layout passes blocks to a diagram (book: *Block pseudo-likelihood*)."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
lazy from scipy.sparse import csr_array

from mrftext._arguments import Array
from mrftext.recursions.blocks.decision_diagram import DecisionDiagram
from mrftext.recursions.blocks.sum_of_products import CompiledSums, SumOfProducts
from mrftext.theory.fields import Fields


class _Digit(NamedTuple):
    """The encoding of one column, whose value is ``(digit + minimum) * step + constant``."""

    radix_weight: int
    radix: int
    minimum: int
    step: int
    constant: int


class MixedRadixEncoder:
    """Packs integer columns into one key, as the digits of a mixed-radix number.

    The key is linear in the columns, so it is itself a sum of products, and the columns need be
    computed only for the keys that occur.

    Attributes
    ----------
    key_count : int
        The number of possible keys, which also bounds their absolute values.
    """

    def __init__(self, columns: Sequence[SumOfProducts]) -> None:
        self._digits = []
        self.key_count = 1
        self._key: SumOfProducts = defaultdict(int)
        for column in columns:
            constant = sum(int(weight) for product, weight in column.items() if not product.conditions)
            weights = {product: int(weight) for product, weight in column.items() if product.conditions}
            step = math.gcd(*weights.values())
            minimum = sum(min(weight, 0) for weight in weights.values()) // step
            radix = sum(map(abs, weights.values())) // step + 1
            for product, weight in weights.items():
                self._key[product] += weight // step * self.key_count
            self._digits.append(_Digit(self.key_count, radix, minimum, step, constant))
            self.key_count *= radix

    def compile_key(self) -> CompiledSums:
        """Return the sum that computes the key. `key_count` must be below 2^63."""
        dtype = np.int16 if self.key_count < 2**15 else np.int32 if self.key_count < 2**31 else np.int64
        return CompiledSums([self._key], dtype)

    def decode_keys(self, keys: Array) -> Array:
        """Return the columns that `keys` encode, as ``[column, key]``."""
        columns = np.empty((len(self._digits), len(keys)), np.int16)
        dividend = keys - sum(digit.radix_weight * digit.minimum for digit in self._digits)
        for column, digit in zip(columns, self._digits):
            quotient = dividend // digit.radix
            column[:] = (dividend - quotient * digit.radix + digit.minimum) * digit.step + digit.constant
            dividend = quotient
        return columns


@dataclass(frozen=True)
class BlockBatch:
    """Blocks that share a diagram. The last axis of each array runs over fields, then blocks.

    Attributes
    ----------
    diagram : DecisionDiagram
    encoder : MixedRadixEncoder or None
    boundaries : ndarray
        The dependence of each block on its boundary: its key if there is an `encoder`, or else its columns.
    observed_statistics : ndarray, shape (statistic_count, block_count)
        The part of each statistic that involves the block, or 0 if the block is not valid.
    is_valid : ndarray of uint8
        Whether the block is a term of the objective.
    field_indices : range
        The fields that the blocks belong to.
    tile_indices : ndarray of int or None
        The tile of each block of one field. It may be None unless `needs_tiles` was set.
    dropped_count : int
        The number of blocks that are not valid because they touch an unobserved site.
    padding_count : int
        The number of cells of valid blocks that are not free sites. The diagram sums over both states of
        each, which adds log 2 to the log partition function.
    """

    diagram: DecisionDiagram
    encoder: MixedRadixEncoder | None
    boundaries: Array
    observed_statistics: Array
    is_valid: Array
    field_indices: range
    tile_indices: Array | None
    dropped_count: int = 0
    padding_count: int = 0


class BlockLayout(Protocol):
    """A set of blocks, which is the same for every field.

    Attributes
    ----------
    statistic_count : int
    max_block_size : int
        The number of sites in the largest block.
    """

    statistic_count: int
    max_block_size: int

    def iterate_batches(self, fields: Fields, needs_tiles: bool = False) -> Iterator[BlockBatch]:
        """Yield every block of every field, with its `tile_indices` if `needs_tiles`."""

    def build_tile_adjacency(self) -> csr_array:
        """Return a 0/1 matrix on *tiles*, which are sets of blocks: 0 where no clique links two tiles."""
