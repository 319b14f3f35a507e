"""Limits on the size of a file. Each is checked before the memory is allocated."""

import math

#: The maximum number of sites in one file, which is 8192×8192.
MAX_SITE_COUNT = 2**26
#: The maximum size of a text file, or of a decompressed workbook.
MAX_TEXT_BYTES = 2**28
#: The maximum number of separated values on one line of text.
MAX_COLUMN_COUNT = 2**16
#: The maximum number of bands, pages or frames in a raster or an image.
MAX_LAYER_COUNT = 2**12
#: The maximum size of a raster's decompressed tiles, beyond twice the size of the raster.
MAX_TILE_PADDING_BYTES = 2**28


def check_array_shape(shape: tuple[int, ...]) -> None:
    """Raise unless `shape` has one to three dimensions and at most `MAX_SITE_COUNT` elements."""
    if not 1 <= len(shape) <= 3:
        raise ValueError(f"an array of shape {shape} is neither a field nor a stack of fields")
    if math.prod(shape) > MAX_SITE_COUNT:
        dimensions = "×".join(map(str, shape))
        raise ValueError(
            f"{dimensions} sites exceed the limit of {MAX_SITE_COUNT:,} for one file; use several files"
        )


def check_layer_count(layer_count: int) -> None:
    """Raise if `layer_count` exceeds `MAX_LAYER_COUNT`."""
    if layer_count > MAX_LAYER_COUNT:
        raise ValueError(f"the bands, pages or frames exceed the limit of {MAX_LAYER_COUNT:,}; use .npy")


def check_raster_shape(layer_count: int, shape: tuple[int, ...]) -> None:
    """Raise if `layer_count` bands, pages or frames of `shape` exceed a limit."""
    check_layer_count(layer_count)
    check_array_shape(shape if layer_count == 1 else (layer_count, *shape))


def check_layer_shape(shape: tuple[int, ...], expected_shape: tuple[int, ...]) -> None:
    """Raise unless a further page, frame or mask has the shape for which the limits were checked."""
    if shape != expected_shape:
        raise ValueError(
            f"a page, frame or mask has shape {shape}, but the first has shape {expected_shape}; "
            "save each shape in a separate file"
        )


def check_tile_padding(shape: tuple[int, ...], tile_shape: tuple[int, ...], bytes_per_site: int) -> None:
    """Raise if the tiles that cover a raster of `shape`, each decompressed in full, far exceed its size."""
    padded_site_count = math.prod(side + -side % max(tile, 1) for side, tile in zip(shape, tile_shape))
    if (padded_site_count - 2 * math.prod(shape)) * bytes_per_site > MAX_TILE_PADDING_BYTES:
        raise ValueError(
            f"tiles of {tile_shape[0]}×{tile_shape[1]} in a raster of {shape[0]}×{shape[1]} exceed the limit "
            f"of {MAX_TILE_PADDING_BYTES:,} bytes of padding; save it with smaller tiles"
        )


def check_text_size(byte_count: int) -> None:
    """Raise if `byte_count` exceeds `MAX_TEXT_BYTES`."""
    if byte_count > MAX_TEXT_BYTES:
        raise ValueError(f"{byte_count:,} bytes exceed the limit of {MAX_TEXT_BYTES:,} for text; use .npy")


def compute_max_cell_count(row_count: int) -> int:
    """Return the maximum number of cells in the grid spanned by a table with `row_count` rows."""
    return min(MAX_SITE_COUNT, max(2**20, 64 * row_count))


def check_column_count(column_count: int) -> None:
    """Raise if `column_count` exceeds `MAX_COLUMN_COUNT`."""
    if column_count > MAX_COLUMN_COUNT:
        raise ValueError(
            f"{column_count:,} columns exceed the limit of {MAX_COLUMN_COUNT:,} for text; use .npy"
        )
