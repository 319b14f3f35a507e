"""The commands' options for encodings, shapes, rasters, neighbours and probabilities."""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import mrftext as mrf
from mrftext.cli import main

FIELD = mrf.datasets.hopkins()[:6, :7].astype(int)
TRANSFORM = rasterio.Affine(30, 0, 500000, 0, -30, 6600000)
FIXED = "--fix beta=0.7 --fix p=0.2"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plots():
    """The table of `FIELD`, which is also saved as plots.csv."""
    rows, columns = np.indices(FIELD.shape).reshape(2, -1)
    labels = [f"p{k}" for k in range(FIELD.size)]
    table = pd.DataFrame({"plot": labels, "row": rows, "col": columns, "present": FIELD.ravel()})
    table.to_csv("plots.csv", index=False)
    return table


def run_command(command):
    assert main(command.split()) == 0


def write_raster(path, bands):
    profile = {"count": len(bands), "height": 6, "width": 7, "dtype": "uint8", "crs": "EPSG:25833"}
    with rasterio.open(path, "w", driver="GTiff", transform=TRANSFORM, **profile) as raster:
        raster.write(np.array(bands, "uint8"))


def read_georeferenced_bands(path):
    with rasterio.open(path) as raster:
        assert (raster.transform, raster.crs.to_epsg()) == (TRANSFORM, 25833)
        return raster.read()


def compute_posterior_marginals(y):
    return mrf.marginals(mrf.HiddenField(mrf.Ising(y.shape, 0.7), mrf.FlipNoise(0.2)).posterior(y))


@pytest.mark.parametrize(
    "arguments",
    [
        "column.txt --shape 6x7",
        "arrays.npz --variable field",
        "classes.tif --positive 3",
        "halves.txt --grids merge",
        "titled.csv --encoding cp1250",
    ],
)
def test_fit_and_restore_forward_reader_options(capsys, arguments):
    np.savetxt("column.txt", FIELD.ravel(), "%d")
    np.savez("arrays.npz", other=1 - FIELD, field=FIELD)
    write_raster("classes.tif", [np.where(FIELD, 3, 1 + np.arange(7) % 2)])
    lines = [",".join(map(str, row)) for row in FIELD]
    Path("halves.txt").write_text("\n".join([*lines[:3], "", *lines[3:]]))
    Path("titled.csv").write_text("\n".join(["# łąka", *lines]), "cp1250")
    run_command(f"fit {arguments} --probabilities fitted.npy")
    assert_allclose(np.load("fitted.npy"), mrf.mple(mrf.Ising((6, 7)), FIELD).predict("conditional"))
    run_command(f"restore {arguments} {FIXED} --probabilities restored.npy")
    assert_allclose(np.load("restored.npy"), compute_posterior_marginals(FIELD))
    assert capsys.readouterr().err.count("cp1250") == 2 * ("cp1250" in arguments)


@pytest.mark.parametrize("band_count", [1, 2])
def test_tiff_outputs_keep_georeferencing_and_bands(band_count):
    stack = np.array([FIELD, FIELD[::-1]][:band_count])
    write_raster("map.tif", stack)
    run_command(f"restore map.tif {FIXED}")
    expected = np.array([compute_posterior_marginals(y) for y in stack])
    assert_allclose(read_georeferenced_bands("map-probabilities.tif"), expected, atol=1e-6)
    assert_array_equal(read_georeferenced_bands("map-restored.tif"), expected > 0.5)
    run_command("fit map.tif --probabilities fitted.tif")
    expected = mrf.mple(mrf.Ising((6, 7)), stack).predict("conditional")
    assert_allclose(read_georeferenced_bands("fitted.tif"), expected, atol=1e-6)


def test_sample_writes_stack_as_bands():
    run_command("sample --shape 6x7 --size 3 --seed 1 --out x.tif")
    assert_array_equal(mrf.read_field("x.tif"), mrf.sample(mrf.Ising((6, 7)), 3, rng=1))


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        ("plots.csv --nearest 1", "col"),
        ("plots.csv --adjacency edges.csv --id-column plot", "plot"),
        ("plots.csv --adjacency plots.gpkg --contiguity ROOK --layer plots", "plot"),
        ("plots.gpkg --contiguity rook", "plot"),
    ],
)
def test_neighbour_options_give_probabilities_of_lattice_fit(plots, arguments, key):
    squares = shapely.box(plots["col"], plots["row"], plots["col"] + 1, plots["row"] + 1)
    geopandas.GeoDataFrame(plots, geometry=squares, crs=25833).to_file("plots.gpkg")
    edges = mrf.Graph.from_coordinates(plots[["row", "col"]]).edges
    pd.DataFrame(plots["plot"].to_numpy()[edges], columns=["from", "to"]).to_csv("edges.csv", index=False)
    run_command(f"fit {arguments} --response present --probabilities p.csv --prediction conditional")
    result = pd.read_csv("p.csv")
    assert_array_equal(result[key], plots[key])
    expected = mrf.mple(mrf.Autologistic((6, 7)), FIELD).predict("conditional")
    assert_allclose(result["probability"], expected.ravel(), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "exit_status", "cause"),
    [
        ("--nearest 2 --radius 1", 2, "contradicts"),
        ("--shape 6x7", 2, "contradicts --shape"),
        ("--prediction marginal", 2, "requires --probabilities"),
        ("--nearest 42", 1, "less than the number of sites"),
        ("--contiguity rook", 1, "requires polygons"),
        ("--layer a", 1, "GeoPackage"),
        ("--id-column plot", 1, "requires adjacency"),
        ("--adjacency absent.gal", 1, "absent.gal"),
        ("--adjacency absent.shp --contiguity rook", 1, "absent.shp"),
        ("--encoding unknown", 1, "unknown"),
        ("--replicate row,year", 1, "no column 'year'"),
        ("--probabilities p.tif", 1, "ends in .csv"),
        ("--probabilities plots.csv --force", 1, "input file"),
    ],
)
def test_invalid_table_options_print_one_line(plots, capsys, options, exit_status, cause):
    assert main(f"fit plots.csv --response present {options}".split()) == exit_status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
