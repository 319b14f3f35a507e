"""The four fields whose probabilities give the interaction of two sites."""

import matplotlib.pyplot as plt
import numpy as np

from mrftext import plot

figure = plt.figure(figsize=(7, 3.6))
cases = [("Neighbours", (1, 0), (1, 1)), ("Not neighbours: the sum is 0", (1, 0), (0, 2))]
for row, (title, i, j) in zip(figure.subfigures(2), cases):
    row.suptitle(title)
    terms = [([i, j], "+", r"\{i,j\}"), ([i], "-", r"\{i\}"), ([j], "-", r"\{j\}"), ([], "+", r"\emptyset")]
    for ax, (active_sites, sign, name) in zip(row.subplots(1, 4), terms):
        x = np.zeros((3, 3))
        for site, label in [(i, "$i$"), (j, "$j$")]:
            x[site] = site in active_sites
            ax.text(*site[::-1], label, ha="center", va="center", color="white" if x[site] else "black")
        plot.field(x, ax=ax).set_xlabel(rf"${sign}\,\log\, p(1_{{{name}}})$")
