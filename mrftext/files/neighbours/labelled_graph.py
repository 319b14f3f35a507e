"""A graph with the labels that identify its sites in a table."""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, Self

from mrftext.theory.adjacency import LabelledMatrix
from mrftext.theory.graph import Graph


class LabelSet(NamedTuple):
    """A label for each site, and the name of the column that they came from, if known."""

    labels: Sequence[Hashable]
    name: Hashable | None = None


class LabelledGraph(NamedTuple):
    """A graph, and the alternative sets of labels of its sites.

    Attributes
    ----------
    graph : Graph
        The neighbour pairs and their weights.
    label_sets : list of LabelSet
        For a matrix, its column labels and then its row labels, where present. For polygons, the index and
        each column that may be an identifier. Otherwise one set.
    kind : {"matrix", "list", "edges", "polygons"}
        The form of the source. The labels of "edges" may omit the islands.
    """

    graph: Graph
    label_sets: list[LabelSet]
    kind: Literal["matrix", "list", "edges", "polygons"]

    @classmethod
    def from_labelled_matrix(
        cls, labelled: LabelledMatrix, kind: Literal["list", "edges"] = "list", name: Hashable | None = None
    ) -> Self:
        """Create the graph of `labelled`, whose labels come from the column `name`."""
        return cls(Graph(labelled.matrix), [LabelSet(labelled.labels, name)], kind)
