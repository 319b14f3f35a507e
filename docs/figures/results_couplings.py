"""The Cramér–Rao bound for alpha, against the sum of the couplings and against their difference."""

from importlib.resources import files

import matplotlib.pyplot as plt

from mrftext.experiments import Tables

tables = Tables.read(files("mrftext.data") / "thesis/couplings")
truth = tables.settings.pivot(index="setting", columns="parameter", values="truth")
bound = tables.settings.pivot(index="setting", columns="parameter", values="bound")["alpha"]

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3), sharey=True)
for (alpha, rows), colour, marker in zip(truth.groupby("alpha"), ["#0072b2", "#d55e00"], "os"):
    for ax, x in [(left, rows["beta_h"] + rows["beta_v"]), (right, abs(rows["beta_h"] - rows["beta_v"]))]:
        label = rf"$\alpha = {alpha:g}$"
        ax.semilogy(x, bound[rows.index], marker, color=colour, fillstyle="none", label=label)
left.set(xlabel=r"$\beta_h + \beta_v$", ylabel=r"bound for $\alpha$, from one field")
left.set_yticks([0.05, 0.1, 0.2, 0.5, 1], ["0.05", "0.1", "0.2", "0.5", "1"])
right.set(xlabel=r"$|\beta_h - \beta_v|$")
left.legend(frameon=False)
