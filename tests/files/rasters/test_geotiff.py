"""GeoTIFF files that rasterio and tifffile write, read back as fields and written again."""

import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from raster_files import FIELD, INCOMPLETE_FIELD, LABELS, MASK, NORTH_UP, SOUTH_UP, write_geotiff
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

from mrftext.files import read_field, read_values, write_field
from mrftext.files.probabilities import encode_probabilities
from mrftext.files.reading import is_georeferenced

DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)] + ["float32", "float64"]
SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 20), st.integers(1, 20))
# The x and y steps of a stored column and of a stored row, for the eight orientations.
STEPS = [(a, 0, 0, e) for a in (50, -50) for e in (50, -50)]
STEPS += [(0, b, d, 0) for b in (50, -50) for d in (50, -50)]
TRANSFORMS = st.sampled_from([Affine(a, b, 1000, d, e, 2000) for a, b, d, e in STEPS])
PROPERTY_SETTINGS = settings(max_examples=80, deadline=None, database=None, derandomize=True)


def sort_by_coordinates(bands, transform):
    """Return `bands` with each cell at the rank of its y from the north, and of its x from the west."""
    rows, columns = np.indices(bands.shape[1:])
    x, y = transform @ (columns + 0.5, rows + 0.5)
    row_ranks = np.unique(-y, return_inverse=True)[1]
    column_ranks = np.unique(x, return_inverse=True)[1]
    result = np.empty((len(bands), row_ranks.max() + 1, column_ranks.max() + 1))
    result[:, row_ranks, column_ranks] = bands
    return result


@PROPERTY_SETTINGS
@given(
    data=st.data(),
    shape=SHAPES,
    dtype=st.sampled_from(DTYPES),
    masking=st.sampled_from(["none", "min", "max", "nan", "band"]),
    transform=TRANSFORMS,
    compress=st.sampled_from([None, "deflate", "lzw", "zstd", "packbits", "lzma"]),
    layout=st.sampled_from([{}, {"interleave": "band"}, {"tiled": True}, {"bigtiff": "yes"}]),
)
def test_random_geotiff_is_read_north_up(
    tmp_path_factory, data, shape, dtype, masking, transform, compress, layout
):
    bands = data.draw(arrays(bool, shape)).astype(dtype)
    mask = data.draw(arrays(bool, shape[1:] if masking == "band" else shape)) & (masking != "none")
    expected = sort_by_coordinates(np.where(mask, np.nan, bands), transform)
    options = {"mask": mask} if masking == "band" else {}
    if masking in ("min", "max", "nan"):
        if bands.dtype.kind == "f":
            no_data_value = np.nan if masking == "nan" else float(getattr(np.finfo(dtype), masking))
        elif masking == "min" and bands.dtype.kind == "i":
            no_data_value = max(np.iinfo(dtype).min, -(2**31))
        else:
            no_data_value = min(np.iinfo(dtype).max, 2**32 - 1)
        bands[mask] = no_data_value
        options["nodata"] = no_data_value
    path = tmp_path_factory.mktemp("raster") / "map.tif"
    write_geotiff(path, bands, transform=transform, compress=compress, **layout, **options)
    expected = expected[0] if len(bands) == 1 else expected
    assert_array_equal(read_values(path), expected, strict=True)
    assert_array_equal(read_field(path), expected if mask.any() else expected.astype(np.int8), strict=True)


@PROPERTY_SETTINGS
@given(data=st.data(), shape=SHAPES, transform=TRANSFORMS, levels=st.sampled_from([(0, 1), (0.1, 0.25, 1)]))
def test_written_geotiff_aligns_with_like(tmp_path_factory, data, shape, transform, levels):
    directory = tmp_path_factory.mktemp("raster")
    stored = data.draw(arrays(float, shape, elements=st.sampled_from([*levels, np.nan])))
    source_path = write_geotiff(directory / "source.tif", stored[0], transform=transform)
    values = sort_by_coordinates(stored, transform)
    write_field(directory / "output.tif", values, like=source_path)
    assert_array_equal(read_values(directory / "output.tif"), values, strict=True)
    with rasterio.open(directory / "output.tif") as dataset:
        assert (dataset.transform, dataset.crs.to_epsg()) == (transform, 32633)
        assert_array_equal(dataset.read(masked=True).astype(float).filled(np.nan), stored)


@pytest.mark.parametrize("profile", [{}, {"photometric": "miniswhite"}, {"compress": "ccittfax4"}])
def test_one_bit_geotiff_keeps_numbers(tmp_path, profile):
    path = write_geotiff(tmp_path / "map.tif", FIELD.astype(np.uint8), nbits=1, **profile)
    assert_array_equal(read_field(path), FIELD, strict=True)


def test_sparse_tiles_are_zero(tmp_path):
    values = np.pad(FIELD, [(0, 30), (0, 27)]).astype(np.uint8)
    tiling = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True}
    assert_array_equal(read_field(write_geotiff(tmp_path / "map.tif", values, nbits=1, **tiling)), values)


def test_mask_band_and_no_data_value_are_combined(tmp_path):
    path = write_geotiff(tmp_path / "map.tif", LABELS, mask=MASK, nodata=3, nbits=2)
    assert_array_equal(read_values(path), np.where(MASK | (LABELS == 3), np.nan, LABELS))


def test_alpha_band_is_mask(tmp_path):
    bands = np.array([FIELD, 255 * ~MASK], np.uint8)
    assert_array_equal(read_field(write_geotiff(tmp_path / "map.tif", bands, alpha="yes")), INCOMPLETE_FIELD)


def test_overviews_are_not_pages(tmp_path):
    values = np.tile(FIELD, (8, 4))
    mask = np.tile(MASK, (8, 4))
    with rasterio.open(write_geotiff(tmp_path / "map.tif", values, mask=mask), "r+") as dataset:
        dataset.build_overviews([2, 4])
    assert_array_equal(read_field(tmp_path / "map.tif"), np.where(mask, np.nan, values))


def test_georeferenced_pages_share_orientation_and_no_data_value(tmp_path):
    stack = np.array([INCOMPLETE_FIELD, 1 - FIELD, FIELD])
    matrix = [50, 0, 0, 0, 0, 50, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]
    tags = [(34264, "d", 16, matrix, True), (42113, "s", 0, "9", True)]
    stored = np.nan_to_num(stack[:, ::-1], nan=9).astype(np.uint8)
    tifffile.imwrite(tmp_path / "map.tif", stored, photometric="minisblack", extratags=tags)
    assert_array_equal(read_field(tmp_path / "map.tif"), stack)


def test_scale_and_offset_are_applied_after_masking(tmp_path):
    def set_scale(dataset):
        dataset.scales = [0.5]
        dataset.offsets = [10]

    path = write_geotiff(tmp_path / "map.tif", LABELS, nodata=3, configure=set_scale)
    assert_array_equal(read_values(path, missing=1), np.where(LABELS % 2, np.nan, LABELS / 2 + 10))


def test_georeferenced_rgb_is_image_only_if_grey(tmp_path):
    grey_bands = np.array([255 * (FIELD == 0)] * 3, np.uint8)
    assert_array_equal(read_field(write_geotiff(tmp_path / "grey.tif", grey_bands)), FIELD)
    counts = np.array([LABELS, 20 * LABELS, 50 * LABELS, 60 * LABELS])
    with rasterio.open(write_geotiff(tmp_path / "counts.tif", counts)) as dataset:
        assert dataset.colorinterp[3] == ColorInterp.alpha
    assert_array_equal(read_values(tmp_path / "counts.tif"), counts)


def test_positive_selects_class_and_keeps_no_data(tmp_path):
    path = write_geotiff(tmp_path / "cover.tif", 41 * LABELS, nodata=0)
    for positive in 82, "82":
        assert_array_equal(read_field(path, positive=positive), np.where(LABELS, LABELS == 2, np.nan))
    for positive in 1, "forest":
        with pytest.raises(ValueError, match=r"no site has the class.*levels are 41, 82, 123"):
            read_field(path, positive=positive)
    with pytest.raises(ValueError, match=r"levels are 41, 82, 123.*--positive"):
        read_field(path)


def test_positive_rejects_undeclared_no_data_code(tmp_path):
    path = write_geotiff(tmp_path / "cover.tif", np.where(MASK, -9999, LABELS.astype(np.int16)))
    with pytest.raises(ValueError, match="looks like a missing-value code"):
        read_field(path, positive=2)
    assert_array_equal(read_field(path, positive=2, missing=-9999), np.where(MASK, np.nan, LABELS == 2))


def test_large_raster_is_validated_in_every_chunk(tmp_path):
    values = np.tile(FIELD, (150, 100)).astype(np.float32)
    values[-1, -1] = np.nan
    assert_array_equal(read_field(write_geotiff(tmp_path / "map.tif", values)), values)
    values[-1, 0] = 0.5
    with pytest.raises(ValueError, match=r"0.5 at \[299, 0\]"):
        read_field(write_geotiff(tmp_path / "map.tif", values))


@pytest.mark.parametrize("kept_fraction", [0.02, 0.3, 0.6, 0.9])
def test_truncated_stack_raises(tmp_path, kept_fraction):
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, np.tile(FIELD, (5, 10, 4)))
    path.write_bytes(path.read_bytes()[: int(kept_fraction * path.stat().st_size)])
    with pytest.raises(ValueError, match="corrupt"):
        read_field(path)


def test_like_copies_ground_control_points(tmp_path):
    points = [
        GroundControlPoint(row, column, 10 * column, -10 * row) for row, column in [(0, 0), (0, 5), (2, 0)]
    ]
    source_path = write_geotiff(tmp_path / "source.tif", FIELD, transform=None, gcps=points)
    write_field(tmp_path / "output.tif", FIELD, like=source_path)
    with rasterio.open(tmp_path / "output.tif") as dataset:
        assert [(point.x, point.y) for point in dataset.gcps[0]] == [(0, 0), (50, 0), (0, -20)]


def test_encode_probabilities_registers_south_up_map(tmp_path):
    source_path = write_geotiff(tmp_path / "source.tif", FIELD[::-1], transform=SOUTH_UP)
    path = tmp_path / "probabilities.tif"
    path.write_bytes(encode_probabilities(path, 0.75 * FIELD, source_path))
    with rasterio.open(path) as dataset:
        assert list(dataset.sample([NORTH_UP @ (4.5, 0.5), NORTH_UP @ (4.5, 1.5)])) == [0.75, 0]


@pytest.mark.parametrize(
    ("name", "x", "like_name", "message"),
    [
        ("map.tif", FIELD.T, "source.tif", r"shape \(5, 2\), but like has shape \(2, 5\)"),
        ("map.png", FIELD, "source.tif", "like applies only to .tif"),
        ("map.tif", FIELD, "plain.tif", "has no georeferencing"),
        ("map.tif", FIELD[0], "source.tif", "use .npy for a graph"),
        ("map.tif", FIELD + 0.5, "source.tif", "from 0 to 1, but there is 1.5"),
        ("map.tif", LABELS, "source.tif", "only 0 and 1"),
    ],
)
def test_write_field_rejects_invalid_arguments(tmp_path, name, x, like_name, message):
    assert is_georeferenced(write_geotiff(tmp_path / "source.tif", FIELD))
    write_field(tmp_path / "plain.tif", FIELD)
    assert not is_georeferenced(tmp_path / "plain.tif")
    with pytest.raises(ValueError, match=message):
        write_field(tmp_path / name, x, like=tmp_path / like_name)
    assert not (tmp_path / name).exists()
