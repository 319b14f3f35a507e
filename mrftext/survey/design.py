"""Build the design matrix of a formula, with formulaic, which evaluates its terms as Python code."""

import re
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import DataMismatchWarning, FormulaicError, FormulaParsingError

from mrftext._arguments import Array
from mrftext.errors import NoEstimateError, build_no_estimate_error
from mrftext.files.columns import create_missing_column_error, find_columns, format_row_name
from mrftext.survey.covariates import parse_covariate
from mrftext.survey.formulas import Formula

#: Functions that a formula may call, in addition to formulaic's own.
_EXTRA_FUNCTIONS = {"sqrt": np.sqrt, "log1p": np.log1p}


class Design(NamedTuple):
    """The design matrix of a table.

    Attributes
    ----------
    columns : dict of ndarray
        One for each coefficient except the intercept, with NaN in the rows that lack any covariate.
    has_intercept : bool
    formula : Formula
    model_spec : formulaic.ModelSpec
        The state fitted to the table: the levels of categories, and the parameters of terms such as scale(x).
    """

    columns: dict[str, Array]
    has_intercept: bool
    formula: Formula
    model_spec: Any


def build_design(
    table: pd.DataFrame,
    formula_text: str,
    response: Hashable,
    missing: float | None,
    reference_design: Design | None = None,
) -> Design:
    """Evaluate a formula on `table`, with the levels, scales and knots of `reference_design` if given."""
    formula = reference_design.formula if reference_design else Formula.parse_text(formula_text, table)
    column_names = formula.column_names
    if any(
        find_columns(table, name) == find_columns(table, response) != [] for name in column_names.values()
    ):
        raise ValueError(f"the response {response!r} cannot also be a covariate")
    covariates = {
        key: parse_covariate(table, name, formula.is_categorical(key), missing)
        for key, name in column_names.items()
    }
    data = pd.DataFrame(covariates, table.index)
    # Drop incomplete rows first: a NaN would propagate to the mean in scale(x) or to the knots of a spline.
    is_complete = data.notna().all(axis=1).to_numpy()
    if not is_complete.any():
        empty_names = [name for key, name in column_names.items() if data[key].isna().all()]
        name_list = " and ".join(map(repr, empty_names or column_names.values()))
        raise ValueError(f"no row has a value for {name_list}")
    data = data[is_complete].apply(_remove_unused_levels) if column_names else data
    model_spec = reference_design.model_spec if reference_design else None
    with _translate_formulaic_errors(formula, table):
        matrix = _build_model_matrix(formula, data.reset_index(drop=True), model_spec)

    columns = {}
    for key in matrix.columns.drop("Intercept", errors="ignore"):
        name = formula.restore_column_names(key)
        values = matrix[key].to_numpy(float)
        if not np.isfinite(values).all():
            position = int(np.isfinite(values).argmin())
            raise ValueError(f"the term {name} is {values[position]} at {format_row_name(data, position)}")
        if name in columns:
            raise ValueError(f"a column and another term are both called {name}; rename the column")
        columns[name] = np.full(len(table), np.nan)
        columns[name][is_complete] = values
    return Design(columns, "Intercept" in matrix.columns, formula, matrix.model_spec)


def reject_collinear_columns(columns: dict[str, Array]) -> None:
    """Raise NoEstimateError, with the column names, if one is a linear combination of those before it."""
    names = list(columns)
    matrix = np.array(list(columns.values())).T
    if len(matrix) < len(names):
        raise NoEstimateError(f"{len(matrix)} usable sites cannot determine {len(names)} coefficients")
    r_factor = np.asarray(np.linalg.qr(matrix, mode="r"))
    norms = np.linalg.norm(r_factor, axis=0)
    dependent_columns = np.flatnonzero(np.abs(r_factor.diagonal()) <= 1e-9 * norms)
    if dependent_columns.size:
        k = int(dependent_columns[0])
        contributions = np.linalg.solve(r_factor[:k, :k], r_factor[:k, k]) * norms[:k]
        other_names = [names[j] for j in np.flatnonzero(np.abs(contributions) > 1e-6 * norms[k])]
        cause = f"collinear with {', '.join(other_names)}" if set(other_names) - {"intercept"} else "constant"
        raise build_no_estimate_error(
            [names[k]], f"it is {cause} over the fitted sites; remove it from the formula"
        )


def _build_model_matrix(formula: Formula, data: pd.DataFrame, model_spec: Any) -> Any:
    """Return formulaic's model matrix for `data`, from `model_spec` or, if that is None, from `formula`."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # Otherwise an unknown level would be encoded as the reference level.
        warnings.simplefilter("error", DataMismatchWarning)
        model_spec = model_spec or ModelSpec.from_spec(formula.parse_terms(), na_action="ignore")
        return model_spec.get_model_matrix(data, context=_EXTRA_FUNCTIONS)


@contextmanager
def _translate_formulaic_errors(formula: Formula, table: pd.DataFrame) -> Iterator[None]:
    """Re-raise formulaic's errors as ValueError, with the original column names and a remedy."""
    try:
        yield
    except DataMismatchWarning as warning:
        levels = re.search(r"\{.*\}", str(warning))
        raise ValueError(
            f"the fit has no coefficient for the levels {levels[0] if levels else warning}"
        ) from None
    except (FormulaicError, SyntaxError, ValueError, TypeError) as error:
        cause = formula.restore_column_names(str(error).partition("\n")[0])
        if match := re.search(r"NameError: (?:`(.*)` is not present|name '(.*)' is not defined)", cause):
            name = match[1] or match[2]
            if not re.search(rf"\b{re.escape(name)}\s*\(", formula.code):
                raise create_missing_column_error(table, name) from None
            cause = f"there is no function {name}; use C, I, scale, center, poly, bs, log, sqrt or one of np"
        elif re.search(r"\bas\.factor\(", formula.code):
            cause = "for R's as.factor(x), write C(x)"
        elif isinstance(error, FormulaParsingError):
            remedy = "join terms with +, put arithmetic inside I(), and a name such as 2019 in backticks"
            cause = f"{cause.partition('. ')[0].rstrip('.')}; {remedy}"
        raise ValueError(f"the formula {formula.text!r} is invalid: {cause}") from None


def _remove_unused_levels(column: pd.Series) -> pd.Series:
    return column.cat.remove_unused_categories() if isinstance(column.dtype, pd.CategoricalDtype) else column
