from mrftext._arguments import Array

def update_bonds(
    states: Array,
    keys: Array,
    start_step: int,
    stop_step: int,
    link_starts: Array,
    neighbours: Array,
    bond_links: Array,
    probabilities: Array,
) -> None: ...
def draw_cluster_states(states: Array, keys: Array, link_sources: Array, site_states: Array) -> None: ...
