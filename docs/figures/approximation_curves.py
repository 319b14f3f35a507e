"""Log-likelihood curves by the approximation, beside the exact ones."""

from math import log10

import matplotlib.pyplot as plt

from mrftext.experiments.slides import read_slides

tables = read_slides()
figure, axes = plt.subplots(2, 3, figsize=(8, 5.6))
fields = tables["fields"].query("truth > 0.5").to_numpy()
for ax, (side, true_beta, agreeing_pair_count) in zip(axes.flat, fields):
    curves = tables["curves"].query("side == @side and abs(beta - @true_beta) < 0.21")
    exact = curves["beta"] * agreeing_pair_count - curves["exact"]
    ax.plot(curves["beta"], exact - exact.max(), color="0.75", linewidth=5, label="exact")
    for (epsilon, rows), marker in zip(curves.groupby("epsilon"), "os^Dv"):
        curve = rows["beta"] * agreeing_pair_count - rows["log_partition"] - exact.max()
        label = rf"$\varepsilon = 10^{{{log10(epsilon):.0f}}}$"
        ax.plot(rows["beta"], curve, marker=marker, ms=3, lw=1, label=label)
    ax.set(title=rf"{side:.0f} × {side:.0f}, drawn at $\beta = {true_beta}$", xlabel=r"$\beta$")
figure.supylabel("log-likelihood, less the exact maximum", fontsize=10)
figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
