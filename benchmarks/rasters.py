"""Read a 4096×4096 GeoTIFF as a field, against the calls of rasterio that return the same values."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from harness import Benchmark, measure_seconds

import mrftext as mrf

SIDE = 4096
#: `read_field` may take 1.5 times as long as rasterio.
MIN_RELATIVE_SPEED = 0.67
PROFILES = {
    "bytes": {"dtype": "uint8"},
    "bytes, deflate": {"dtype": "uint8", "compress": "deflate"},
    "floats, tiled LZW": {"dtype": "float32", "compress": "lzw", "tiled": True},
    "bytes with no-data, deflate": {"dtype": "uint8", "compress": "deflate", "nodata": 255},
}


def write_raster(path: Path, profile: dict) -> None:
    """Write random states, with the no-data value of `profile` in a triangle of an eighth of the sites."""
    values = np.random.default_rng(1).integers(2, size=(SIDE, SIDE), dtype=np.uint8)
    if "nodata" in profile:
        values[np.tri(SIDE, k=-SIDE // 2, dtype=bool)] = profile["nodata"]
    transform = rasterio.Affine(50, 0, 400_000, 0, -50, 6_500_000)
    with rasterio.open(path, "w", "GTiff", SIDE, SIDE, 1, "EPSG:32633", transform, **profile) as dataset:
        dataset.write(values, 1)


def read_with_rasterio(path: Path) -> np.ndarray:
    """Return the first band, as floats with NaN if it has a no-data value."""
    with rasterio.open(path) as dataset:
        if dataset.nodata is None:
            return dataset.read(1)
        return dataset.read(1, masked=True, out_dtype=float).filled(np.nan)


def time_reader(reader: Callable[[Path], np.ndarray], profile: dict) -> float:
    """Return the time that `reader` takes for a raster with `profile`."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "map.tif")
        write_raster(path, profile)
        return measure_seconds(partial(reader, path))


def iterate_benchmarks() -> Iterator[Benchmark]:
    """Yield a benchmark for each profile."""
    for name, profile in PROFILES.items():
        yield Benchmark(
            f"Read a {SIDE}×{SIDE} GeoTIFF: {name}",
            partial(time_reader, mrf.read_field, profile),
            "rasterio",
            partial(time_reader, read_with_rasterio, profile),
            MIN_RELATIVE_SPEED,
        )
