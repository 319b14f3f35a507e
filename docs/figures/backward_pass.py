"""Four steps of backward sampling on the slides' lattice, with each site's exact probability of state 1."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

COLUMN_COUNT = 5
SITE_COUNT = 30
GREY = "#bbbbbb"
BLUE = "#0072b2"
ORANGE = "#d55e00"

positions = [(i % COLUMN_COUNT, -(i // COLUMN_COUNT)) for i in range(SITE_COUNT)]
pairs = [(i - 1, i) for i in range(SITE_COUNT) if i % COLUMN_COUNT]
pairs += [(i - COLUMN_COUNT, i) for i in range(COLUMN_COUNT, SITE_COUNT)]
external_field = np.cos(np.arange(SITE_COUNT) / 3).reshape(6, COLUMN_COUNT)
model = mrf.Ising((6, COLUMN_COUNT), beta=0.8).with_field(external_field)
x = mrf.sample(model, rng=1).ravel()

_, axes = plt.subplots(1, 4, figsize=(8, 2.6))
for ax, t in zip(axes, [29, 26, 12, 0]):
    frontier = {j for i, j in pairs if i <= t < j}
    sampled_states = np.where(np.arange(SITE_COUNT) > t, x, np.nan).reshape(6, COLUMN_COUNT)
    probability = mrf.marginals(model.given(sampled_states)).flat[t]
    for i, j in pairs:
        ax.plot(*zip(positions[i], positions[j]), color=GREY, linewidth=1)
    for i in range(SITE_COUNT):
        if i in frontier:
            ax.plot(*positions[i], "o", markersize=19, color=BLUE)
        colour = GREY if i < t else ORANGE if i == t else "black" if x[i] else "white"
        ax.plot(*positions[i], "o", markersize=12, color=colour, markeredgecolor="#555555")
    ax.set(title=f"site {t}: chance {probability:.2f}", aspect="equal", xlim=(-0.6, 4.6), ylim=(-5.5, 0.5))
    ax.axis("off")
