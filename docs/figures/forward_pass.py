"""Four steps of the forward pass on the slides' lattice."""

import matplotlib.pyplot as plt

COLUMN_COUNT = 5
SITE_COUNT = 30
GREY = "#bbbbbb"
BLUE = "#0072b2"
ORANGE = "#d55e00"

positions = [(i % COLUMN_COUNT, -(i // COLUMN_COUNT)) for i in range(SITE_COUNT)]
pairs = [(i - 1, i) for i in range(SITE_COUNT) if i % COLUMN_COUNT]
pairs += [(i - COLUMN_COUNT, i) for i in range(COLUMN_COUNT, SITE_COUNT)]

_, axes = plt.subplots(1, 4, figsize=(8, 2.6))
for ax, t in zip(axes, [0, 1, 12, 26]):
    frontier = {j for i, j in pairs if i <= t < j}
    for i, j in pairs:
        colour = "black" if i == t else GREY
        ax.plot(*zip(positions[i], positions[j]), color=colour, linewidth=4 if i == t else 1)
    for i, (column, row) in enumerate(positions):
        colour = GREY if i < t else ORANGE if i == t else BLUE if i in frontier else "white"
        text_colour = "white" if i == t or i in frontier else "black"
        ax.plot(column, row, "o", markersize=15, color=colour, markeredgecolor="#555555")
        ax.text(column, row, i, ha="center", va="center_baseline", color=text_colour, fontsize=8)
    ax.set(title=f"from $Q_{{{t}}}$ to $Q_{{{t + 1}}}$", aspect="equal", xlim=(-0.6, 4.6), ylim=(-5.5, 0.5))
    ax.axis("off")
