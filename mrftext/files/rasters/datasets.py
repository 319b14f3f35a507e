"""Open one raster with rasterio, such that GDAL opens no other path and no network address.

GDAL is given one driver and a byte range of one local file. Its search for sidecars is disabled, because
their contents could name another dataset. `sidecars` reads those that affect the values.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
lazy import rasterio
lazy from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from mrftext._arguments import Array
from mrftext.files import limits

_GDAL_OPTIONS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": "NO"}


@contextmanager
def isolate_gdal() -> Iterator[None]:
    """Disable GDAL's search for sidecars, and convert its exceptions to ValueError."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.Env(**_GDAL_OPTIONS),
        ):
            yield
    except (RasterioError, CRSError) as error:
        reason = error.__cause__ or error
        raise ValueError(f"the raster is corrupt, or in a form that GDAL cannot read ({reason})") from None


@contextmanager
def open_tiff_page(path: Path, page_offset: int) -> Iterator[Any]:
    """Yield the dataset of the page whose directory is at byte `page_offset`, if it is within the limits."""
    # "/./" keeps a local directory such as /vsizip from selecting one of GDAL's virtual file systems.
    local_name = str(path.absolute()).replace("/vsi", "/./vsi")
    # For a GTIFF_DIR name, GDAL ignores EMPTY_DIR, but it never searches for the sidecars of a subfile.
    name = f"GTIFF_DIR:off:{page_offset}:/vsisubfile/0_{path.stat().st_size},{local_name}"
    with isolate_gdal(), rasterio.open(name, mode="r", driver="GTiff") as dataset:
        # GDAL opens this path, with any driver, when it searches for a mask or an overview.
        if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS") is not None:
            raise ValueError("the raster's OVERVIEW_FILE metadata names another file; remove that item")
        if dataset.dtypes[0].startswith("complex"):
            raise ValueError(f"the raster has dtype {dataset.dtypes[0]}, but must contain real numbers")
        limits.check_raster_shape(dataset.count, dataset.shape)
        item_size = np.dtype(dataset.dtypes[0]).itemsize
        limits.check_tile_padding(dataset.shape, dataset.block_shapes[0], dataset.count * item_size)
        yield dataset


def find_no_data(values: Array, no_data_value: float | None) -> Array | None:
    """Return the mask of `values` that equal `no_data_value`, or None if that is None or NaN."""
    if no_data_value is None or np.isnan(no_data_value):
        return None
    if values.dtype.kind != "f":
        # Comparison with a Python int does not convert the array to float.
        is_exact_integer = float(no_data_value).is_integer() and abs(no_data_value) < 2**53
        return values == (int(no_data_value) if is_exact_integer else no_data_value)
    if abs(no_data_value) < 1e30:
        return values == no_data_value
    # Programs round the largest float to different numbers of digits in the header and in the cells.
    with np.errstate(over="ignore", invalid="ignore"):
        return np.isclose(values, np.float64(no_data_value), rtol=1e-5, atol=0)


def combine_masks(shape: tuple[int, ...], *masks: Array | None) -> Array | None:
    """Return the union of the `masks` that are not None, broadcast to `shape`, or None if all are None."""
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return None if union is None else np.broadcast_to(union, shape)
