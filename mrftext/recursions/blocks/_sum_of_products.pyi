from mrftext._arguments import Array

LANE_COUNT: int

def evaluate_sums(
    sum_offsets: Array,
    products: Array,
    conditions: Array,
    weights: Array,
    flags: Array,
    planes: Array,
    is_valid: Array,
    sums: Array,
) -> None: ...
def accumulate_row_sums(rows: Array, totals: Array) -> None: ...
