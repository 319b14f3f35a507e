"""The option `positive` on a grid of labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mrftext.files import read_field

CLASSES = np.random.default_rng(2).integers(3, size=(5, 4))


@pytest.mark.parametrize(
    "names", [["H", "D", "X"], ["wet grass", "forêt", "bog"], ["T", "Y", "N"], [4, 7, 9]]
)
@pytest.mark.parametrize("header", [False, True, ["A", "B", "C", "D"]])
@pytest.mark.parametrize("index", [False, True])
def test_positive_selects_one_class(file_writer, names, header, index):
    text = pd.DataFrame(np.array(names)[CLASSES]).to_csv(header=header, index=index)
    labels = {(False, False): "none", (True, False): "top", (False, True): "left", (True, True): "both"}
    # A sequence of numbers beside numeric classes is ambiguous.
    options = {"labels": labels[bool(header), index]} if isinstance(names[0], int) else {}
    assert_array_equal(read_field(file_writer(text), positive=names[1], **options), CLASSES == 1)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("H,D\nNA,D\n", {"positive": "D"}),
        ("Bed 4\nH;D\n;D\n", {"positive": "D"}),
        ("H,D\n-9,D\n", {"positive": "D", "missing": -9}),
        ("3 7\n-9 7\n", {"positive": "7", "missing": -9}),
        ("H\nD\nNA\nD\n", {"positive": "D", "shape": (2, 2)}),
        ("bed,plant,state\n1,2,H\n2,2,D\n2,1,D\n", {"positive": "D"}),
    ],
)
def test_positive_keeps_missing_sites(file_writer, text, options):
    assert_array_equal(read_field(file_writer(text), **options), [[0, 1], [np.nan, 1]])


@pytest.mark.parametrize(
    ("text", "positive", "message"),
    [
        ("H,D,H\nD,D,H\n", None, "grid of labels.*--positive"),
        ("H,D,H\nD,D,H\n", "ill", "no site has the class positive='ill'"),
        ("3,4\n4,4\n", 5, "no site has the class positive=5"),
        ("H,D,H\nD,d,H\n", "D", "the grid has 'd'"),
        ("H,D,H\nD,D.,H\n", "D", r"the grid has 'D\.'"),
        ("H,D,H\nD,#REF!,H\n", "D", "'#REF!' at line 2"),
        ("H,D\nD,D,H,H\nD,H,H,H\n", "D", "line 1 has 2 labels"),
        ("D,D,H,H\nD,H,H,H\nH,H,D,D\nH,D\n", "D", "line 4 has 2 labels"),
        ("X,D,Q\nD,D,H\nH,H,H\n", "D", "labels or values"),
    ],
)
def test_invalid_grid_of_labels_raises(file_writer, text, positive, message):
    with pytest.raises(ValueError, match=message):
        read_field(file_writer(text), positive=positive)
