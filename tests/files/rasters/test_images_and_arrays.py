"""`read_field` and `write_field` on ESRI grids, images and NumPy files."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from mrftext import files
from mrftext.files import read_field, write_field

FIELD = np.array([[1, 0, 0], [1, 1, 0]], dtype=np.int8)
INCOMPLETE_FIELD = np.array([[1, np.nan, 0], [1, 1, np.nan]])


@pytest.fixture
def field_reader(tmp_path):
    """A function that writes text, bytes or an image to a file, and calls `read_field` on it."""

    def read_contents(contents, threshold=None, **options):
        path = tmp_path / "field"
        if isinstance(contents, Image.Image):
            contents.save(path, "PNG", **options)
            options = {}
        else:
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_field(path, threshold=threshold, **options)

    return read_contents


def test_missing_option_masks_nearest_grey_level(tmp_path):
    Image.fromarray(np.nan_to_num(255 * (1 - INCOMPLETE_FIELD), nan=128).astype(np.uint8)).save(
        tmp_path / "map.png"
    )
    for darkness in 0.5, 0.498:
        assert_array_equal(read_field(tmp_path / "map.png", missing=darkness), INCOMPLETE_FIELD)
    with pytest.raises(ValueError, match=r"missing is a darkness.*not 128"):
        read_field(tmp_path / "map.png", missing=128)


@pytest.mark.parametrize(
    ("code", "cell"), [("-9999", "-9999.0"), ("255", "255"), ("-3.4028234663852886e+38", "-3.4028235e+38")]
)
def test_esri_grid_masks_nodata_value_and_checks_cell_count(field_reader, code, cell):
    header = f"NCOLS 3\r\nnrows  2\r\nxllcorner 10.5\r\nyllcenter 0\r\ncellsize 50\r\nNODATA_value {code}\r\n"
    assert_array_equal(field_reader(f"{header}1 {cell} 0 1\r\n1 {cell}\r\n"), INCOMPLETE_FIELD)
    with pytest.raises(ValueError, match="declares 2×3 values, but there are 5"):
        field_reader(f"{header}1 0 0 1 1")


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(".tif", mode) for mode in ("1", "L", "P", "RGB", "RGBA", "CMYK", "I", "F")]
    + [(".pbm", "1"), (".pgm", "L"), (".ppm", "RGB"), (".gif", "P"), (".bmp", "1")],
)
def test_read_field_supports_non_png_image_formats(tmp_path, suffix, mode):
    Image.fromarray(FIELD == 0).convert("L").convert(mode).save(tmp_path / f"map{suffix}")
    assert_array_equal(read_field(tmp_path / f"map{suffix}"), FIELD, strict=True)


def test_plain_pbm_maps_black_to_state_1(field_reader):
    assert_array_equal(field_reader("P1\n# a map\n3 2\n1 0 0\n1 1 0\n"), FIELD, strict=True)


def test_geotiff_is_read_as_raw_values(tmp_path):
    image = Image.fromarray(np.nan_to_num(INCOMPLETE_FIELD, nan=255).astype(np.uint8))
    image.save(tmp_path / "map.tif", tiffinfo={33550: (50.0, 50.0, 0.0), 42113: "255"})
    assert_array_equal(read_field(tmp_path / "map.tif"), INCOMPLETE_FIELD)


def test_exif_orientation_is_applied(field_reader):
    exif = Image.Exif()
    exif[274] = 6  # the orientation tag: rotate 90 degrees clockwise
    assert_array_equal(field_reader(Image.fromarray(FIELD == 0), exif=exif), np.rot90(FIELD, -1))


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA"])
def test_png_colour_modes_parse_to_same_field(field_reader, mode):
    assert_array_equal(
        field_reader(Image.fromarray(FIELD == 0).convert("L").convert(mode)), FIELD, strict=True
    )


@pytest.mark.parametrize(("dtype", "max_level"), [(np.uint8, 255), (np.uint16, 65535)])
def test_grey_levels_require_threshold_or_transparency(field_reader, dtype, max_level):
    image = Image.fromarray(np.array([[0, max_level // 5, max_level]], dtype=dtype))
    with pytest.raises(ValueError, match=r"\[0, 1\].*darkness is 0.8.*threshold"):
        field_reader(image)
    with pytest.raises(ValueError, match="below 1"):
        field_reader(image, threshold=128)
    assert field_reader(image, threshold=0.7).tolist() == [[1, 1, 0]]
    assert field_reader(image, threshold=0.9).tolist() == [[1, 0, 0]]
    assert_array_equal(field_reader(image, transparency=max_level // 5), [[1, np.nan, 0]])


def test_alpha_channel_masks_pixels_and_scales_darkness(field_reader):
    pixels = np.array([[[0, 255], [0, 0], [0, 20], [255, 255]]], dtype=np.uint8)
    assert_array_equal(field_reader(Image.fromarray(pixels), threshold=0.5), [[1, np.nan, 0, 0]])
    with pytest.raises(ValueError, match="opaque background"):
        field_reader(Image.fromarray(pixels[:, :2]))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".png", ".tif", ".NPY"])
def test_write_field_round_trips_all_small_fields(tmp_path, suffix):
    path = tmp_path / f"field{suffix}"
    for shape in [(1, 1), (1, 3), (3, 1), (2, 2)]:
        for values in itertools.product([0, 1, np.nan], repeat=np.prod(shape)):
            x = np.reshape(values, shape)
            write_field(path, x)
            assert_array_equal(read_field(path), x if np.isnan(x).any() else x.astype(np.int8), strict=True)


def test_write_field_requires_npy_for_stack(tmp_path):
    write_field(tmp_path / "stack.npy", [FIELD, 1 - FIELD])
    assert_array_equal(read_field(tmp_path / "stack.npy"), [FIELD, 1 - FIELD])
    for name in ["stack.csv", "stack.png", "stack.jpg"]:
        with pytest.raises(ValueError, match=r"\.npy"):
            write_field(tmp_path / name, [FIELD, FIELD])
        assert not (tmp_path / name).exists()


def test_read_field_rejects_pickled_array(tmp_path):
    np.save(tmp_path / "objects.npy", FIELD.astype(object))
    with pytest.raises(ValueError, match="plain array"):
        read_field(tmp_path / "objects.npy")


@pytest.mark.parametrize("suffix", [".csv", ".png", ".tif", ".npy"])
def test_read_field_enforces_max_site_count(tmp_path, monkeypatch, suffix):
    write_field(tmp_path / f"field{suffix}", FIELD)
    monkeypatch.setattr(files.limits, "MAX_SITE_COUNT", 5)
    with pytest.raises(ValueError, match="2×3 sites exceed the limit"):
        read_field(tmp_path / f"field{suffix}")
