"""Name the format of a file that would otherwise be parsed as delimited text, and say how to convert it."""

import re

#: The number of leading bytes or characters that identify a format.
PREFIX_LENGTH = 4096

_EXPORT_RASTER = "which is not supported; convert it to GeoTIFF, as with gdal_translate"
_EXPORT_CSV = "which is not supported; export the data as CSV"
_EXPORT_PNG = "which is not supported; convert it to PNG"
_EXTRACT = "which is not supported; extract the file to read"
_FIT_POLYGONS = "not a grid or a plain table; fit its polygons as a survey, with contiguity (--contiguity)"
_USE_AS_ADJACENCY = "not a field or a table; pass it as the adjacency (--adjacency) of a survey"

#: For each format: a pattern that matches the start of the file, a name, and the end of the message.
_BINARY_FORMATS = [
    (rb"CDF[\x01\x02\x05]", "a NetCDF file", _EXPORT_RASTER),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT_CSV),
    (rb"\x89HDF\r\n", "an HDF5 or NetCDF-4 file", _EXPORT_RASTER),
    (rb"\x0e\x03\x13\x01", "an HDF4 file", _EXPORT_RASTER),
    (rb"GRIB.{3}[\x01\x02]", "a GRIB file", _EXPORT_RASTER),
    (rb"EHFA_HEADER_TAG", "an ERDAS Imagine raster", _EXPORT_RASTER),
    (rb"DSAA\s|DS[BR]B.{0,3}\x00", "a Surfer grid", _EXPORT_RASTER),
    (rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51", "a JPEG 2000 image", _EXPORT_RASTER),
    (rb"RIFF.{4}WEBP", "a WebP image", _EXPORT_PNG),
    (rb"\x00.{3}ftyp", "a HEIF or AVIF image, or a video", _EXPORT_PNG),
    (rb"RD[ABX][23]\n|[BX]\n\x00\x00\x00|A\n[23]\n\d{6}\n", "an R data file (RDS or RData)", _EXPORT_CSV),
    (rb"PAR1\x15", "a Parquet file", _EXPORT_CSV),
    (rb"ARROW1\x00|FEA1\x00", "a Feather or Arrow file", _EXPORT_CSV),
    (rb"<stata_dta>", "a Stata file", _EXPORT_CSV),
    (rb"\$FL[23]@", "an SPSS file", _EXPORT_CSV),
    (rb"\x00{12}\xc2\xea\x81\x60", "a SAS file", _EXPORT_CSV),
    (rb"\x00\x01\x00\x00Standard (Jet|ACE)", "an Access database", _EXPORT_CSV),
    (rb"[\x03\x83].[\x01-\x0c][\x01-\x1f].{8}\x00\x00", "a dBASE table", _EXPORT_CSV),
    (rb"\x80[\x02-\x05]", "a Python pickle", _EXPORT_CSV),
    (rb"%PDF-", "a PDF document", _EXPORT_CSV),
    (rb"\x00\x00\x27\x0a", "a shapefile", _FIT_POLYGONS),
    (rb"SQLite format 3\x00.{52}GP", "a GeoPackage", f"{_FIT_POLYGONS}, or convert its raster to GeoTIFF"),
    (rb"SQLite format 3\x00", "an SQLite database", _EXPORT_CSV),
    (rb".{257}ustar[\x00 ]", "a tar archive", _EXTRACT),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _EXTRACT),
    (rb"Rar!\x1a", "a RAR archive", _EXTRACT),
    (
        rb"\x93NUMPY|\x89PNG|II[*+]\x00|MM\x00[*+]|GIF8[79]a|\xff\xd8\xff",
        "an image or a NumPy array",
        "not text or a workbook; decompress it if it is compressed, and read it as a field",
    ),
]
_TEXT_FORMATS = [
    (r'\{.*"type"\s*:\s*"(Feature|(Multi)?Polygon)', "GeoJSON", _FIT_POLYGONS),
    (r'\{\s*"|\[\s*[\[{"]|\[\s*(-?[\d.]+|true|false|null)\s*,\s*[^\s\]]', "JSON", _EXPORT_CSV),
    (r"\{\\rtf", "an RTF document", "which is not supported; save it as plain text"),
    (r"(<\?xml.*)?<VRTDataset", "a GDAL virtual raster (VRT)", _EXPORT_RASTER),
    (r"(<\?xml.*)?<kml\b", "KML", _EXPORT_CSV),
    (r"(<\?xml.*)?<svg\b", "an SVG image", _EXPORT_PNG),
    (r"(?i:(<\?xml.*)?<(!doctype html|html|table|head|body|meta|div)[\s>])", "HTML", _EXPORT_CSV),
    (r"<\?xml|<!--|<([\w:]+)[\s>].*</\w", "XML", _EXPORT_CSV),
    (r"%%MatrixMarket", "a Matrix Market file", _EXPORT_CSV),
    (r"(%[^\n]*\n\s*)*(?i:@relation)\s", "an ARFF file", _EXPORT_CSV),
    (r"# vtk DataFile", "a VTK file", _EXPORT_CSV),
    (r"north:\s*\S+\s+south:", "a GRASS ASCII raster", _EXPORT_RASTER),
    (r"ENVI\s*\n", "the header of an ENVI raster", _EXPORT_RASTER),
    (r"(PROJ|GEOG)CR?S\[", "a projection file", "which has no values; read the file that it accompanies"),
    (r"structure\(", "R source code", _EXPORT_CSV),
    (
        r"0 \d+ [^\W\d]\S* [^\W\d]\S*\s*\n(\S+ +\S+ +[\d.]+ *\n){2}",
        "a GWT weights file",
        "which is not supported; save the neighbours as GAL",
    ),
]


def reject_binary_format(prefix: bytes) -> None:
    """Raise if `prefix`, the start of the decompressed contents, identifies a format that is not text."""
    for pattern, name, remedy in _BINARY_FORMATS:
        if re.match(pattern, prefix, re.DOTALL):
            raise ValueError(f"the file is {name}, {remedy}")


def reject_text_format(prefix: str) -> None:
    """Raise if `prefix`, the start of the text, identifies a format other than delimited text."""
    prefix = prefix.lstrip()
    for pattern, name, remedy in _TEXT_FORMATS:
        if re.match(pattern, prefix, re.DOTALL):
            raise ValueError(f"the file is {name}, {remedy}")
    if _is_gal(prefix):
        raise ValueError(f"the file is a GAL neighbour list, {_USE_AS_ADJACENCY}")


def _is_gal(prefix: str) -> bool:
    """Return whether a site count is followed by pairs of lines: "id count", and that many neighbours."""
    header = re.match(r"(?:0 +(\d+) +[^\W\d].*|([1-9]\d*)) *\n", prefix)
    if header is None:
        return False
    record_count = min(int(header[1] or header[2]), 10)
    lines = [line.split() for line in prefix[header.end() :].split("\n")]
    records = list(zip(lines[::2], lines[1::2]))[:record_count]
    return len(records) == record_count > 1 and all(
        site[1:] == [str(len(neighbours))] for site, neighbours in records
    )
