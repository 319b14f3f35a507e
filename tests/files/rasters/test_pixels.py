"""Images without georeferencing: which keep their numbers, and which are read as darkness."""

import io

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from raster_files import FIELD, INCOMPLETE_FIELD, LABELS, MASK

from mrftext.files import read_field, read_values
from mrftext.files.probabilities import encode_probabilities

STACK = np.array([FIELD, 1 - FIELD, FIELD[::-1], 0 * FIELD])


def save_image(path, values, mode=None, palette=None, **options):
    image = Image.fromarray(values)
    if palette is not None:
        image.putpalette(palette)
    (image.convert(mode) if mode else image).save(path, **options)
    return path


@pytest.fixture(params=[".png", ".tif"])
def path(request, tmp_path):
    return tmp_path / f"map{request.param}"


@pytest.mark.parametrize(
    ("dtype", "mode"), [("u1", None), ("u2", None), ("u1", "RGB"), ("u1", "P"), ("u1", "LA")]
)
def test_masks_and_labels_keep_numbers(path, dtype, mode):
    assert_array_equal(read_field(save_image(path, FIELD.astype(dtype), mode)), FIELD, strict=True)
    assert_array_equal(read_values(save_image(path, LABELS.astype(dtype), mode)), LABELS)
    assert_array_equal(read_field(path, positive=2), LABELS == 2)
    assert_array_equal(read_field(path, threshold=1), LABELS > 1)


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(255), np.uint16(65535)])
def test_black_is_one_unless_positive_selects_white(path, white):
    assert_array_equal(read_field(save_image(path, white * (FIELD == 0))), FIELD)
    assert_array_equal(read_field(path, positive=white), 1 - FIELD)


@pytest.mark.parametrize("black_index", [0, 1])
@pytest.mark.parametrize("unused_colour_count", [0, 254])
def test_black_and_white_palette_is_read_by_colour(path, black_index, unused_colour_count):
    palette = np.roll([0, 0, 0, 255, 255, 255], 3 * black_index).tolist() + [9, 0, 0] * unused_colour_count
    indices = np.where(FIELD, black_index, 1 - black_index).astype(np.uint8)
    assert_array_equal(read_field(save_image(path, indices, palette=palette)), FIELD)


def test_colour_palette_of_eight_bits_holds_labels(path):
    palette = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0] + [0, 0, 128] * 252
    assert_array_equal(read_values(save_image(path, LABELS, palette=palette)), LABELS)


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_quantised_colour_image_is_not_labels(tmp_path, suffix):
    path = save_image(tmp_path / f"map{suffix}", np.uint8(1 - FIELD), palette=[200, 0, 0, 255, 255, 255])
    with pytest.raises(ValueError, match=r"neither black nor white.*--threshold.*--positive"):
        read_field(path)
    assert_array_equal(read_field(path, threshold=0.5), FIELD)


def test_labels_end_at_31(path):
    assert_array_equal(read_values(save_image(path, np.uint8(31 * FIELD))), 31 * FIELD)
    assert_allclose(read_values(save_image(path, np.uint8(32 * FIELD))), 1 - 32 * FIELD / 255)


def test_missing_code_among_labels(path):
    save_image(path, np.nan_to_num(INCOMPLETE_FIELD, nan=255).astype(np.uint8))
    with pytest.raises(ValueError, match=r"missing \(--missing\) to a code such as 255"):
        read_field(path)
    assert_array_equal(read_field(path, missing=255), INCOMPLETE_FIELD)


def test_transparent_pixels_among_labels_are_unobserved(path):
    save_image(path, np.dstack([np.where(MASK, 200, FIELD.astype(int)), 255 * ~MASK]).astype(np.uint8))
    assert_array_equal(read_field(path), INCOMPLETE_FIELD)


@pytest.mark.parametrize(
    ("level", "mode", "expected"), [(1, "L", 1), (255, "L", 0), (0, "1", 1), (255, "1", 0), (0, "RGB", 1)]
)
def test_constant_image(path, level, mode, expected):
    assert read_field(save_image(path, np.full((1, 2), level, np.uint8), mode)).tolist() == [[expected] * 2]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_all_zero_greyscale_image_is_ambiguous(path, dtype):
    with pytest.raises(ValueError, match=r"empty mask or all black.*--positive"):
        read_field(save_image(path, np.zeros((1, 2), dtype)))
    assert read_field(path, positive=1).tolist() == [[0, 0]]
    assert read_field(path, positive=0).tolist() == [[1, 1]]


@pytest.mark.parametrize("probabilities", [[[1.0, 1.0]], [[1.0, 254 / 255]], [[0.0, 0.2]]])
def test_probability_png_is_never_labels(tmp_path, probabilities):
    path = tmp_path / "probabilities.png"
    path.write_bytes(encode_probabilities(path, np.array(probabilities)))
    assert_allclose(read_values(path), probabilities)


@pytest.mark.parametrize("values", [LABELS / 4, np.float32(LABELS) - 1, 50 * np.int64(LABELS), 0.0 * LABELS])
def test_float_and_signed_tiff_keeps_numbers(tmp_path, values):
    tifffile.imwrite(tmp_path / "map.tif", values)
    assert_array_equal(read_values(tmp_path / "map.tif"), values)


@pytest.mark.parametrize("max_level", [1, 255])
def test_miniswhite_tiff(tmp_path, max_level):
    tifffile.imwrite(tmp_path / "map.tif", max_level * np.uint8(FIELD), photometric="miniswhite")
    assert_array_equal(read_field(tmp_path / "map.tif"), FIELD)


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(
    stack=arrays(bool, st.tuples(st.integers(2, 6), st.integers(1, 9), st.integers(5, 20))).filter(np.any),
    dtype=st.sampled_from(["?", "u1", "i1", "u2", "i4", "i8", "f2", "f4", "f8"]),
    compression=st.sampled_from([None, "zlib", "lzma"]),
    byteorder=st.sampled_from("<>"),
)
@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning"
)  # tifffile's default of RGB for three or four layers
def test_random_tifffile_stack_round_trips(tmp_path_factory, stack, dtype, compression, byteorder):
    path = tmp_path_factory.mktemp("stack") / "stack.tif"
    tifffile.imwrite(path, stack.astype(dtype), compression=compression, byteorder=byteorder)
    assert_array_equal(read_field(path), stack.astype(np.int8), strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_tag_matches_pillow(tmp_path, orientation):
    image = Image.fromarray(LABELS)
    image.getexif()[274] = orientation
    tifffile.imwrite(tmp_path / "map.tif", LABELS, extratags=[(274, "H", 1, orientation, True)])
    assert_array_equal(read_values(tmp_path / "map.tif"), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".png"])
@pytest.mark.parametrize("stored", [255 * (STACK == 0), STACK], ids=["black and white", "numbers"])
def test_frames_are_stack(tmp_path, suffix, stored):
    first, *others = [Image.fromarray(frame.astype(np.uint8)) for frame in stored]
    first.save(tmp_path / f"stack{suffix}", save_all=True, append_images=others)
    assert_array_equal(read_field(tmp_path / f"stack{suffix}"), STACK, strict=True)


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "I;16", "plain"])
def test_concatenated_netpbm_images_are_stack(tmp_path, mode):
    buffer = io.BytesIO()
    for field in STACK:
        if mode == "plain":
            np.savetxt(buffer, field, "%d", header="P1\n5 2\n# Plot", comments="")
        else:
            Image.fromarray(field == 0).convert("L").convert(mode).save(buffer, "PPM")
    (tmp_path / "stack.pnm").write_bytes(buffer.getvalue())
    assert_array_equal(read_field(tmp_path / "stack.pnm"), STACK, strict=True)


def test_pages_of_different_shapes_raise(tmp_path):
    tifffile.imwrite(tmp_path / "map.tif", FIELD)
    tifffile.imwrite(tmp_path / "map.tif", FIELD.T, append=True)
    with pytest.raises(ValueError, match=r"shape \(5, 2\), but the first has shape \(2, 5\)"):
        read_field(tmp_path / "map.tif")


@pytest.mark.parametrize(
    "options", [{"imagej": True, "truncate": True}, {"truncate": True}, {"volumetric": True}]
)
def test_layers_within_one_page_raise(tmp_path, options):
    tifffile.imwrite(tmp_path / "stack.tif", STACK[:2].astype(np.uint8), **options)
    with pytest.raises(ValueError, match="several layers in one page"):
        read_field(tmp_path / "stack.tif")
