"""Sidecars keep their effect on the values, and no raster makes GDAL open another path."""

import os
import subprocess

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from raster_files import FIELD, INCOMPLETE_FIELD, LABELS, MASK, SOUTH_UP, write_geotiff

from mrftext.files import read_field, read_values, write_field

NO_DATA_XML = '<PAMDataset><PAMRasterBand band="1"><NoDataValue>3</NoDataValue></PAMRasterBand></PAMDataset>'


@pytest.fixture
def watched_file(tmp_path):
    """The path of a named pipe, and that of a file that is created once something opens the pipe."""
    if not hasattr(os, "mkfifo"):
        pytest.skip("needs named pipes")
    path = tmp_path / "other.tif"
    os.mkfifo(path)
    marker_path = tmp_path / "opened"
    # A thread would deadlock, because rasterio holds the GIL in some calls that open a file.
    script = 'while true; do { touch "$2"; } > "$1"; done'
    with subprocess.Popen(["sh", "-c", script, "sh", path, marker_path]) as writer:
        yield path, marker_path
        writer.kill()


def format_vrt(source_path):
    return (
        '<VRTDataset rasterXSize="5" rasterYSize="2"><Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI>'
        '</Metadata><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f"<SourceFilename>{source_path}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )


@pytest.mark.parametrize("driver", ["GTiff", "AAIGrid", "PNG"])
def test_no_data_value_in_aux_xml_is_applied(tmp_path, driver):
    path = write_geotiff(tmp_path / "map.dat", LABELS, driver=driver)
    (tmp_path / "map.dat.aux.xml").write_text(NO_DATA_XML)
    assert_array_equal(read_values(path), np.where(LABELS == 3, np.nan, LABELS))


def test_baseline_tiff_takes_georeferencing_from_aux_xml(tmp_path):
    stored = np.nan_to_num(INCOMPLETE_FIELD[::-1], nan=200).astype(np.uint8)
    path = write_geotiff(tmp_path / "map.tif", stored, transform=SOUTH_UP, nodata=200, profile="baseline")
    assert (tmp_path / "map.tif.aux.xml").exists()
    assert_array_equal(read_field(path), INCOMPLETE_FIELD)
    write_field(tmp_path / "output.tif", FIELD, like=path)
    with rasterio.open(tmp_path / "output.tif") as dataset:
        assert (dataset.transform, dataset.crs.to_epsg()) == (SOUTH_UP, 32633)


def test_external_mask_is_applied(tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        path = write_geotiff(tmp_path / "map.tif", FIELD, mask=MASK)
    assert_array_equal(read_field(path), INCOMPLETE_FIELD)
    Image.fromarray(FIELD == 0).save(tmp_path / "map.png")
    (tmp_path / "map.tif.msk").rename(tmp_path / "map.png.msk")
    assert_array_equal(read_field(tmp_path / "map.png"), INCOMPLETE_FIELD)


def test_world_file_gives_orientation_and_keeps_numbers(tmp_path):
    tifffile.imwrite(tmp_path / "map.tif", 50 * LABELS[::-1])
    (tmp_path / "map.tfw").write_text("50\n0\n0\n50\n400025\n6499925\n")
    assert_array_equal(read_values(tmp_path / "map.tif"), 50 * LABELS)


def test_corrupt_sidecar_is_named(tmp_path):
    (tmp_path / "map.tif.aux.xml").write_text(NO_DATA_XML[:-5])
    tifffile.imwrite(tmp_path / "map.tif", FIELD)
    with pytest.raises(ValueError, match=r"cannot read the sidecar map\.tif\.aux\.xml"):
        read_field(tmp_path / "map.tif")


def test_write_field_rejects_only_sidecar_that_changes_values(tmp_path):
    with rasterio.open(write_geotiff(tmp_path / "map.tif", LABELS)) as dataset:
        dataset.stats()
    assert (tmp_path / "map.tif.aux.xml").exists()
    write_field(tmp_path / "map.tif", FIELD)
    (tmp_path / "map.tif.aux.xml").write_text(NO_DATA_XML)
    with pytest.raises(ValueError, match=r"map\.tif\.aux\.xml would override"):
        write_field(tmp_path / "map.tif", 1 - FIELD)
    assert_array_equal(read_field(tmp_path / "map.tif"), FIELD)


def test_overview_sidecars_are_not_followed(tmp_path, watched_file):
    other_path, marker_path = watched_file
    path = write_geotiff(tmp_path / "map.tif", FIELD, mask=MASK)
    (tmp_path / "map.tif.ovr").symlink_to(other_path)
    (tmp_path / "map.tif.aux.xml").write_text(
        f'<PAMDataset><Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{other_path}</MDI></Metadata>'
        "</PAMDataset>"
    )
    assert_array_equal(read_field(path), INCOMPLETE_FIELD)
    assert not marker_path.exists()


@pytest.mark.parametrize(
    "name", ["map.xml", "map.IMD", "map.RPB", "map_rpc.txt", "map.tab", "map.tfw", "map.aux"]
)
def test_gdal_does_not_search_for_sidecars(tmp_path, watched_file, name):
    other_path, marker_path = watched_file
    tifffile.imwrite(tmp_path / "map.tif", FIELD)
    (tmp_path / name).symlink_to(other_path)
    assert_array_equal(read_field(tmp_path / "map.tif"), FIELD)
    assert not marker_path.exists()


def test_overview_path_in_raster_is_not_followed(tmp_path, watched_file):
    other_path, marker_path = watched_file
    metadata = (
        f'<GDALMetadata><Item name="OVERVIEW_FILE" domain="OVERVIEWS">{other_path}</Item></GDALMetadata>'
    )
    tifffile.imwrite(tmp_path / "map.tif", FIELD, extratags=[(42112, "s", 0, metadata, True)])
    with pytest.raises(ValueError, match="names another file"):
        read_field(tmp_path / "map.tif")
    assert not marker_path.exists()


@pytest.mark.parametrize(("name", "message"), [("map.tif", "VRT"), ("map.tif.msk", "sidecar map.tif.msk")])
def test_vrt_source_is_not_opened(tmp_path, watched_file, name, message):
    other_path, marker_path = watched_file
    write_geotiff(tmp_path / "map.tif", FIELD)
    (tmp_path / name).write_text(format_vrt(other_path))
    with pytest.raises(ValueError, match=message):
        read_field(tmp_path / "map.tif")
    assert not marker_path.exists()


def test_virtual_file_system_path_is_not_resolved():
    with rasterio.MemoryFile() as file:
        write_geotiff(file.name, FIELD)
        with pytest.raises(FileNotFoundError):
            read_field(file.name)


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids colons in file names")
@pytest.mark.parametrize("name", ["GTIFF_DIR:1:map.tif", "zip:map.tif", "łąka #1,2?.tif", "vsimem"])
def test_file_name_is_not_parsed_as_connection_string(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_geotiff(tmp_path / "source.tif", FIELD).rename(name)
    write_geotiff(tmp_path / "map.tif", 1 - FIELD)
    assert_array_equal(read_field(name), FIELD)


def format_scaling_xml(scale, offset):
    band = f'<PAMRasterBand band="1"><Offset>{offset}</Offset><Scale>{scale}</Scale></PAMRasterBand>'
    return f"<PAMDataset>{band}</PAMDataset>"


@pytest.mark.parametrize("driver", ["GTiff", "AAIGrid"])
def test_scale_and_offset_in_aux_xml_are_applied(tmp_path, driver):
    path = write_geotiff(tmp_path / "map.dat", LABELS, driver=driver, nodata=3)
    (tmp_path / "map.dat.aux.xml").write_text(format_scaling_xml(0.5, -2))
    with rasterio.open(path) as dataset:
        expected = dataset.read(1, masked=True) * dataset.scales[0] + dataset.offsets[0]
    assert expected.min() == -2
    assert_array_equal(read_values(path), expected.filled(np.nan))
    assert_array_equal(np.isnan(read_values(path, missing=2)), LABELS >= 2)


def test_scale_in_aux_xml_of_image_is_rejected(tmp_path):
    Image.fromarray(LABELS).save(tmp_path / "map.png")
    (tmp_path / "map.png.aux.xml").write_text(format_scaling_xml(0.5, 0))
    with pytest.raises(ValueError, match="has a scale or an offset"):
        read_values(tmp_path / "map.png")


def test_stale_world_file_is_rejected_only_without_like(tmp_path):
    (tmp_path / "map.tfw").write_text("50\n0\n0\n50\n400025\n6499925\n")
    with pytest.raises(ValueError, match=r"world file map\.tfw"):
        write_field(tmp_path / "map.tif", FIELD)
    write_field(tmp_path / "map.tif", FIELD, like=write_geotiff(tmp_path / "source.tif", FIELD))
    assert_array_equal(read_field(tmp_path / "map.tif"), FIELD)
