"""The stored runs in data/thesis, which the book's results chapter reports."""

from pathlib import Path

import numpy as np
import pytest
from oracles import TORUS_MOMENTS
from scipy import stats

from mrftext.experiments import Tables, load_study
from mrftext.experiments.result_store import create_record

DATA_DIRECTORY = Path(__file__).parents[2] / "data/thesis"
PRESETS = ["thesis", "efficiency", "couplings", "blocks", "sisim-blocks"]
BETAS = [0.4, 0.6, 0.8, 0.83]


def read_stored_tables(preset):
    return Tables.read(DATA_DIRECTORY if preset == "thesis" else DATA_DIRECTORY / preset)


def read_mle_rows():
    """Return the Ising rows whose Var S is known independently, with the resulting bound as ``reference``."""
    summary = read_stored_tables("thesis").summary
    rows = summary[(summary["estimator"] == "mle") & summary["truth"].isin(BETAS)]
    assert len(rows) == len(BETAS) * 9
    variance = np.array([TORUS_MOMENTS[beta][2] for beta in rows["truth"]])
    return rows.assign(reference=(variance * rows["fields"]) ** -0.5)


def is_consistent_with_bound(rows):
    """Test each standard deviation, and then their pooled variance ratio, at 0.1% in each tail."""
    degrees_of_freedom = rows["replicates"] - rows["missing"] - 1
    chi2 = degrees_of_freedom * (rows["sd"] / rows["reference"]) ** 2
    p_values = np.minimum(stats.chi2.cdf(chi2, degrees_of_freedom), stats.chi2.sf(chi2, degrees_of_freedom))
    # Within a setting, K fields are the first of L, so the two variances have a correlation of K / L.
    field_counts = rows["fields"].unique()
    correlation = np.minimum.outer(field_counts, field_counts) / np.maximum.outer(field_counts, field_counts)
    standard_error = np.sqrt(2 / degrees_of_freedom.min() * correlation.mean() / len(BETAS))
    pooled_ratio = (chi2 / degrees_of_freedom).mean()
    max_deviation = stats.norm.isf(0.001) * standard_error
    return p_values.min() > 0.001 / len(rows) and abs(pooled_ratio - 1) < max_deviation


@pytest.mark.parametrize("preset", PRESETS)
def test_stored_record_matches_preset(preset):
    record = read_stored_tables(preset).record
    # A new version of the package does not make the results stale.
    assert record == create_record(load_study(preset)) | {"mrftext": record["mrftext"]}


@pytest.mark.parametrize("preset", PRESETS)
def test_stored_tables_contain_all_cells_and_comparisons_of_preset(preset):
    study = load_study(preset)
    tables = read_stored_tables(preset)
    cells = study.cells()
    stored_keys = tables.summary[["setting", "estimator", "fields", "parameter"]]
    assert sorted(stored_keys.itertuples(index=False, name=None)) == sorted(cell[1:] for cell in cells)

    pairs = [(claim, comparison) for claim in study.claims for comparison in claim.list_comparisons(cells)]
    stored_labels = tables.comparisons[["statement", "comparison"]].to_numpy().tolist()
    assert stored_labels == [[claim.statement, comparison.label] for claim, comparison in pairs]
    limits = np.array([[comparison.check.above, comparison.check.below] for _, comparison in pairs], float)
    np.testing.assert_array_equal(tables.comparisons[["above", "below"]], limits)


def test_stored_bound_matches_reference_variance():
    rows = read_mle_rows()
    np.testing.assert_allclose(rows["bound"], rows["reference"], rtol=1e-6)


def test_stored_mle_sd_is_consistent_with_bound():
    assert is_consistent_with_bound(read_mle_rows())


@pytest.mark.parametrize("factor", [0.85, 1.15])
def test_consistency_check_detects_15_percent_sd_error(factor):
    rows = read_mle_rows()
    assert not is_consistent_with_bound(rows.assign(sd=factor * rows["sd"]))
