"""Parse cells as a grid, with a line for each lattice row, or as a single column of values.

Reading order:

1. `parsing`: one grid, without its margins and labels.
2. `labels`: the row and column labels around numbers.
3. `classes`: a grid of class labels, of which one is state 1.
4. `blocks`: several grids, separated by blank lines.
5. `gslib`: GSLIB and SGeMS files.
"""

from mrftext.files.grids.labels import are_names
from mrftext.files.grids.parsing import BLANK_CHOICES, LABEL_COUNTS, parse_grid

__all__ = ["BLANK_CHOICES", "LABEL_COUNTS", "are_names", "parse_grid"]
