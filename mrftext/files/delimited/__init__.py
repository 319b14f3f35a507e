"""Split delimited text into a two-dimensional array of cells, with pandas.

Throughout, `lines` maps line numbers to text. The separator " " means any run of whitespace, and the
separator "" means one cell for each character.

Reading order:

1. `splitting`: the steps from text to cells.
2. `separators`: records, cell counts and the detection of the separator.
3. `comments`: which lines that start with # are comments, and which are headers or rows.
4. `titles`: titles, footnotes and headers that lack a cell.
5. `sampling`: the cells at the start and end of a large file, which give its layout.
"""

from mrftext.files.delimited.splitting import split_text

__all__ = ["split_text"]
