from mrftext._arguments import Array

def run_sweeps(
    states: Array,
    keys: Array,
    start_time: int,
    stop_time: int,
    column_count: int,
    is_torus: bool,
    is_horizontal_repulsive: bool,
    is_vertical_repulsive: bool,
    levels: Array,
    thresholds: Array,
    row_classes: Array,
    colours: Array,
    colour_starts: Array,
) -> None: ...
def pack_fields(fields: Array, states: Array) -> None: ...
def unpack_fields(states: Array, fields: Array) -> None: ...
