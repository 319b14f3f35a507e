from mrftext._arguments import Array

def run_sweeps(
    states: Array,
    keys: Array,
    start_time: int,
    stop_time: int,
    rule: int,
    bias: Array,
    pair_starts: Array,
    neighbours: Array,
    couplings: Array,
    entry_starts: Array,
    entries: Array,
    weights: Array,
    potentials: Array,
) -> None: ...
