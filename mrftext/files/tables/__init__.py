"""Read a table with a header, and infer the type of each column.

Reading order:

1. `reading`: from a file to a data frame.
2. `parsing`: from cells to a header and columns.
3. `column_types`: whether a column holds numbers or labels.
4. `large_tables`: the same result for a long, regular text, with pandas parsing the numbers.
"""

from mrftext.files.tables.parsing import parse_table
from mrftext.files.tables.reading import read_numbered_table, read_table

__all__ = ["parse_table", "read_numbered_table", "read_table"]
