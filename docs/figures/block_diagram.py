"""The decision diagram of a 2×2 block with four neighbours, whose sites are 0 and 1 above 2 and 3."""

from itertools import product

import matplotlib.pyplot as plt

frontiers = {-1: [], 0: [1, 2], 1: [2, 3], 2: [3], 3: []}


def compute_node_position(t, states):
    """Return the coordinates of the node of step `t` that is consistent with `states`."""
    node_index = sum(states[site] << bit for bit, site in enumerate(frontiers[t]))
    return -t, (2 ** len(frontiers[t]) - 1) / 2 - node_index


_, ax = plt.subplots(figsize=(8, 3.2))
for t, frontier in frontiers.items():
    for values in product([0, 1], repeat=len(frontier)):
        states = dict(zip(frontier, values))
        label = "\n".join(f"$x_{site} = {value}$" for site, value in states.items())
        label = label or ("root" if t > 0 else "empty\nsum")
        box = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": "#555555"}
        ax.text(*compute_node_position(t, states), label, ha="center", va="center", bbox=box)
        for state, style in enumerate([{"color": "#d55e00", "ls": "--"}, {"color": "black"}] * (t >= 0)):
            start_x, start_y = compute_node_position(t, states)
            end_x, end_y = compute_node_position(t - 1, states | {t: state})
            midpoint_offset = 0.16 * (state - 0.5) * (t == 0)  # the last two edges have the same end points
            middle_x = (start_x + end_x) / 2
            middle_y = (start_y + end_y) / 2 + midpoint_offset
            ax.plot([start_x, middle_x, end_x], [start_y, middle_y, end_y], **style)
    if t >= 0:
        ax.text(0.5 - t, 2.05, f"choose $x_{t}$", ha="center")
ax.set(xlim=(-3.3, 1.3), ylim=(-1.95, 2.3))
ax.axis("off")
