"""Contiguity of polygons, and shapefiles, GeoPackages and GeoJSON as tables and as neighbours."""

import json
import shutil
import sys

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from libpysal.graph import Graph as LibpysalGraph
from numpy.testing import assert_array_equal

import mrftext as mrf

CRS = "EPSG:25833"


@pytest.fixture
def districts():
    """Voronoi cells, with a text identifier that has a leading zero."""
    rng = np.random.default_rng(1)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(1000 * rng.random((20, 2)))))
    columns = {"code": [f"0{1001 + k}" for k in range(20)], "present": rng.integers(2, size=20)}
    return geopandas.GeoDataFrame(columns, geometry=cells, crs=CRS)


def compute_row_adjacency(table, **options):
    survey = mrf.Survey(table, "present", **options)
    indices = survey.to_rows(np.arange(survey.sites.size)).to_numpy()
    return survey.sites.adjacency.toarray()[np.ix_(indices, indices)]


def compute_libpysal_adjacency(districts):
    return LibpysalGraph.build_contiguity(districts).sparse.toarray()


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.geojson", "b c/a.shp", "b c!d/a.gpkg"])
def test_polygon_file_as_table_or_adjacency_matches_libpysal(districts, tmp_path, name):
    districts.to_file(tmp_path / name.rpartition("/")[2])
    if "/" in name:
        shutil.copytree(tmp_path, (tmp_path / name).parent)
    expected = compute_libpysal_adjacency(districts)
    assert_array_equal(compute_row_adjacency(tmp_path / name, contiguity="rook"), expected)
    table = pd.DataFrame({"fips": districts["code"].astype(int), "present": districts["present"]})
    table = table[:2:-1].reset_index(drop=True)
    adjacency = compute_row_adjacency(table, adjacency=tmp_path / name, contiguity="rook")
    assert_array_equal(adjacency, expected[:2:-1, :2:-1])


@pytest.mark.parametrize(("contiguity", "radius"), [("rook", 1), ("queen", 1.5)])
@pytest.mark.parametrize("origin", [0, 6584700.3])
def test_contiguity_of_squares_is_unaffected_by_rounding_error(contiguity, radius, origin):
    cells = np.argwhere(np.ones((7, 8)))
    x, y = (origin + 0.1 * cells).T
    frame = geopandas.GeoDataFrame({"present": cells[:, 0] % 2}, geometry=shapely.box(x, y, x + 0.1, y + 0.1))
    expected = mrf.Graph.from_coordinates(cells, radius).adjacency.toarray()
    assert_array_equal(compute_row_adjacency(frame, contiguity=contiguity), expected)


def test_rook_contiguity_includes_overlaps_and_edges_without_shared_vertices():
    boxes = [(0, 0, 4, 1), (1, 1, 2, 2), (3, 0.99, 3.5, 2), (4, 1, 5, 2)]
    frame = geopandas.GeoDataFrame({"present": [0, 1, 0, 1]}, geometry=[shapely.box(*box) for box in boxes])
    assert mrf.Survey(frame, "present", contiguity="rook").sites.edges.tolist() == [[0, 1], [0, 2]]
    assert mrf.Survey(frame, "present", contiguity="queen").sites.edges.tolist() == [[0, 1], [0, 2], [0, 3]]


def test_geoseries_is_matched_by_index(districts):
    table = pd.DataFrame(districts[["present"]])[:2:-1]
    adjacency = compute_row_adjacency(table, adjacency=districts.geometry, contiguity="queen")
    assert_array_equal(adjacency, compute_libpysal_adjacency(districts)[:2:-1, :2:-1])


def test_conflicting_identifier_columns_raise(districts):
    districts["id"] = np.arange(20)
    table = pd.DataFrame(districts[::-1].drop(columns="geometry")).assign(id=np.arange(20))
    with pytest.raises(ValueError, match="--id-column"):
        compute_row_adjacency(table, adjacency=districts, contiguity="rook")
    adjacency = compute_row_adjacency(table, adjacency=districts, contiguity="rook", id_column="code")
    assert_array_equal(adjacency, compute_libpysal_adjacency(districts)[::-1, ::-1])
    with pytest.raises(ValueError, match="no column of the table holds"):
        compute_row_adjacency(table[["present"]], adjacency=districts, contiguity="rook")


def test_repeated_polygons_require_replicate(districts):
    table = pd.concat([districts.assign(year=1), districts.assign(year=2)], ignore_index=True)
    with pytest.raises(ValueError, match=r"row 20 duplicates.*--replicate"):
        compute_row_adjacency(table, contiguity="rook")
    expected = np.kron(np.eye(2), compute_libpysal_adjacency(districts))
    assert_array_equal(compute_row_adjacency(table, contiguity="rook", replicate="year"), expected)


def test_distances_use_centroids_in_projected_coordinates(districts):
    table = districts.centroid.get_coordinates().assign(present=districts["present"])
    assert_array_equal(compute_row_adjacency(districts, nearest=3), compute_row_adjacency(table, nearest=3))
    with pytest.raises(ValueError, match="in degrees"):
        compute_row_adjacency(districts.to_crs(4326), nearest=3)


def test_geopackage_with_several_layers_requires_layer(districts, tmp_path):
    districts.to_file(tmp_path / "a.gpkg", layer="all")
    districts[:12].to_file(tmp_path / "a.gpkg", layer="part")
    with pytest.raises(ValueError, match=r"--layer.*all, part"):
        compute_row_adjacency(tmp_path / "a.gpkg", contiguity="rook")
    assert len(compute_row_adjacency(tmp_path / "a.gpkg", contiguity="rook", layer="part")) == 12


def test_invalid_geometry_options_raise(districts):
    for table, options, message in [
        (districts, {}, "--contiguity"),
        (districts, {"adjacency": districts}, "--contiguity"),
        (districts, {"contiguity": "bishop"}, "queen"),
        (districts, {"contiguity": "rook", "adjacency": np.eye(20)}, "already lists"),
        (districts[["present"]], {"contiguity": "rook"}, "requires polygons"),
        (districts.set_geometry(districts.centroid), {"contiguity": "rook"}, "row 0 is a Point"),
        (districts.set_geometry([None, *districts.geometry[1:]]), {"contiguity": "rook"}, "missing at row 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            mrf.Survey(table, "present", **options)


@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".geojson", ".vrt"])
def test_virtual_format_cannot_open_another_file(districts, tmp_path, suffix):
    districts.to_file(tmp_path / "other.gpkg", layer="a")
    source = f"<SrcDataSource>{tmp_path / 'other.gpkg'}</SrcDataSource>"
    path = tmp_path / f"a{suffix}"
    path.write_text(f'<OGRVRTDataSource><OGRVRTLayer name="a">{source}</OGRVRTLayer></OGRVRTDataSource>')
    with pytest.raises(ValueError, match=r"signature|not a GeoJSON|not supported"):
        mrf.Survey(path, "present", contiguity="rook")


def test_incomplete_files_raise_with_cause(districts, tmp_path):
    districts.to_file(tmp_path / "a.shp")
    shutil.make_archive(tmp_path / "b", "zip", tmp_path, "a.shp")
    (tmp_path / "a.dbf").unlink()
    (tmp_path / "a.json").write_text(json.dumps({"type": "Topology"}))
    shutil.copy(tmp_path / "a.shp", tmp_path / "b!a.shp")
    for name, message in [
        ("a.shp", "needs a.dbf"),
        ("b.zip", "extract it"),
        ("a.json", "FeatureCollection"),
        ("b!a.shp", "rename it"),
    ]:
        with pytest.raises(ValueError, match=message):
            mrf.Survey(tmp_path / name, "present", contiguity="rook")


def test_missing_extra_raises_one_line_message(districts, tmp_path, monkeypatch):
    districts.to_file(tmp_path / "a.gpkg")
    monkeypatch.setitem(sys.modules, "geopandas", None)
    with pytest.raises(ImportError, match=r'^.*pip install -e "\.\[geo\]"$'):
        mrf.Survey(tmp_path / "a.gpkg", "present", contiguity="rook")


def test_integer_identifier_with_other_name_is_not_matched_by_position(districts):
    polygons = districts.astype({"code": int})
    table = pd.DataFrame({"fips": polygons["code"], "present": polygons["present"]})
    options = {"adjacency": polygons, "contiguity": "rook"}
    expected = compute_row_adjacency(table, **options)[::-1, ::-1]
    reversed_table = table[::-1].reset_index(drop=True)
    with pytest.raises(ValueError, match="fips holds the polygons' code"):
        compute_row_adjacency(reversed_table, **options)
    assert_array_equal(compute_row_adjacency(reversed_table, id_column="fips", **options), expected)
