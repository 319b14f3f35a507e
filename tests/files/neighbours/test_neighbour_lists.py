"""GAL files, edge lists and adjacency lists, and the matching of their labels to a table's rows."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from libpysal import graph as libpysal_graph
from numpy.testing import assert_array_equal

import mrftext as mrf

LABELS = list("ABCDEFG")
EDGES = ["AB", "AC", "AD", "BC", "DE", "EF"]  # G is an island


@pytest.fixture
def table():
    return pd.DataFrame({"plot": LABELS, "present": [0, 1, 1, 0, 1, 0, 0]})


@pytest.fixture
def network():
    graph = nx.empty_graph(LABELS)
    graph.add_edges_from(EDGES)
    return graph


def get_row_adjacency(survey):
    """Return the matrix of weights in the order of the table's rows."""
    indices = survey.to_rows(np.arange(survey.sites.size)).to_numpy()
    return survey.sites.adjacency.toarray()[np.ix_(indices, indices)]


def assert_neighbours_equal(table, adjacency, network, **options):
    survey = mrf.Survey(table, "present", adjacency=adjacency, **options)
    assert_array_equal(get_row_adjacency(survey), nx.to_numpy_array(network, table["plot"].tolist()))
    return survey


GAL_BODY = "A 3\nB C D\nB 2\nA C\nG 0\n\nC 2\nA B\nD 2\nA E\nE 2\nD F\nF 1\nE\n"
TEXTS = {
    "spdep.gal": f"7\n{GAL_BODY}",
    "spdep-new.gal": f"0 7 unknown unknown\n{GAL_BODY}",
    "geoda.gal": f'0 7 "my plots" PLOT\n{GAL_BODY}'.replace("\n", "\r\n"),
    "gal.txt": f"7\n{GAL_BODY}".replace("\n\n", "\n"),
    "inla.adj": "7\nA 3 B C D\nB 2 A C\nC 2 A B\nD 2 A E\nE 2 D F\nF 1 E\nG 0\n",
    "list.txt": "A B C D\nB A C\nC A B\nD A E\nE D F\nF E\nG\n",
    "colon.txt": "A: B, C, D\nB: A, C\nC: A, B\nD: A, E\nE: D, F\nF: E\nG:\n",
    "padded.csv": "Plots\n\nplot,n1,n2,n3\nA,B,C,D\nB,A,C,NA\nC,A,B,\nD,A,E,\nE,D,F,\nF,E,,\nG,,,\n",
    "cells.csv": 'plot,NEIGHBORS\nA,"B,C,D"\nB,"A,C"\nC,"A,B"\nD,"A,E"\nE,"D,F"\nF,E\nG,\n',
    "edges.txt": "A B\nA C\nA D\nB C\nD E\nE F\n",
    "edges.csv": "Plots that touch\nfrom;to\nA;B\nB;A\nA;C\nA;D\nB;C\nD;E\nE;F\nG;\n",
    "header.csv": "first,second\nA,B\nA,C\nA,D\nB,C\nD,E\nE,F\nG,G\n",
    "r.csv": '"","a","b"\n"1","A","B"\n"2","A","C"\n"3","A","D"\n"4","B","C"\n"5","D","E"\n"6","E","F"\n',
    "arcgis.csv": "OID,src_plot,nbr_plot,LENGTH\n1,A,B,9\n2,A,C,8\n3,A,D,7\n4,B,C,6\n5,D,E,5\n6,E,F,4\n",
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats_give_same_neighbours_in_any_row_order(table, network, tmp_path, name):
    (tmp_path / name).write_bytes(TEXTS[name].encode())
    survey = assert_neighbours_equal(table[::-1], tmp_path / name, network)
    assert "1 island" in survey.describe()


def test_library_objects_and_files_give_same_neighbours(table, network, tmp_path):
    graph = libpysal_graph.Graph.from_dicts(nx.to_dict_of_lists(network))
    edges = nx.to_pandas_edgelist(network)
    graph.to_gal(tmp_path / "a.gal")
    graph.adjacency.to_csv(tmp_path / "a.csv")
    nx.write_adjlist(network, tmp_path / "a.adjlist")
    nx.write_edgelist(network, tmp_path / "a.edgelist", data=False)
    edges.to_excel(tmp_path / "a.xlsx")
    edges.to_csv(tmp_path / "b.csv")
    (tmp_path / "a.gal.gz").write_bytes(gzip.compress((tmp_path / "a.gal").read_bytes()))
    objects = [network, graph, graph.adjacency, graph.neighbors, pd.Series(graph.neighbors), edges]
    for adjacency in [*objects, list(network.edges), edges.to_numpy(), *tmp_path.iterdir()]:
        assert_neighbours_equal(table[::-1], adjacency, network)


def test_edge_weights_are_used_and_reported(table, network, tmp_path):
    nx.set_edge_attributes(network, {edge: 0.5 + k for k, edge in enumerate(network.edges)}, "weight")
    nx.write_weighted_edgelist(network, tmp_path / "edges.txt")
    edges = nx.to_pandas_edgelist(network)
    edges.to_csv(tmp_path / "edges.csv", sep=";", decimal=",", index=False)
    for adjacency in network, edges, *tmp_path.iterdir():
        assert "weighted" in assert_neighbours_equal(table, adjacency, network).describe()
    with pytest.raises(ValueError, match=r"'B' and 'A' have the weights 0\.5 and 9"):
        mrf.Survey(table, "present", adjacency=pd.DataFrame([*edges.to_numpy(), ["B", "A", 9]]))


@pytest.mark.parametrize("start", [0, 1])
def test_numbers_that_no_column_holds_are_row_numbers(table, network, tmp_path, start):
    table = table.iloc[[0, 1, 6, 2, 3, 4, 5]].reset_index(drop=True)
    numbered = nx.relabel_nodes(network, {label: start + k for k, label in enumerate(table["plot"])})
    libpysal_graph.Graph.from_dicts(nx.to_dict_of_lists(numbered)).to_gal(tmp_path / "a.gal")
    table.to_csv(tmp_path / "plots.csv", index=False)
    for adjacency in numbered, nx.to_pandas_edgelist(numbered), tmp_path / "a.gal":
        for source in table, tmp_path / "plots.csv":
            survey = mrf.Survey(source, "present", adjacency=adjacency)
            assert_array_equal(get_row_adjacency(survey), nx.to_numpy_array(network, table["plot"].tolist()))


def test_row_numbers_with_ambiguous_origin_raise(table):
    with pytest.raises(ValueError, match="from 0 or from 1"):
        mrf.Survey(table, "present", adjacency=[(1, 2), (2, 3), (5, 6)])


@pytest.mark.parametrize("convert", [nx.Graph, nx.to_pandas_adjacency, nx.to_pandas_edgelist])
def test_sites_without_rows_are_omitted_in_each_replicate(table, network, convert):
    network.add_edge("F", "G")
    table = pd.concat([table[1:].assign(year=1), table[:0:-1].drop(3).assign(year=2)])
    survey = mrf.Survey(table, "present", adjacency=convert(network), replicate="year")
    full = nx.to_pandas_adjacency(network).loc[table["plot"], table["plot"]].to_numpy()
    years = table["year"].to_numpy()
    assert_array_equal(get_row_adjacency(survey), full * np.equal.outer(years, years))
    assert "omitting 1 site with no row" in survey.describe()


@pytest.mark.parametrize("start", [0, 1])
def test_default_index_of_filtered_table_is_not_matched(table, network, start):
    numbered = nx.convert_node_labels_to_integers(network, start)
    with pytest.raises(ValueError, match="do not number the 5 rows"):
        mrf.Survey(table[2:].reset_index(drop=True), "present", adjacency=numbered)


def test_inexact_spelling_is_reported(table, network):
    codes = {label: f"0100{k}" for k, label in enumerate(LABELS)}
    table["fips"] = table["plot"].map(codes).astype(int)
    survey = mrf.Survey(table[::-1], "present", adjacency=nx.relabel_nodes(network, codes))
    assert_array_equal(get_row_adjacency(survey), nx.to_numpy_array(network, LABELS[::-1]))
    assert "matched to fips, taking '1006' for '01006'" in survey.describe()


def test_labels_that_differ_only_in_format_stay_distinct(table, network):
    codes = dict(zip(LABELS, ["1", "01", "1.0", "1.1", "1.10", "a", "A"]))
    table["plot"] = table["plot"].map(codes)
    network = nx.relabel_nodes(network, codes)
    assert_neighbours_equal(table[:0:-1], network, network)


def test_id_column_resolves_ambiguous_labels(table, network):
    table["other"] = LABELS[::-1]
    with pytest.raises(ValueError, match=r"matched to plot or matched to other.*--id-column"):
        mrf.Survey(table, "present", adjacency=network)
    assert_neighbours_equal(table, network, network, id_column="plot")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gal", f"8\n{GAL_BODY}", "declares 8 sites, but the file has 7"),
        ("a.gal", "7\n" + GAL_BODY.replace("B 2", "B 3"), "line 4 declares 3 neighbours of 'B', but 2"),
        ("a.gal", "7\n" + GAL_BODY.replace("F 1\nE", "F 2\nE A"), "'F' has the neighbour 'A', but not"),
        ("a.gal", "7\n" + GAL_BODY.replace("G", "H") + "H 0", "both declare the site 'H'"),
        ("a.gal", "0 7 map plot\n" + GAL_BODY.replace("G", "H"), "'G' at row 6.*'H' has no row"),
        ("a.gal", "2\nx 1\ny\ny 1\nx\n", "no column of the table holds.*'x', 'y'"),
        ("a.gal", "from,to\nA,B\n", "header of a GAL file"),
        ("a.csv", "from,to\nA,B\nB,C\nC,D\nD,E\nE,F\nF,Gg\n", "'G' at row 6.*'Gg' has no row"),
        ("a.csv", "from,to,weight\nA,B,1\nB,C,\n", "weight of 'B' and 'C'"),
        ("a.gwt", "0 7 map plot\nA B 1\n", "gwt format is not supported"),
    ],
)
def test_invalid_files_raise_with_cause(table, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        mrf.Survey(table, "present", adjacency=tmp_path / name)


def test_list_that_may_be_edges_or_neighbours_raises(table):
    with pytest.raises(TypeError, match="may list the edges, or the two neighbours"):
        mrf.Survey(table, "present", adjacency=[[(k - 1) % 7, (k + 1) % 7] for k in range(7)])


def test_encoding_applies_to_table_and_adjacency(table, network, tmp_path):
    table.replace("A", "łąka").to_csv(tmp_path / "plots.csv", index=False, encoding="cp1250")
    (tmp_path / "a.gal").write_text(f"7\n{GAL_BODY}".replace("A", "łąka"), "cp1250")
    survey = mrf.Survey(tmp_path / "plots.csv", "present", adjacency=tmp_path / "a.gal", encoding="cp1250")
    assert_array_equal(get_row_adjacency(survey), nx.to_numpy_array(network))


@pytest.mark.parametrize("attributes", [{}, {"length": 7, "weight": 0.5}, {"weight": np.float64(2)}])
def test_networkx_edge_list_with_attributes_is_read(tmp_path, table, network, attributes):
    network.edges["A", "C"].update(attributes)
    nx.write_edgelist(network, tmp_path / "plots.edgelist")
    survey = mrf.Survey(table, "present", adjacency=tmp_path / "plots.edgelist")
    assert_array_equal(get_row_adjacency(survey), nx.to_numpy_array(network, LABELS))
