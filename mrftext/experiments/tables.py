"""The summary tables of a study, and their CSV files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mrftext._arguments import Array
from mrftext._atomic import write_atomically
from mrftext.experiments.result_store import read_record
from mrftext.experiments.verdicts import tabulate_verdicts
from mrftext.files.spreadsheet_text import escape_spreadsheet_text

_TABLE_NAMES = ("summary", "settings", "efficiency", "comparisons", "pictures")
_TEXT_COLUMNS = (
    "setting", "group", "parameter", "estimator", "status", "bound_from", "sampler", "bits",
    "source", "statement", "comparison", "verdict", "evidence",
)  # fmt: skip
_INTEGER_COLUMNS = ("replicate", "replicates", "missing", "fields", "rows", "columns", "claim", "left_out")


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """The summary tables, from which every figure and verdict is computed.

    Parameters
    ----------
    record : dict
        The contents of ``study.json``.
    summary, settings, efficiency, comparisons, pictures : pandas.DataFrame
        The contents of the CSV files with those names.
    """

    record: dict[str, Any]
    summary: pd.DataFrame
    settings: pd.DataFrame
    efficiency: pd.DataFrame
    comparisons: pd.DataFrame
    pictures: pd.DataFrame

    def __repr__(self) -> str:
        return f"<Tables of the study {self.record['name']!r}>"

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        """Read ``study.json`` and the five tables.

        Parameters
        ----------
        folder : path
            The output directory of a study.
        """
        directory = Path(folder)
        return cls(read_record(directory), *(read_table(directory / f"{name}.csv") for name in _TABLE_NAMES))

    def write_csv_files(self, directory: Path) -> None:
        """Write the five tables to `directory`."""
        for name in _TABLE_NAMES:
            write_table(directory / f"{name}.csv", getattr(self, name))

    @property
    def claims(self) -> pd.DataFrame:
        """Each claim, with its verdict and evidence."""
        return tabulate_verdicts(self.comparisons)

    @property
    def groups(self) -> list[str]:
        """The groups of settings, in the study's order."""
        return list(self.settings["group"].unique())

    @property
    def missing(self) -> pd.DataFrame:
        """The number of replicates with no estimate, for each cell in which it is positive."""
        counts = self.summary[["setting", "estimator", "fields", "missing", "replicates"]]
        return counts[counts["missing"] > 0].drop_duplicates()


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file, escaping any text that a spreadsheet would evaluate as a formula."""
    escaped_columns = {
        name: table[name].astype(str).map(escape_spreadsheet_text, na_action="ignore", is_reversible=True)
        for name in _TEXT_COLUMNS
        if name in table
    }
    write_atomically(path, table.assign(**escaped_columns).to_csv(index=False, lineterminator="\n").encode())


def read_table(path: Path) -> pd.DataFrame:
    """Read a file from `write_table`. A label such as ``NA`` or ``0.40`` remains a string."""
    table = pd.read_csv(path, dtype=str, na_filter=False)
    for name, cells in table.items():
        if name in _TEXT_COLUMNS:
            table[name] = cells.str.removeprefix("'")
        else:
            dtype = int if name in _INTEGER_COLUMNS else float
            table[name] = np.array([float(cell or "nan") for cell in cells], dtype)
    return table


def pack_field(field: Array) -> str:
    """Return the bits of `field` in hexadecimal, or ``""`` for a failed draw, which is filled with −1."""
    return np.packbits(field).tobytes().hex() if field.min() >= 0 else ""


def unpack(picture: dict[Any, Any]) -> Array:
    """Return the field that one row of `Tables.pictures` encodes.

    Parameters
    ----------
    picture : dict
        The row, with the keys ``rows``, ``columns`` and ``bits``.

    Examples
    --------
    >>> from mrftext.experiments.tables import unpack
    >>> unpack({"rows": 2, "columns": 4, "bits": "c3"}).tolist()
    [[1, 1, 0, 0], [0, 0, 1, 1]]
    """
    shape = (picture["rows"], picture["columns"])
    packed = np.frombuffer(bytes.fromhex(picture["bits"]), np.uint8)
    return np.unpackbits(packed, count=shape[0] * shape[1]).reshape(shape).astype(np.int8)
