from mrftext._arguments import Array

def accumulate_moments(
    step_offsets: Array,
    children: Array,
    term_offsets: Array,
    terms: Array,
    constants: Array,
    columns: Array,
    counts: Array,
    start: int,
    stop: int,
    weights: Array,
    mean: Array | None,
    covariance: Array | None,
    block_means: Array | None,
) -> float: ...
