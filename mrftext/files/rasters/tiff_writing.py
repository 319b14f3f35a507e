"""Encode a field, a stack or a map of probabilities as a GeoTIFF, with rasterio."""

import numpy as np
lazy from rasterio.crs import CRS
lazy from rasterio.io import MemoryFile

from mrftext._arguments import Array
from mrftext.files.limits import check_raster_shape
from mrftext.files.rasters.datasets import isolate_gdal
from mrftext.files.rasters.georeferencing import Georeferencing
from mrftext.files.rasters.tiff import STACK_TAG

_FIELD_NO_DATA_VALUE = 255


def encode_tiff(values: Array, georeferencing: Georeferencing | None, is_binary: bool) -> bytes:
    """Return a compressed TIFF file with a band for each field: of bytes if `is_binary`, or else of floats.

    The rows and columns are stored in the order that `georeferencing` describes, so that they align with
    those of its raster. There is always a no-data value, which tells the reader that these are numbers.
    """
    if values.ndim not in (2, 3):
        raise ValueError(
            f"a TIFF file holds rows and columns, not an array of shape {values.shape}; use .npy for a graph"
        )
    georeferencing = georeferencing or Georeferencing(values.shape[-2:])
    orientation = georeferencing.find_orientation()
    bands = orientation.convert_to_stored_order(values if values.ndim == 3 else values[np.newaxis])
    if bands.shape[1:] != georeferencing.shape:
        expected_shape = georeferencing.shape[:: -1 if orientation.is_transposed else 1]
        raise ValueError(f"the field has shape {values.shape[-2:]}, but like has shape {expected_shape}")
    check_raster_shape(len(bands), georeferencing.shape)
    if is_binary:
        bands = np.where(np.isnan(bands), np.uint8(_FIELD_NO_DATA_VALUE), bands).astype(np.uint8)
    with isolate_gdal(), MemoryFile() as file:
        crs = georeferencing.crs
        with file.open(
            driver="GTiff",
            count=len(bands),
            height=bands.shape[1],
            width=bands.shape[2],
            dtype=bands.dtype,
            nodata=_FIELD_NO_DATA_VALUE if is_binary else np.nan,
            transform=georeferencing.transform,
            crs=CRS.from_wkt(crs) if isinstance(crs, str) else crs,
            gcps=georeferencing.gcps,
            photometric="minisblack",
            interleave="band",
            compress="deflate",
        ) as dataset:
            if values.ndim == 3:
                dataset.update_tags(**{STACK_TAG: "YES"})
            dataset.write(bands)
        return bytes(file.read())
