"""Read a shapefile, a GeoPackage or a GeoJSON file as a GeoDataFrame.

GDAL has drivers that open other paths and URLs, and pyogrio cannot restrict them. So GDAL is given only a
local file that has the signature of a shapefile or a GeoPackage. GeoJSON does not reach it at all, since
its driver downloads a coordinate system that is given as a link.
"""

import json
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy import geopandas
lazy import pyogrio
lazy from pyogrio.errors import DataLayerError, DataSourceError
lazy from pyogrio.util import vsi_path
lazy from pyproj.exceptions import CRSError
lazy from shapely.errors import ShapelyError

from mrftext.files.cells import prefix_errors_with_path
from mrftext.files.text import read_text

_SIGNATURES = {".shp": b"\0\0\x27\x0a", ".gpkg": b"SQLite format 3\0"}
_GEOJSON_SUFFIXES = (".geojson", ".json")
_UNSUPPORTED_SUFFIXES = (".kml", ".kmz", ".gml", ".fgb", ".gdb", ".topojson", ".mif", ".vrt")


def is_vector_file(path: Path) -> bool:
    """Return whether `path` names a vector format, even one that `read_vector_file` rejects."""
    suffix = path.suffix.lower()
    if suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith(".shp") for name in archive.namelist())
    return suffix in (*_SIGNATURES, *_GEOJSON_SUFFIXES, *_UNSUPPORTED_SUFFIXES)


def read_vector_file(path: Path, layer: str | None, encoding: str | None) -> Any:
    """Return the features of `path`. `layer` applies to a GeoPackage, and `encoding` to a shapefile."""
    suffix = path.suffix.lower()
    with prefix_errors_with_path(path):
        if suffix == ".zip":
            raise ValueError("the archive contains a shapefile; extract it, and give the .shp file")
        if suffix in _UNSUPPORTED_SUFFIXES:
            raise ValueError(f"the {suffix} format is not supported; use a GeoPackage, shapefile or GeoJSON")
        with path.open("rb") as file:
            signature = file.read(16)
        if find_spec("geopandas") is None:
            raise ImportError(
                f"{path}: polygon files require the extra geo; in your clone of mrftext, run: "
                'pip install -e ".[geo]"'
            )
        if suffix in _GEOJSON_SUFFIXES:
            return _parse_geojson(read_text(path))
        if not signature.startswith(_SIGNATURES[suffix]):
            raise ValueError(f"the file does not have the signature of the {suffix} format")
        try:
            return _read_geopackage(path, layer) if suffix == ".gpkg" else _read_shapefile(path, encoding)
        except (DataSourceError, DataLayerError, ShapelyError) as error:
            raise ValueError(f"the file is corrupt ({error})") from None


def _read_shapefile(path: Path, encoding: str | None) -> Any:
    if vsi_path(path.absolute()) != str(path.absolute()):
        raise ValueError("pyogrio parses a ! or ; in a shapefile's path as part of a URL; rename it")
    for suffix in (".shx", ".dbf"):
        if not any(path.with_suffix(variant).exists() for variant in (suffix, suffix.upper())):
            raise ValueError(f"a shapefile needs {path.with_suffix(suffix).name} in the same directory")
    try:
        return pyogrio.read_dataframe(path.absolute(), encoding=encoding)
    except UnicodeDecodeError, LookupError:
        raise ValueError(
            f"the attributes are not in {encoding or 'UTF-8'}; set encoding (--encoding)"
        ) from None


def _read_geopackage(path: Path, layer: str | None) -> Any:
    source = f'GPKG:"{path.absolute().as_posix()}"'  # the prefix selects the driver
    names = [name for name, geometry_type in pyogrio.list_layers(source) if geometry_type]
    if not names:
        raise ValueError("the GeoPackage has no vector layer")
    if layer not in names and (layer is not None or len(names) > 1):
        raise ValueError(f"set layer (--layer) to one of the file's layers: {', '.join(names)}")
    return pyogrio.read_dataframe(source, layer=layer or names[0])


def _parse_geojson(text: str) -> Any:
    """Return the features in `text`, with their ids as the column "id" unless a property has that name."""
    try:
        collection = json.loads(text)
        features = collection["features"]
        crs_name = (collection.get("crs") or {}).get("properties", {}).get("name", "OGC:CRS84")
        frame = geopandas.GeoDataFrame.from_features(features, crs_name)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        CRSError,
        ShapelyError,
    ) as error:
        raise ValueError(f"the file is not a GeoJSON FeatureCollection ({error!r})") from None
    if "id" not in frame and all("id" in feature for feature in features):
        frame["id"] = [feature["id"] for feature in features]
    return frame
