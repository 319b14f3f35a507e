from mrftext._arguments import Array

def run_coordinate_sweep(
    bias: Array,
    monomial_starts: Array,
    coefficients: Array,
    other_sites: Array,
    source: Array,
    target: Array,
    is_icm: bool,
    is_stale: Array,
    tolerance: float,
) -> bool: ...
