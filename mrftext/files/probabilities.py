"""Encode a map of probabilities, in a form that `read_values` reads back."""

import io
import os
from pathlib import Path

import numpy as np

from mrftext._arguments import Array
from mrftext.files.rasters.images import encode_probability_png
from mrftext.files.writing import TIFF_SUFFIXES, encode_geotiff, validate_output

PROBABILITY_SUFFIXES = (".png", ".csv", ".npy", *TIFF_SUFFIXES)


def encode_probabilities(
    path: Path, probabilities: Array, like: str | os.PathLike[str] | None = None
) -> bytes:
    """Encode as CSV, ``.npy``, a GeoTIFF positioned as `like`, or a PNG image with black for 1."""
    suffix = validate_output(path, PROBABILITY_SUFFIXES, like)
    if suffix in TIFF_SUFFIXES:
        return encode_geotiff(path, probabilities, like, is_binary=False)
    if suffix == ".png":
        return encode_probability_png(probabilities)
    buffer = io.BytesIO()
    if suffix == ".csv":
        np.savetxt(buffer, probabilities, "%.6f", ",")
    else:
        np.save(buffer, probabilities)
    return buffer.getvalue()
