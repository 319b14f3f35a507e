"""Read an ESRI ASCII grid with rasterio.

GDAL reads a cell that is not a number as 0 and ignores surplus cells, so both are checked here.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy from rasterio.io import MemoryFile

from mrftext.files.cell_parsing import parse_cell
from mrftext.files.compression import read_prefix
from mrftext.files.limits import check_array_shape
from mrftext.files.rasters.datasets import combine_masks, find_no_data, isolate_gdal
from mrftext.files.rasters.georeferencing import Georeferencing, get_georeferencing
from mrftext.files.rasters.sidecars import read_projection_file, read_sidecars
from mrftext.files.text import read_text
from mrftext.files.thresholding import LocatedValues

#: The number of leading bytes in which the header is sought.
_PREFIX_BYTES = 1024
_KEY_PATTERN = r"ncols|nrows|[xy]ll(?:corner|center)|cellsize|d[xy]|nodata_value"
_HEADER_PATTERN = re.compile(rf"(?<!\S)(?:(?:{_KEY_PATTERN})[^\S\r\n]+\S+\s+){{2,}}", re.IGNORECASE)
_NON_NUMBER_PATTERN = re.compile(r"(?<!\S)(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?!\S))\S+", re.ASCII)
_NO_DATA_TOKEN_PATTERN = re.compile(r"(?<=nodata_value )\S+")
#: The format's default for NODATA_value, which GDAL does not apply.
_DEFAULT_NO_DATA_VALUE = -9999


def has_esri_header(path: Path) -> bool:
    """Return whether the file, after any decompression, starts with an ESRI header or a title and one."""
    return "ncols" in _read_header(path)


def read_esri_grid(path: Path, encoding: str | None, missing: float | None) -> LocatedValues:
    """Return the values with north on top, and the mask of those that are no-data."""
    with _open_grid(path, encoding) as dataset:
        bands = dataset.read()
        no_data_value = _DEFAULT_NO_DATA_VALUE if dataset.nodata is None else dataset.nodata
        orientation = get_georeferencing(dataset).find_orientation()
        sidecars = read_sidecars(path)
        mask = combine_masks(bands.shape, find_no_data(bands, no_data_value), sidecars.compute_mask(bands))
        bands, mask = sidecars.apply_scaling(bands, mask, dataset, missing)
    return LocatedValues(
        orientation.convert_to_field_order(bands[0]),
        _format_location,
        mask=None if mask is None else orientation.convert_to_field_order(mask[0]),
    )


def read_esri_georeferencing(path: Path) -> Georeferencing:
    """Return the position in the header, with the coordinate system in the grid's sidecars."""
    with _open_grid(path, None) as dataset:
        georeferencing = get_georeferencing(dataset)
    return georeferencing._replace(crs=read_sidecars(path).crs_text or read_projection_file(path))


def _read_header(path: Path) -> str:
    """Return the lower-case header of a file in UTF-16 or a superset of ASCII, or "" if it has none."""
    prefix = read_prefix(path, _PREFIX_BYTES)
    header_match = _HEADER_PATTERN.search(prefix.replace(b"\0", b"").decode("ascii", "ignore"))
    return header_match[0].lower() if header_match else ""


@contextmanager
def _open_grid(path: Path, encoding: str | None) -> Iterator[Any]:
    """Yield a dataset of the decoded text, after checking its size and its cells."""
    # The file may be compressed, so the declared size is checked before the text is read.
    declared_sides = re.findall(r"n(?:cols|rows)\s+\+?(\d+)", _read_header(path))
    check_array_shape(tuple(map(int, declared_sides)) or (0,))
    text = read_text(path, encoding)
    if (header_match := _HEADER_PATTERN.search(text)) is None:
        raise ValueError("the header of the ESRI grid cannot be decoded; set encoding (--encoding)")
    header = re.sub(r"(\S+)\s+(\S+)\s+", r"\1 \2\n", header_match[0].lower())
    no_data_tokens = _NO_DATA_TOKEN_PATTERN.findall(header)
    # GDAL would read a no-data token such as * or NA as 0.
    header = _NO_DATA_TOKEN_PATTERN.sub(lambda match: _normalise_cell(match[0], no_data_tokens), header)
    body = text[header_match.end() :]
    normalised_body = _NON_NUMBER_PATTERN.sub(lambda match: _normalise_cell(match[0], no_data_tokens), body)
    with isolate_gdal(), MemoryFile(f"{header}{normalised_body}\n".encode(), filename="grid.asc") as file:
        try:
            dataset = file.open(driver="AAIGrid", DATATYPE="Float64")
        except OSError as error:
            raise ValueError(
                "the header of an ESRI grid needs ncols, nrows, xllcorner, yllcorner and cellsize, and "
                f"ncols×nrows values must follow it ({str(error).replace(file.name, path.name)})"
            ) from None
        with dataset:
            check_array_shape(dataset.shape)
            _check_cells(body, normalised_body, dataset.shape)
            yield dataset


def _normalise_cell(cell: str, no_data_tokens: list[str]) -> str:
    """Return `cell` as a decimal number, as "nan" if it is missing, or as "inf" if it is invalid."""
    value = parse_cell(cell)
    return "nan" if math.isinf(value) and cell.lower() in no_data_tokens else repr(value)


def _check_cells(body: str, normalised_body: str, shape: tuple[int, int]) -> None:
    """Raise if `body` has an invalid cell, or if its number of cells does not match `shape`."""
    cells = normalised_body.split()
    if "inf" in cells:
        flat_index = cells.index("inf")
        location = _format_location(list(divmod(flat_index, shape[1])))
        cell = body.split()[flat_index][:40]
        raise ValueError(f"{cell!r} at {location} is not a number or the no-data value")
    if len(cells) != math.prod(shape):
        raise ValueError(f"the header declares {shape[0]}×{shape[1]} values, but there are {len(cells):,}")


def _format_location(index: list[int]) -> str:
    """Return the row and column of `index`, counted from 1."""
    return f"row {index[0] + 1}, column {index[1] + 1}"
