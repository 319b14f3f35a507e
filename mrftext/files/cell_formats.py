"""Read values from text or a workbook, as a grid or as a table with a line for each site."""

import math
from copy import replace
from pathlib import Path

import numpy as np
lazy import pandas as pd

from mrftext.files.cell_parsing import parse_cell, parse_cells
from mrftext.files.cells import Cells
from mrftext.files.coordinates import find_coordinate_pair
from mrftext.files.delimited import split_text
from mrftext.files.delimited.sampling import sample_text
from mrftext.files.grids import parse_grid
from mrftext.files.grids.blocks import parse_blocks
from mrftext.files.grids.classes import get_text_class
from mrftext.files.grids.gslib import GslibHeader, parse_gslib_grid, parse_gslib_header, split_gslib_rows
from mrftext.files.long_tables import (
    create_default_header,
    has_coordinates,
    is_table_of_classes,
    parse_long_table,
    reject_ambiguous_layout,
)
from mrftext.files.options import ReadOptions
from mrftext.files.shapes import apply_shape
from mrftext.files.sources import read_source
from mrftext.files.tables import parse_table
from mrftext.files.tables.large_tables import parse_large_table
from mrftext.files.thresholding import LocatedValues


def read_cell_values(path: Path, options: ReadOptions, is_binary: bool) -> LocatedValues:
    """Return the values of a file that is not a raster or an array."""
    source = read_source(path, options.sheet, options.encoding)
    if isinstance(source, str) and (header := parse_gslib_header(source)):
        return _parse_gslib(split_gslib_rows(source, header), header, options)
    if options.variable is not None:
        raise ValueError("variable applies to a GSLIB or .npz file; for a table, set response (--response)")
    if isinstance(source, str):
        has_header = None if options.is_grid == options.is_table else options.is_table
        if (table := _parse_large_table(source, has_header, options)) is not None:
            return _parse_sites(table, options)
        source = split_text(source, has_header, None if options.shape is None else math.prod(options.shape))
    if _is_table(source, options):
        return _parse_sites(parse_table(source, create_default_header(source, options.coords)), options)
    if not options.is_grid:
        reject_ambiguous_layout(source)
    return _parse_grids(source, options, is_binary)


def _is_table(cells: Cells, options: ReadOptions) -> bool:
    """Return whether `cells` have a line for each site."""
    if options.is_table or options.is_grid:
        return options.is_table
    return has_coordinates(cells) or (
        options.positive is not None
        and is_table_of_classes(cells, get_text_class(options.positive) is not None)
    )


def _parse_large_table(text: str, has_header: bool | None, options: ReadOptions) -> pd.DataFrame | None:
    """Return the table if `text` is a long, regular one, and otherwise None."""
    sample = None if options.is_grid else sample_text(text, has_header)
    if sample is None or not _is_table(sample.cells, options):
        return None
    return parse_large_table(sample, create_default_header(sample.cells, options.coords))


def _parse_sites(table: pd.DataFrame, options: ReadOptions) -> LocatedValues:
    """Return the grid of a table with a line for each site."""
    return parse_long_table(table, options.coords, options.response, options.positive, options.missing)


def _parse_gslib(cells: Cells, header: GslibHeader, options: ReadOptions) -> LocatedValues:
    """Return a variable of a GSLIB file, which is a grid unless it has coordinates."""
    if options.is_table or (not options.is_grid and find_coordinate_pair(header.names)):
        table_options = replace(options, response=options.response or options.variable)
        return _parse_sites(parse_table(cells, header.names), table_options)
    located = parse_gslib_grid(cells, header, options.variable, options.shape)
    return located.mask_missing(options.missing).select_class(options.positive)


def _parse_grids(cells: Cells, options: ReadOptions, is_binary: bool) -> LocatedValues:
    """Return the grid, the stack of grids or the reshaped column in `cells`."""
    text_class = get_text_class(options.positive)
    shape = options.shape
    if text_class is not None and options.missing is not None:
        is_missing = parse_cells(cells.text, allow_booleans=False) == options.missing
        cells = cells._replace(text=np.where(is_missing, "NA", cells.text))

    def parse_block(block: Cells) -> LocatedValues:
        is_unlabelled = shape is not None and _is_unlabelled_vector(block, math.prod(shape))
        labels = options.labels or ("none" if is_unlabelled else None)
        located = parse_grid(block, is_binary and options.positive is None, labels, options.blank, text_class)
        return apply_shape(located, shape)

    if shape is not None and (options.grids == "merge" or cells.text.size < 2 * math.prod(shape)):
        located = parse_block(cells)
    else:
        located = parse_blocks(cells, parse_block, options.grids, options.blank)
    if text_class is None:
        return located.mask_missing(options.missing).select_class(options.positive)
    if not (located.values == 1).any():
        label_list = ", ".join(map(repr, pd.unique(cells.text[::-1, ::-1].ravel())[:6]))
        raise ValueError(f"no site has the class positive={text_class!r}; the cells include {label_list}")
    return located


def _is_unlabelled_vector(cells: Cells, value_count: int) -> bool:
    """Return whether `cells` are a column or row that starts with a value, and has no cell to spare."""
    is_vector = 1 in cells.text.shape and np.count_nonzero(cells.text != "") != value_count + 1
    return is_vector and not math.isinf(parse_cell(cells.text[0, 0]))
