"""Validate a choice of blocks, and select their layout (book: *Block pseudo-likelihood*)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mrftext._arguments import Array, validate_integer
from mrftext.recursions.blocks.batch import BlockLayout
from mrftext.recursions.blocks.single_site import SingleSiteBlocks
from mrftext.recursions.blocks.site_groups import SiteGroupBlocks
from mrftext.recursions.blocks.sliding_window import SlidingWindowBlocks
from mrftext.theory.lattice import Lattice
from mrftext.theory.polynomial import Polynomial
from mrftext.theory.sites import Sites

#: A side length, a pair ``(rows, columns)``, or a list of groups of sites.
type Block = int | tuple[int, int] | Sequence[Any]
#: A shape, or the flat site indices of each group.
type ValidatedBlock = tuple[int, int] | list[Array]


def validate_block(block: Block, sites: Sites) -> ValidatedBlock:
    """Check `block`, and return it as a shape or as arrays of flat site indices."""
    if not hasattr(block, "__len__"):
        block = (validate_integer("block", block, 1),) * 2
    assert not isinstance(block, int)
    if len(block) == 2 and not any(hasattr(side, "__len__") for side in block):
        row_count, column_count = (validate_integer("each side of a block", side, 1) for side in block)
        if not isinstance(sites, Lattice):
            if row_count * column_count > 1:
                raise ValueError(
                    f"a {row_count}×{column_count} block needs a lattice; on a graph, give block as a list "
                    "of groups of sites"
                )
        elif row_count > sites.shape[0] or column_count > sites.shape[1]:
            raise ValueError(f"a {row_count}×{column_count} block does not fit on {sites}")
        return row_count, column_count
    return [_validate_group(group, sites) for group in block]


def create_block_layout(statistics: Sequence[Polynomial], block: ValidatedBlock) -> BlockLayout:
    """Return the layout of `block`, for `statistics` that share their sites."""
    sites = statistics[0].sites
    if isinstance(block, list):
        return SiteGroupBlocks(statistics, block)
    if isinstance(sites, Lattice):
        return SlidingWindowBlocks(sites, statistics, block)
    return SingleSiteBlocks(statistics)


def _validate_group(group: Any, sites: Sites) -> Array:
    """Return the sorted flat indices of a group that is given as indices, coordinates or a mask."""
    members = np.asarray(sorted(group) if isinstance(group, set | frozenset) else group)
    if members.shape == sites.shape and members.dtype == bool:
        return np.flatnonzero(members)
    has_valid_shape = members.ndim > 0 and members.shape[1:] in ((), (len(sites.shape),))
    if members.dtype.kind not in "iu" or not has_valid_shape:
        raise ValueError(
            "block must be a side length, a pair (rows, columns), or a list of groups, each a list of site "
            f"indices or of (row, column) pairs; one group is {group!r}"
        )
    limits = math.prod(sites.shape) if members.ndim == 1 else np.array(sites.shape)
    if ((members < 0) | (members >= limits)).any():
        raise ValueError(f"the group {members.tolist()} in block has a site that is not in {sites}")
    return np.unique(members if members.ndim == 1 else np.ravel_multi_index(tuple(members.T), sites.shape))
