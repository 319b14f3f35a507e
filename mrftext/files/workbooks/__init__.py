"""Read one sheet of a workbook as a two-dimensional array of cells.

pandas is not used, because it silently converts an error cell such as #DIV/0! to a missing value.

Reading order:

1. `reading`: the format of a workbook, and errors in corrupt files.
2. `sheets`: the choice of a sheet, its merged cells and its margins, in every format.
3. `xlsx`, `xls` and `ods`: the values of one format, and its formulas that were never calculated.
"""

from mrftext.files.workbooks.reading import WORKBOOK_SIGNATURES, read_workbook

__all__ = ["WORKBOOK_SIGNATURES", "read_workbook"]
