"""A small map, and a function that writes arrays as GeoTIFF files with rasterio."""

import warnings

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning

#: No reflection or rotation maps this field to itself or to its complement.
FIELD = np.array([[1, 0, 0, 0, 1], [1, 1, 0, 0, 0]], dtype=np.int8)
MASK = np.array([[0, 1, 0, 0, 0], [0, 0, 0, 0, 1]], dtype=bool)
INCOMPLETE_FIELD = np.where(MASK, np.nan, FIELD)
LABELS = np.array([[0, 1, 2, 3, 3], [2, 2, 0, 1, 0]], dtype=np.uint8)
NORTH_UP = Affine(50, 0, 400_000, 0, -50, 6_500_000)
SOUTH_UP = Affine(50, 0, 400_000, 0, 50, 6_499_900)


def write_geotiff(path, values, *, mask=None, configure=None, **profile):
    """Write `values` with an internal `mask`, call `configure` on the open dataset, and return `path`."""
    bands = values if values.ndim == 3 else values[np.newaxis]
    count, height, width = bands.shape
    profile = {"driver": "GTiff", "transform": NORTH_UP, "crs": "EPSG:32633", "dtype": bands.dtype} | profile
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(path, "w", count=count, height=height, width=width, **profile) as dataset,
    ):
        if configure is not None:
            configure(dataset)
        dataset.write(bands)
        if mask is not None:
            dataset.write_mask(~mask)
    return path
