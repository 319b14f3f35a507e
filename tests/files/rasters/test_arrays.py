"""NumPy's .npy and .npz files."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from raster_files import FIELD, INCOMPLETE_FIELD, LABELS
from scipy import sparse

from mrftext.files import read_field, read_values


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_with_one_array_needs_no_option(tmp_path, save):
    save(tmp_path / "map.npz", np.asfortranarray(INCOMPLETE_FIELD).astype(">f4"))
    assert_array_equal(read_field(tmp_path / "map.npz"), INCOMPLETE_FIELD, strict=True)


def test_variable_selects_array(tmp_path):
    path = tmp_path / "maps.npz"
    np.savez(path, presence=FIELD, cover=LABELS, notes=np.array([None]))
    assert_array_equal(read_values(path, variable="cover"), LABELS)
    assert_array_equal(read_field(path, variable="cover", positive=3), LABELS == 3)
    for variable in None, "soil":
        with pytest.raises(ValueError, match=r"--variable\) to one of 'presence', 'cover', 'notes'"):
            read_field(path, variable=variable)
    with pytest.raises(ValueError, match="dtype object"):
        read_field(path, variable="notes")


@pytest.mark.parametrize("stored_shape", [(10,), (10, 1), (1, 10)])
def test_shape_arranges_vector_by_rows(tmp_path, stored_shape):
    np.save(tmp_path / "map.npy", FIELD.reshape(stored_shape))
    assert_array_equal(read_field(tmp_path / "map.npy", shape=(2, 5)), FIELD, strict=True)
    with pytest.raises(ValueError, match="shape"):
        read_field(tmp_path / "map.npy", shape=(3, 3))


def test_sparse_matrix_is_named(tmp_path):
    sparse.save_npz(tmp_path / "map.npz", sparse.csr_array(FIELD))
    with pytest.raises(ValueError, match="SciPy sparse matrix"):
        read_field(tmp_path / "map.npz")


def test_truncated_npz_raises(tmp_path):
    np.savez_compressed(tmp_path / "map.npz", FIELD)
    (tmp_path / "map.npz").write_bytes((tmp_path / "map.npz").read_bytes()[:-30])
    with pytest.raises(ValueError, match="corrupt"):
        read_field(tmp_path / "map.npz")
