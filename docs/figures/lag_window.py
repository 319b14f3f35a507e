"""Three steps of the lag-r recursion on a lattice, with the pairs that each factor contains."""

import matplotlib.pyplot as plt

SIDE = 4
GREY = "#bbbbbb"
BLUE = "#0072b2"
ORANGE = "#d55e00"

positions = [(i % SIDE, -(i // SIDE)) for i in range(SIDE * SIDE)]
pairs = [(i - 1, i) for i in range(SIDE * SIDE) if i % SIDE]
pairs += [(i - SIDE, i) for i in range(SIDE, SIDE * SIDE)]

_, axes = plt.subplots(1, 3, figsize=(8, 2.7))
for ax, t, title in zip(axes, [0, 6, 8], ["the first factor", "within a row", "starting a row"]):
    for i, j in pairs:
        is_in_factor = j == t + SIDE or (t == 0 and j < SIDE)
        colour = "black" if is_in_factor else GREY
        ax.plot(*zip(positions[i], positions[j]), color=colour, linewidth=4 if is_in_factor else 1)
    for i, (column, row) in enumerate(positions):
        colour = GREY if i < t else ORANGE if i == t else BLUE if i <= t + SIDE else "white"
        ax.plot(column, row, "o", markersize=20, color=colour, markeredgecolor="#555555")
        text_colour = "white" if t <= i <= t + SIDE else "k"
        ax.text(column, row, i, ha="center", va="center_baseline", color=text_colour)
    ax.set(title=f"$q_{t}$: {title}", aspect="equal", xlim=(-0.4, SIDE - 0.6), ylim=(0.6 - SIDE, 0.4))
    ax.axis("off")
