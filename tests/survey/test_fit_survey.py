"""`fit_survey` against logistic regression in statsmodels, enumeration and published estimates."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import get_restricted_data_path
from scipy import sparse, special

import mrftext as mrf
from mrftext import NoEstimateError, fit_survey

FORMULA = "present ~ altitude + wetness + habitat"


def build_adjacency(table, radius=50):
    points = table[["easting", "northing"]].to_numpy()
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    return ((distances > 0) & (distances <= radius)).astype(float)


def build_design_matrix(table, weights):
    """Return the design matrix of the pseudo-likelihood's logistic regression, with NaN in unknown terms."""
    response = table["present"].to_numpy(float)
    neighbour_sum = np.where(
        weights @ np.isnan(response) > 0, np.nan, weights @ np.nan_to_num(response - 0.5)
    )
    habitats = [table["habitat"] == level for level in ("heath", "wood")]
    return np.column_stack(
        [np.ones(len(table)), table["altitude"], table["wetness"], *habitats, neighbour_sum]
    )


def fit_reference_logit(table, weights):
    return sm.Logit(
        table["present"].to_numpy(float), build_design_matrix(table, weights), missing="drop"
    ).fit(disp=0)


@pytest.mark.parametrize(
    ("options", "radius"), [({}, 50), ({"neighbours": 8}, 75), ({"radius": 50}, 50), ({"radius": 100}, 100)]
)
def test_mple_matches_logistic_regression_in_any_row_order(table, options, radius):
    expected = fit_reference_logit(table, build_adjacency(table, radius))
    for reordered_table in table, table.sample(frac=1, random_state=1):
        fit = fit_survey(reordered_table, formula=FORMULA, **options)
        assert_allclose(fit.params, expected.params, atol=1e-7)
        assert_allclose(fit.predict_rows("conditional").sort_index(), expected.predict(), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"radius": 50}])
def test_simulated_standard_errors_are_independent_of_row_order(table, options):
    fits = [fit_survey(rows, formula=FORMULA, rng=1, **options) for rows in (table, table[::-1])]
    assert fits[0].summary() == fits[1].summary() == pickle.loads(pickle.dumps(fits[0])).summary()


@pytest.mark.parametrize("adjacency_type", [np.asarray, sparse.csr_array, mrf.Graph])
def test_weighted_adjacency_matches_logistic_regression(table, adjacency_type):
    weights = build_adjacency(table) + 0.5 * build_adjacency(table, 75)
    fit = fit_survey(table, formula=FORMULA, adjacency=adjacency_type(weights))
    assert_allclose(fit.params, fit_reference_logit(table, weights).params, atol=1e-7)


def test_adjacency_labels_are_matched_to_table_index(table):
    weights = build_adjacency(table)
    fit = fit_survey(table[::-1], formula=FORMULA, adjacency=pd.DataFrame(weights))
    assert_allclose(fit.params, fit_reference_logit(table, weights).params, atol=1e-7)


@pytest.mark.parametrize("label_format", ["plot {}", "{}"])
def test_adjacency_labels_are_matched_to_column_in_any_row_order(table, tmp_path, label_format):
    table = table[:150].assign(plot=[label_format.format(k + 1) for k in range(150)])
    weights = pd.DataFrame(build_adjacency(table), table["plot"].tolist(), table["plot"].tolist())
    expected = fit_reference_logit(table, weights.to_numpy()).params
    shuffled = table.sample(frac=1, random_state=1, ignore_index=True)
    weights.to_csv(tmp_path / "adjacency.csv")
    shuffled.to_csv(tmp_path / "plots.csv", index=False)
    replicated_table = pd.concat([shuffled.assign(year=1), table.assign(year=2)])
    for fit in [
        fit_survey(shuffled, formula=FORMULA, adjacency=weights[::-1]),
        fit_survey(tmp_path / "plots.csv", formula=FORMULA, adjacency=tmp_path / "adjacency.csv"),
        fit_survey(replicated_table, formula=FORMULA, adjacency=weights, replicate="year"),
    ]:
        assert_allclose(fit.params, expected, atol=1e-6)
        assert "matched to plot" in fit.survey.describe()
    with pytest.raises(ValueError, match="matched to plot or matched to other"):
        fit_survey(shuffled.assign(other=table["plot"]), formula=FORMULA, adjacency=weights)


@pytest.mark.parametrize("labelled_axes", ["both", "rows"])
@pytest.mark.parametrize(
    ("matrix_format", "table_format"), [("{:06}", "{}"), ("{}", "{}.0"), ("Plot {}", "PLOT {}")]
)
def test_label_matching_ignores_case_and_number_format(
    table, tmp_path, labelled_axes, matrix_format, table_format
):
    codes = 1001 + np.arange(60) ** 2
    table = table[:60].assign(plot=list(map(table_format.format, codes)))
    names = list(map(matrix_format.format, codes))
    header = names if labelled_axes == "both" else [f"V{k + 1}" for k in range(60)]
    pd.DataFrame(build_adjacency(table), names, header).to_csv(tmp_path / "adjacency.csv")
    shuffled = table.sample(frac=1, random_state=1)
    survey = mrf.Survey(shuffled, "present", adjacency=tmp_path / "adjacency.csv")
    assert_array_equal(survey.to_rows(np.arange(60)), shuffled.index)


@pytest.mark.parametrize("invalid_label", ["plot 7x", "plot 8"])
def test_single_unmatched_label_raises(table, invalid_label):
    names = [f"plot {k}" for k in range(60)]
    weights = pd.DataFrame(build_adjacency(table[:60]), names, names)
    table = table[:60].assign(plot=[*names[:7], invalid_label, *names[8:]])
    with pytest.raises(
        ValueError, match=f"plot holds most of the adjacency's labels, but '{invalid_label}' at row 7"
    ):
        mrf.Survey(table[::-1], "present", adjacency=weights)


def test_adjacency_with_default_index_is_matched_by_column_labels(table):
    table = table[:60].assign(plot=[f"plot {k}" for k in range(60)])
    weights = pd.DataFrame(build_adjacency(table), columns=table["plot"].tolist())
    survey = mrf.Survey(table[::-1].reset_index(drop=True), "present", adjacency=weights)
    assert_array_equal(survey.to_rows(np.arange(60)), np.arange(60)[::-1])


def test_unlabelled_adjacency_is_matched_to_filtered_table_by_position(table):
    table = table[:60].drop(7)
    survey = mrf.Survey(table, "present", adjacency=pd.DataFrame(build_adjacency(table)))
    assert_array_equal(survey.to_rows(np.arange(59)), np.arange(59))


@pytest.mark.parametrize("code", [-99, 999, -3.4e38])
def test_undeclared_missing_value_code_in_covariate_raises(table, code):
    table.loc[40, "wetness"] = code
    with pytest.raises(ValueError, match="row 40, column 'wetness' looks like a missing-value code"):
        fit_survey(table, formula=FORMULA)
    assert "1 site, which serves" in fit_survey(table, formula=FORMULA, missing=code).notes[0]


def test_errors_suggest_remedies_for_pandas_and_r_idioms(table):
    with pytest.raises(ValueError, match="reset_index"):
        fit_survey(table.set_index(["easting", "northing"]), "present", "easting,northing")
    with pytest.raises(ValueError, match=r"write C\(x\)"):
        fit_survey(table, formula="present ~ as.factor(habitat)")


def test_invalid_adjacency_raises(table):
    weights = build_adjacency(table)
    with pytest.raises(ValueError, match="symmetric"):
        fit_survey(table, "present", adjacency=weights / weights.sum(axis=1, keepdims=True).clip(1))
    with pytest.raises(ValueError, match="its own neighbour"):
        fit_survey(table, "present", adjacency=weights + np.eye(len(table)))
    with pytest.raises(ValueError, match=f"the table has {len(table) - 1} rows"):
        fit_survey(table[1:], "present", adjacency=weights)


@pytest.mark.parametrize("options", [{}, {"radius": 50}])
def test_replicate_fields_are_disconnected(table, options):
    is_west = table["easting"] < table["easting"].median()
    expected = fit_reference_logit(
        table, build_adjacency(table) * np.equal.outer(is_west.to_numpy(), is_west.to_numpy())
    )
    table = table.assign(side=is_west, easting=table["easting"] + 500 * is_west)  # the replicates overlap
    with pytest.raises(ValueError, match=r"duplicate coordinates.*--replicate"):
        fit_survey(table, formula=FORMULA, **options)
    fit = fit_survey(table, formula=FORMULA, replicate="side", **options)
    assert_allclose(fit.params, expected.params, atol=1e-7)


@pytest.mark.parametrize("replicate", [["side", "half"], ("side", "half"), "side, half"])
def test_replicate_accepts_several_columns(table, replicate):
    table["side"] = table["easting"] < table["easting"].median()
    table["half"] = np.where(table["northing"] < table["northing"].median(), "south", "north")
    groups = table.groupby(["side", "half"]).ngroup().to_numpy()
    expected = fit_reference_logit(table, build_adjacency(table) * np.equal.outer(groups, groups))
    assert_allclose(
        fit_survey(table, formula=FORMULA, replicate=replicate).params, expected.params, atol=1e-7
    )


def test_numeric_labels_in_file_stay_distinct_as_levels_and_replicates(table, tmp_path):
    table["zone (code)"] = table["habitat"].map({"grass": "1.1", "heath": "1.10", "wood": "-9"})
    table["visit"] = np.where(table["easting"] < table["easting"].median(), "2.1", "2.10")
    table.to_csv(tmp_path / "plots.csv", index=False)
    survey = mrf.Survey(
        tmp_path / "plots.csv", formula="present ~ C(zone (code))", replicate="visit", missing=-9
    )
    assert survey.counts()["fields"] == 2
    (indicator,) = survey.covariates.values()
    assert_array_equal(survey.to_rows(indicator), table["habitat"].map({"grass": 0, "heath": 1}))


def test_nearest_neighbours_match_logistic_regression_in_any_row_order(table):
    points = table[["easting", "northing"]].to_numpy()
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    is_near = (distances > 0) & (distances <= np.sort(distances)[:, [3]])
    expected = fit_reference_logit(table, (is_near | is_near.T).astype(float))
    for rows in table, table.sample(frac=1, random_state=1):
        assert_allclose(fit_survey(rows, formula=FORMULA, nearest=3).params, expected.params, atol=1e-7)


def test_mle_with_zero_lam_matches_statsmodels_logit(table):
    expected = sm.Logit.from_formula(FORMULA, table).fit(disp=0)
    fit = fit_survey(table, formula=FORMULA, method="mle", fixed={"lam": 0})
    names = expected.params.index.str.replace("Intercept", "intercept")
    assert_allclose(fit.params[names], expected.params, atol=1e-7)
    assert_allclose(fit.stderr[names], expected.bse, rtol=1e-5)
    assert fit.objective == pytest.approx(expected.llf)


def test_mple_omits_only_terms_that_depend_on_missing_values(table):
    table.loc[[40, 41, 200], "wetness"] = np.nan
    table.loc[[41, 100], "present"] = np.nan
    fit = fit_survey(table, formula=FORMULA)
    expected = fit_reference_logit(table, build_adjacency(table))
    assert_allclose(fit.params, expected.params, atol=1e-7)
    assert (fit.terms, fit.objective) == (expected.nobs, pytest.approx(expected.llf))
    assert [note.split(":")[1].split()[0] for note in fit.notes] == ["2", "2"]
    probabilities = special.expit(build_design_matrix(table, build_adjacency(table)) @ expected.params)
    assert_allclose(fit.predict_rows("conditional"), probabilities, atol=1e-7)


@pytest.mark.parametrize("options", [{"centred": True, "coding": (0, 1)}, {"block": 2}])
def test_fit_is_independent_of_missing_covariate_placeholder(table, monkeypatch, options):
    table.loc[[40, 200], "wetness"] = np.nan
    expected = fit_survey(table, formula=FORMULA, **options)
    monkeypatch.setattr(np, "nanmean", lambda values: np.nanmax(values))
    actual = fit_survey(table, formula=FORMULA, **options)
    assert actual.model.covariates["wetness"].sum() != expected.model.covariates["wetness"].sum()
    assert_allclose(actual.params, expected.params, atol=1e-6)
    assert_allclose(actual.predict_rows(), expected.predict_rows(), atol=1e-5)


@pytest.mark.parametrize(
    ("assignment", "formula", "message"),
    [
        (
            "feet = 3.28 * altitude",
            "altitude + wetness + feet",
            "of feet: it is collinear with altitude over",
        ),
        ("year = 2009", "altitude + year", "of year: it is constant"),
        ("copy = present", "copy", "separation"),
        ("present = present * (habitat != 'wood')", "habitat", r"habitat\[T.wood\] → -∞.*separation"),
        ("present = 0", "altitude", "'present' is 0 at every site"),
    ],
)
@pytest.mark.parametrize("method", ["mple", "mle"])
def test_degenerate_data_raise_no_estimate_error(table, assignment, formula, message, method):
    with pytest.raises(NoEstimateError, match=message):
        fit_survey(table.eval(assignment), "present", formula=formula, method=method)


def test_invalid_coordinates_raise(table):
    with pytest.raises(ValueError, match=f"position 3 and position {len(table)} have duplicate"):
        fit_survey(pd.concat([table, table[3:4]]), "present")
    with pytest.raises(ValueError, match="--coords"):
        fit_survey(table.rename(columns={"easting": "along"}), "present")
    jitter = np.random.default_rng(1).uniform(-20, 20, len(table))
    for shift in jitter, jitter.round():
        with pytest.raises(ValueError, match="--radius"):
            fit_survey(table.assign(easting=table["easting"] + shift), "present")
    with pytest.raises(ValueError, match="no two sites are within"):
        fit_survey(table, "present", radius=0.05)


def test_positive_and_threshold_options_encode_response(table):
    expected = mrf.Survey(table, "present").field
    labelled_table = table.assign(present=np.where(table["present"], "ill", "well"))
    assert_array_equal(mrf.Survey(labelled_table, "present", positive="ill").field, expected)
    assert_array_equal(
        mrf.Survey(table.eval("present = 5 * present"), "present", threshold=0).field, expected
    )
    labelled_table.loc[3, "present"] = "il"
    with pytest.raises(ValueError, match="'ill' and one other label"):
        mrf.Survey(labelled_table, "present", positive="ill")


def test_predict_rows_reuses_fitted_scales_and_levels(table):
    fit = fit_survey(table, formula="present ~ scale(wetness) + habitat")
    subset = table.query("habitat != 'grass'").drop(columns="present")
    assert_allclose(fit.predict_rows("endogenous", subset), fit.predict_rows("endogenous")[subset.index])
    with pytest.raises(ValueError, match=r"no coefficient for the levels.*bog"):
        fit.predict_rows("endogenous", table.replace("wood", "bog"))
    with pytest.raises(ValueError, match="no column 'wetness'"):
        fit.predict_rows("endogenous", table.drop(columns="wetness"))


def test_marginals_for_new_table_match_enumeration(table):
    fit = fit_survey(table, formula="present ~ wetness")
    new_table = pd.DataFrame({"easting": [0, 50, 100], "northing": 0, "wetness": [20.0, 50.0, 80.0]})
    exact = mrf.enumerate_fields(
        mrf.Autologistic((1, 3), {"wetness": [new_table["wetness"]]}).with_params(**fit.params)
    )
    assert_allclose(fit.predict_rows("marginal", new_table), exact.probabilities @ exact.fields[:, 0])


def test_centred_hydrocotyle_fit_matches_published_estimates():
    path = get_restricted_data_path("hydrocotyle.csv")
    fit = fit_survey(path, "obs", "X,Y", "altitude + temperature", coding=(0, 1), centred=True)
    assert_allclose(fit.params, [-2.289869, -0.160164, 0.063430, 1.506412], atol=2e-6)
    assert fit.objective == pytest.approx(-846.709, abs=1e-3)


def test_endive_torus_fit_matches_published_estimates():
    path = get_restricted_data_path("besag.endive.txt")
    fit = fit_survey(path, "disease", boundary="torus", coding=(0, 1), centred=True)
    assert_allclose(
        [special.expit(fit.params["intercept"]), fit.params["lam"]], [0.125805, 0.821281], atol=1e-6
    )
