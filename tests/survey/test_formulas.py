"""Column names, arithmetic, categories and errors in the formula of a `Survey`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mrftext import Survey


def evaluate_terms(table, formula, **options):
    survey = Survey(table, "present", formula=formula, **options)
    return {name: survey.to_rows(values) for name, values in survey.covariates.items()}


@pytest.mark.parametrize(
    "name",
    [
        "soil water", "soil.water", "N-total", "Water (%)", "water(mm)", "10m wind", "temp °C", "mg/kg",
        "a+b", "it's", "lambda", "scale", "C", "np", "Intercept", "høyde", "altitude 2",
    ],
)  # fmt: skip
def test_formula_resolves_arbitrary_column_names(table, name):
    wetness = table["wetness"]
    table = table.rename(columns={"wetness": name})
    actual = evaluate_terms(table, f"altitude + {name} + scale(`{name}`) + log({name})")
    assert list(actual) == ["altitude", name, f"scale({name})", f"log({name})"]
    expected = [table["altitude"], wetness, (wetness - wetness.mean()) / wetness.std(), np.log(wetness)]
    assert_allclose(list(actual.values()), expected)


def test_ambiguous_column_name_requires_backticks(table):
    table["altitude:wetness"] = 1 / table["wetness"]
    with pytest.raises(ValueError, match="backticks"):
        evaluate_terms(table, "altitude:wetness")
    assert_allclose(*evaluate_terms(table, "`altitude:wetness`").values(), 1 / table["wetness"])
    assert_allclose(
        *evaluate_terms(table, "`altitude`:`wetness`").values(), table["altitude"] * table["wetness"]
    )
    with pytest.raises(ValueError, match="both called"):
        evaluate_terms(table, "`altitude:wetness` + `altitude`:`wetness`")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("I(wetness^2)", "wetness ** 2"),
        ("I(wetness**2.5 - altitude)", "wetness ** 2.5 - altitude"),
        ("I(wetness*wetness)", "wetness ** 2"),
        ("sqrt(wetness)", "wetness ** 0.5"),
        ("np.log(WETNESS)", "log(wetness)"),
        ("Present ~ Q('wetness')", "wetness"),
        ("`2019`", "altitude"),
        ("I(habitat == 'wood')", "habitat == 'wood'"),
    ],
)
def test_arithmetic_terms_match_pandas_eval(table, formula, expected):
    extended_table = table.assign(wood=0)
    extended_table[2019] = table["altitude"]
    assert_allclose(*evaluate_terms(extended_table, formula).values(), table.eval(expected).astype(float))


def test_categorical_and_interaction_terms_use_treatment_coding(table):
    table["zone"] = table.index % 2 + 1
    actual = evaluate_terms(table, "altitude * habitat + C(zone)")
    is_heath = table["habitat"] == "heath"
    is_wood = table["habitat"] == "wood"
    expected = {
        "altitude": table["altitude"],
        "habitat[T.heath]": is_heath,
        "habitat[T.wood]": is_wood,
        "C(zone)[T.2]": table["zone"] == 2,
        "altitude:habitat[T.heath]": table["altitude"] * is_heath,
        "altitude:habitat[T.wood]": table["altitude"] * is_wood,
    }
    pd.testing.assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected).astype(float))
    assert list(evaluate_terms(table, "(altitude + wetness)^2")) == [
        "altitude",
        "wetness",
        "altitude:wetness",
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("altitude + altitude^2", r"I\(x\*\*2\)"),
        ("log(wetness)**2", r"I\(x\*\*2\)"),
        ("altitude * altitude", r"I\(x\*\*2\)"),
        ("altitude - wetness", "only removes the term wetness"),
        ("altitude, wetness", r"join terms with \+"),
        ("altitude wetness", "between `altitude` and `wetness`"),
        ("altitude + 2019", "backticks"),
        ("altitud", "did you mean 'altitude'"),
        ("log(`wet ness`)", "did you mean 'wetness'"),
        ("factor(habitat)", "no function factor"),
        ("altitude | habitat", "one sum of terms"),
        ("absent ~ altitude", "the response is 'present'"),
        ("altitude + present", "cannot also be a covariate"),
        ("log(altitude)", r"log\(altitude\) is -inf at row 0"),
    ],
)
def test_invalid_formula_raises(table, formula, message):
    with pytest.raises(ValueError, match=message):
        evaluate_terms(table, formula)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("wetness", "12 %", "holds numbers, but also '12 %' at row 5"),
        ("wetness", "1,234", "holds numbers, but also '1,234' at row 5"),
        ("wetness", -9999, "-9999 at row 5, column 'wetness' looks like a missing-value code"),
        ("habitat", "Grass", "both 'grass' and, at row 5, 'Grass'"),
    ],
)
def test_invalid_covariate_cell_raises(table, name, value, message):
    table[name] = table[name].astype(object)
    table.loc[5, name] = value
    with pytest.raises(ValueError, match=message):
        evaluate_terms(table, name)


def test_scale_excludes_missing_value_code(table):
    wetness = table["wetness"].mask(table.index == 5)
    actual = evaluate_terms(table.assign(wetness=wetness.fillna(-9999)), "scale(wetness)", missing=-9999)
    assert_allclose(actual["scale(wetness)"], (wetness - wetness.mean()) / wetness.std())


def test_column_names_and_cells_are_not_executed(table, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    table = table.rename(columns={"wetness": code}).replace("wood", code)
    assert list(evaluate_terms(table, f"habitat + scale(`{code}`)"))[1:] == [
        f"habitat[T.{code}]",
        f"scale({code})",
    ]
    assert not (tmp_path / "ran").exists()
