"""A small file that declares a huge raster is rejected before anything is decompressed."""

import io
import struct
import time
import tracemalloc
import zipfile

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from raster_files import NORTH_UP

from mrftext.files import read_field


def write_sparse_geotiff(path, side, count=1, tile_side=1024, **options):
    profile = {"dtype": "float64", "transform": NORTH_UP, "sparse_ok": True, "compress": "deflate"}
    tiling = {"tiled": True, "blockxsize": tile_side, "blockysize": tile_side}
    rasterio.open(path, "w", "GTiff", side, side, count, **profile, **tiling, **options).close()


def write_sparse_pages(path, side, page_count):
    for _ in range(page_count):
        write_sparse_geotiff(path, side, append_subdataset=path.exists())


def write_npz_header(path, header):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"fortran_order": False} | header)


def write_gif_with_large_canvas(path):
    buffer = io.BytesIO()
    first, *others = [Image.new("L", (1, 1), level) for level in (0, 100, 200)]
    first.save(buffer, "GIF", save_all=True, append_images=others)
    path.write_bytes(buffer.getvalue()[:6] + struct.pack("<HH", 8000, 8000) + buffer.getvalue()[10:])


WRITERS = {
    "sites": lambda path: write_sparse_geotiff(path, 100_000),
    "bands": lambda path: write_sparse_geotiff(path, 4096, count=100),
    "small bands": lambda path: write_sparse_geotiff(path, 2, count=60_000, tile_side=16),
    "tiles": lambda path: write_sparse_geotiff(path, 16, tile_side=8192),
    "pages": lambda path: write_sparse_pages(path, 8000, 3),
    "small pages": lambda path: tifffile.imwrite(path, np.ones((5000, 1, 2), np.uint8)),
    "npz": lambda path: write_npz_header(path, {"descr": "<f8", "shape": (10**5, 10**5)}),
    "gif": write_gif_with_large_canvas,
    "pbm": lambda path: path.write_bytes(b"P4\n9000 9000\n"),
    "pbm frames": lambda path: path.write_bytes(b"P4\n1 1\n\0" * 5000),
    "esri": lambda path: path.write_text("ncols 9000\nnrows 9000\nxllcorner 0\nyllcorner 0\ncellsize 1\n1\n"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_oversized_file_is_rejected_within_second(tmp_path, name):
    WRITERS[name](tmp_path / "map")
    start_time = time.process_time()
    with pytest.raises(ValueError, match="exceed the limit"):
        read_field(tmp_path / "map")
    assert time.process_time() - start_time < 1


def test_npz_header_length_is_bounded(tmp_path):
    with zipfile.ZipFile(tmp_path / "map.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**24) + b" " * 2**24)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="corrupt"):
            read_field(tmp_path / "map.npz")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
