"""A format that is not read is named in the error."""

import gzip
import io
import json
import pickle
import sqlite3
import tarfile

import numpy as np
import pandas as pd
import pytest
from scipy.io import netcdf_file, savemat

from mrftext.files import read_field, read_table

TABLE = pd.DataFrame({"x": [1, 2], "y": [1, 1], "seen": [0, 1]})


def write_netcdf(path):
    with netcdf_file(path, "w") as file:
        file.createDimension("x", 2)


def write_tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("map.csv"), io.BytesIO())


def write_sqlite(path):
    connection = sqlite3.connect(path)
    TABLE.to_sql("survey", connection)
    connection.close()


def write_compressed_array(path):
    with gzip.open(path, "wb") as file:
        np.save(file, np.eye(2))


def assert_format_is_named(path, name):
    for read in read_field, read_table:
        with pytest.raises(ValueError, match=f"the file is {name}") as error_info:
            read(path)
        assert " NA" not in str(error_info.value)
        assert "xlsx" not in str(error_info.value)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_netcdf, "a NetCDF file"),
        (write_tar, "a tar archive"),
        (write_sqlite, "an SQLite database"),
        (write_compressed_array, "an image or a NumPy array.*decompress"),
        (lambda path: savemat(path, {"x": np.eye(2)}, appendmat=False), "a MATLAB file"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "a Python pickle"),
        (lambda path: TABLE.to_stata(path, version=118), "a Stata file"),
        (TABLE.to_json, "JSON"),
        (lambda path: TABLE.to_json(path, orient="values", indent=2), "JSON"),
        (TABLE.to_html, "HTML"),
        (lambda path: TABLE.to_xml(path, parser="etree"), "XML"),
    ],
)
def test_library_output_is_named(tmp_path, write, name):
    write(tmp_path / "input")
    assert_format_is_named(tmp_path / "input", name)


@pytest.mark.parametrize(
    ("contents", "name"),
    [
        (json.dumps({"type": "FeatureCollection", "features": []}), "GeoJSON.*--contiguity"),
        (json.dumps([0, 1, 1]), "JSON"),
        ('<?xml version="1.0"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"></kml>', "KML"),
        ("3\r\n0 1\r\n1\r\n1 1\r\n0\r\n2 0\r\n\r\n", "a GAL neighbour list.*--adjacency"),
        ("0 3 ring id\n1 2\n2 3\n2 2\n1 3\n3 2\n1 2\n", "a GAL neighbour list"),
        ("0 2 plots id\n1 2 1.0\n2 1 1.0\n", "a GWT weights file"),
        (gzip.compress(b"X\n\x00\x00\x00\x03\x00\x04"), "an R data file"),
    ],
)
def test_format_is_named_from_contents(file_writer, contents, name):
    assert_format_is_named(file_writer(contents), name)


@pytest.mark.parametrize("text", ["<NA> 0\n1 1\n", "[Site 4] north\nNA,0\n1,1\n"])
def test_grid_that_starts_with_bracket_is_not_mistaken_for_another_format(file_writer, text):
    np.testing.assert_array_equal(read_field(file_writer(text)), [[np.nan, 0], [1, 1]])
