"""A data frame with ``pd.NA`` is a field with unobserved sites."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mrftext import Lattice
from mrftext.theory.fields import validate_fields
from mrftext.theory.measurements import validate_measurements

FIELD = np.array([[1, np.nan, 0], [1, 1, np.nan]])


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean"])
def test_nullable_frame_is_field_with_unobserved_sites(dtype):
    frame = pd.DataFrame(FIELD).astype(dtype)
    for x in frame, frame.astype(object), frame.to_numpy().tolist():
        assert_array_equal(validate_fields(x).to_array(), FIELD)
        assert_array_equal(validate_measurements(x, Lattice((2, 3))).to_array(), FIELD)
    assert_array_equal(validate_fields([frame, frame], Lattice((2, 3))).to_array(), [FIELD, FIELD])
    assert_array_equal(validate_fields(frame[1]).to_array(), FIELD[:, 1])
