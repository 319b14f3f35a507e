"""Rasters in formats that GDAL writes, but that are not supported, are refused by name."""

import pytest
import rasterio.shutil
from raster_files import LABELS, write_geotiff

from mrftext.files import read_values


@pytest.mark.parametrize(
    ("driver", "suffixes", "name"),
    [
        ("ENVI", [".bil", ".hdr"], "ENVI"),
        ("RRASTER", [".grd", ".gri"], "R's raster package"),
        ("RST", [".rst", ".rdc"], "Idrisi"),
        ("SAGA", [".sdat", ".sgrd"], "SAGA"),
        ("HFA", [".img"], "ERDAS"),
        ("VRT", [".vrt"], "VRT"),
    ],
)
def test_unsupported_raster_is_named(tmp_path, driver, suffixes, name):
    source_path = write_geotiff(tmp_path / "source.tif", LABELS)
    rasterio.shutil.copy(source_path, tmp_path / f"map{suffixes[0]}", driver=driver)
    for suffix in suffixes:
        with pytest.raises(ValueError, match=f"the file is .*{name}.*convert it to GeoTIFF"):
            read_values(tmp_path / f"map{suffix}")
