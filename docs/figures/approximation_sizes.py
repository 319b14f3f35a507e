"""The magnitudes of the interactions of the exact forward table, by their order."""

import matplotlib.pyplot as plt

from mrftext.experiments.slides import read_slides

magnitudes = read_slides()["sizes"].query("order <= 12")
_, axes = plt.subplots(1, 2, figsize=(7.5, 3.1), sharey=True)
for ax, (beta, rows) in zip(axes, magnitudes.groupby("beta")):
    for column, marker in zip(["largest", "q99", "median"], "os^"):
        label = column.replace("q99", "99th percentile")
        ax.semilogy(rows["order"], rows[column], marker=marker, markersize=4, label=label)
    ax.set(title=rf"$\beta = {beta}$", xlabel="sites in the interaction", xticks=range(1, 13))
axes[0].set_ylabel("$|b_A|$")
axes[0].legend(frameon=False)
