"""Name the unsupported rasters that consist of a text header and a binary file with no signature."""

import re
from pathlib import Path

_NAMES_BY_DATA_SUFFIX = {
    **dict.fromkeys([".bil", ".bip", ".bsq"], "an ENVI or ESRI binary raster"),
    ".flt": "an ESRI float grid",
    ".adf": "an ArcInfo binary grid",
    ".gri": "a grid of R's raster package",
    ".rst": "an Idrisi raster",
    ".sdat": "a SAGA grid",
}
_NAMES_BY_HEADER_PATTERN = {
    rb"\[general\]\s": "a grid of R's raster package",
    rb"file format\s*: (?i:idrisi)": "an Idrisi raster",
    rb"NAME\s*=.*\nDATAFORMAT\s*=": "a SAGA grid",
}


def reject_raw_raster(path: Path, signature: bytes) -> None:
    """Raise if the file, whose first bytes are `signature`, is the header or the data of such a raster."""
    is_binary = re.search(rb"[\x00-\x08]", signature) is not None
    name = _NAMES_BY_DATA_SUFFIX.get(path.suffix.lower()) if is_binary else None
    for pattern, header_name in _NAMES_BY_HEADER_PATTERN.items():
        if re.match(pattern, signature, re.DOTALL):
            name = header_name
    if name is not None:
        raise ValueError(
            f"the file is part of {name}, which is not supported; convert it to GeoTIFF, as with "
            "gdal_translate"
        )
