"""Parse a file that may hold several grids of one shape, separated by blank lines."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from mrftext.files.cell_parsing import is_prose
from mrftext.files.cells import Cells
from mrftext.files.grids.labels import are_consecutive
from mrftext.files.shapes import format_shape
from mrftext.files.thresholding import LocatedValues


def parse_blocks(
    cells: Cells, parse_block: Callable[[Cells], LocatedValues], grids: str | None, blank: str | None
) -> LocatedValues:
    """Return one grid or a stack, as the option `grids` selects. `parse_block` parses a single grid."""
    blocks = _split_blocks(cells, splits_at_empty_rows=blank is None, is_stack=grids == "stack")
    if grids != "stack" and not _have_equal_sizes(blocks):
        return parse_block(cells)
    parsed_blocks = [parse_block(block) for block in blocks]
    first_shape = parsed_blocks[0].values.shape
    for block, located in zip(blocks, parsed_blocks):
        if located.values.shape != first_shape:
            if grids != "stack":
                return parse_block(cells)
            raise ValueError(
                f"grids='stack' needs grids of one shape, but the first is {format_shape(first_shape)} and "
                f"the one from line {block.line_numbers[0]} is {format_shape(located.values.shape)}"
            )
    if grids is None:
        has_empty_rows = (cells.text == "").all(axis=1).any()
        raise ValueError(
            f"the file has {len(blocks)} grids of {format_shape(first_shape)} separated by blank lines, the "
            f"second from line {blocks[1].line_numbers[0]}; set grids (--grids) to stack for separate "
            "fields, or to merge for one map"
            + ", or blank (--blank) to unobserved if the empty cells are sites"
            * bool(has_empty_rows)
        )
    values = np.stack([located.values for located in parsed_blocks])

    def format_location(index: list[int]) -> str:
        block_index, *site_index = (
            index if grids == "stack" else [*divmod(index[0], first_shape[0]), index[1]]
        )
        return parsed_blocks[block_index].format_location(site_index)

    if grids == "stack":
        return LocatedValues(values, format_location)
    return LocatedValues(np.concatenate(values), format_location)


def _split_blocks(cells: Cells, splits_at_empty_rows: bool, is_stack: bool) -> list[Cells]:
    """Return the runs of rows between blank lines, without their titles."""
    line_numbers = np.array(cells.line_numbers)
    is_empty = np.array([splits_at_empty_rows and not any(row) for row in cells.text])
    rows = np.flatnonzero(~is_empty)
    blank_line_numbers = np.union1d(cells.blank_line_numbers, line_numbers[is_empty])
    gap_sizes = np.diff(np.searchsorted(blank_line_numbers, line_numbers[rows]))
    if not gap_sizes.any():
        return [cells]
    # If a blank line follows every row, only longer runs of blank lines separate grids.
    is_boundary = gap_sizes > gap_sizes.min()
    if is_stack and not is_boundary.any():
        is_boundary = gap_sizes > 0
    boundaries = [0, *np.flatnonzero(is_boundary) + 1, len(rows)]
    blocks = [cells.select_rows(rows[start], rows[stop - 1] + 1) for start, stop in pairwise(boundaries)]
    return [block.strip_titles_and_footnotes() for block in blocks]


def _have_equal_sizes(blocks: list[Cells]) -> bool:
    """Return whether there are several blocks with the same number of rows, which is at least two."""
    first_size, *other_sizes = (len(block.text) for block in blocks)
    if len(set(other_sizes)) != 1 or other_sizes[0] < 2:
        return False
    first_row = blocks[0].text[0].tolist()
    has_header = is_prose(" ".join(first_row)) or (len(first_row) > 2 and are_consecutive(first_row[1:]))
    return first_size == other_sizes[0] or (has_header and first_size == other_sizes[0] + 1)
