"""ESRI ASCII grids, as GDAL writes them and as people edit them."""

import gzip

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from raster_files import FIELD, INCOMPLETE_FIELD, LABELS, NORTH_UP, write_geotiff

from mrftext.files import read_field, read_values, write_field

HEADER = "ncols 5\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n"
CELLS = "1 {0} 0 0 1\n1 1 0 0 {0}\n"


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32", "float64"])
def test_grid_written_by_gdal_round_trips_to_geotiff(tmp_path, dtype):
    path = write_geotiff(tmp_path / "map.asc", LABELS.astype(dtype), driver="AAIGrid", nodata=3)
    assert_array_equal(read_values(path), np.where(LABELS == 3, np.nan, LABELS))
    write_field(tmp_path / "map.tif", FIELD, like=path)
    with rasterio.open(tmp_path / "map.tif") as dataset:
        assert (dataset.transform, dataset.crs.to_epsg()) == (NORTH_UP, 32633)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + CELLS.format(-9999),
        HEADER + CELLS.format("NA"),
        HEADER + "NODATA_value *\n" + CELLS.format("*"),
        HEADER + "NODATA_value nan\n" + CELLS.format("nan"),
        HEADER + "NODATA_value -9,0\n" + CELLS.format("-9,0"),
        "Plot 7\n\n" + HEADER.upper().replace(" ", "\t").replace("\n", "\r\n\r\n") + CELLS.format(-9999),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_edited_grid_parses_to_same_field(tmp_path, text, encoding):
    (tmp_path / "map.asc").write_bytes(text.encode(encoding))
    assert_array_equal(read_field(tmp_path / "map.asc"), INCOMPLETE_FIELD)


def test_compressed_grid(tmp_path):
    (tmp_path / "map.asc.gz").write_bytes(gzip.compress((HEADER + CELLS.format(-9999)).encode()))
    assert_array_equal(read_field(tmp_path / "map.asc.gz"), INCOMPLETE_FIELD)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + CELLS.format("l"), "'l' at row 1, column 2"),
        (HEADER + CELLS.format("1-"), "'1-' at row 1, column 2"),
        (HEADER + CELLS.format("0 0"), "declares 2×5 values, but there are 12"),
        ("ncols 5\nnrows 2\n" + CELLS.format(0), "needs ncols, nrows, xllcorner, yllcorner and cellsize"),
    ],
)
def test_invalid_grid_raises(tmp_path, text, message):
    (tmp_path / "map.asc").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_field(tmp_path / "map.asc")
