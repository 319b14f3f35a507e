from mrftext._arguments import Array

def colour_graph(pair_starts: Array, neighbours: Array) -> Array: ...
def run_sweeps(
    states: Array,
    keys: Array,
    start_time: int,
    stop_time: int,
    order: Array,
    bias: Array,
    pair_starts: Array,
    neighbours: Array,
    couplings: Array,
) -> None: ...
