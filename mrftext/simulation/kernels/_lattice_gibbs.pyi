from mrftext._arguments import Array

def run_sweeps(
    states: Array,
    keys: Array,
    start_time: int,
    stop_time: int,
    is_torus: bool,
    row_radius: int,
    column_radius: int,
    offsets: Array,
    couplings: Array,
    bias: Array,
    row_classes: Array,
    colours: Array,
    colour_starts: Array,
) -> None: ...
