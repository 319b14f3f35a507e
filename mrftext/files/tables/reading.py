"""Read a table from a file."""

import os
from collections.abc import Collection
from pathlib import Path

lazy import pandas as pd

from mrftext.files.cells import prefix_errors_with_path
from mrftext.files.delimited import split_text
from mrftext.files.delimited.sampling import sample_text
from mrftext.files.grids.gslib import parse_gslib_header, split_gslib_rows
from mrftext.files.sources import read_source
from mrftext.files.tables.large_tables import parse_large_table
from mrftext.files.tables.parsing import parse_table


def read_table(
    path: str | os.PathLike[str], *, sheet: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    r"""Read a table from delimited text or a workbook.

    The separator and the decimal mark are detected as by `read_field`. Titles, comments, blank rows and
    unnamed columns are dropped.

    Parameters
    ----------
    path : str or path
        Text with a header row, which may be compressed; an ``.xlsx``, ``.xls`` or ``.ods`` workbook; or a
        GSLIB file.
    sheet : str, optional
        The sheet to read, if a workbook has several.
    encoding : str, optional
        The encoding of text, such as ``"cp1250"``. The default is UTF-8, or failing that, Windows-1252.

    Returns
    -------
    pandas.DataFrame
        Columns of integers, floats or strings, with NaN for missing values. Quoted labels that resemble
        numbers, such as "1.1" and "1.10", stay strings, and are categorical if they repeat.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from mrftext import read_table
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "plots.csv")
    ...     _ = path.write_text("Spring survey\nplot;soil water\nA;12,5\nB;NA\n")
    ...     read_table(path)
      plot  soil water
    0    A        12.5
    1    B         NaN
    """
    return read_numbered_table(path, sheet=sheet, encoding=encoding).reset_index(drop=True)


def read_numbered_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    label_columns: Collection[str] = (),
) -> pd.DataFrame:
    """Read a table, indexed by source line number for error messages.

    In the columns named in `label_columns`, unquoted labels such as 1.1 and 1.10 stay distinct.
    """
    path = Path(path).expanduser()
    with prefix_errors_with_path(path):
        source = read_source(path, sheet, encoding)
        if not isinstance(source, str):
            return parse_table(source, None, label_columns)
        if header := parse_gslib_header(source):
            return parse_table(split_gslib_rows(source, header), header.names, label_columns)
        sample = sample_text(source, has_header=True)
        if sample is not None and (table := parse_large_table(sample, None, label_columns)) is not None:
            return table
        return parse_table(split_text(source, has_header=True), None, label_columns)
