"""The file of probabilities that ``mrftext fit --probabilities`` writes."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import mrftext as mrf
from mrftext._atomic import write_atomically
from mrftext.cli.outputs import STACK_SUFFIXES, select_reference_raster, validate_output_path
lazy from mrftext.files.probabilities import encode_probabilities
lazy from mrftext.files.spreadsheet_text import escape_spreadsheet_text


class PredictionKind(StrEnum):
    """The values of ``--prediction``."""

    MARGINAL = "marginal"
    CONDITIONAL = "conditional"
    ENDOGENOUS = "endogenous"


class PredictionOutput(NamedTuple):
    """The values of ``--probabilities``, ``--prediction`` and ``--force``."""

    path: Path
    kind: PredictionKind | None
    overwrite: bool

    def validate_path(self, input_paths: list[Path], *, is_table: bool, is_stack: bool = False) -> None:
        """Raise unless the file can be written, and its format can hold the probabilities."""
        if self.path.resolve() in [path.expanduser().resolve() for path in input_paths]:
            raise ValueError(f"{self.path}: --probabilities must not name an input file")
        suffixes = (".csv",) if is_table else STACK_SUFFIXES if is_stack else (".csv", *STACK_SUFFIXES)
        validate_output_path(self.path, "--probabilities", suffixes, self.overwrite)

    def write_probabilities(self, result: mrf.Fit, input_path: Path) -> str:
        """Write the probabilities of `result`, and return a line that describes the file."""
        if isinstance(result, mrf.SurveyFit):
            kind = self.kind or PredictionKind.MARGINAL
            contents = _encode_row_probabilities(result, kind)
        else:
            # Without covariates, the marginal map is nearly constant.
            kind = self.kind or PredictionKind.CONDITIONAL
            like = select_reference_raster(input_path.expanduser(), self.path)
            contents = encode_probabilities(self.path, result.predict(kind), like)
        write_atomically(self.path, contents, overwrite=self.overwrite)
        return f"Wrote {self.path}: {kind} probabilities"


def _encode_row_probabilities(result: mrf.SurveyFit, kind: str) -> bytes:
    """Return CSV with the identifying columns and the probability of each row, in the table's order."""
    table = result.survey.row_keys.map(_escape_cell).rename(columns=_escape_cell)
    table.insert(table.shape[1], "probability", result.predict_rows(kind).round(6), allow_duplicates=True)
    return table.to_csv(index=False, na_rep="NA", lineterminator="\n").encode()


def _escape_cell(cell: object) -> object:
    return escape_spreadsheet_text(cell, is_reversible=True) if isinstance(cell, str) else cell
