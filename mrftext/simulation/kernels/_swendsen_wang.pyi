from mrftext._arguments import Array

def run_sweeps(
    states: Array,
    keys: Array,
    start_time: int,
    stop_time: int,
    higher_sites: Array,
    lower_sites: Array,
    signed_probabilities: Array,
    external_field: Array,
) -> None: ...
