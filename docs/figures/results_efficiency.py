"""The efficiency of blocks of five sizes against the MLE, as a curve in beta."""

from importlib.resources import files

import matplotlib.pyplot as plt

from mrftext import CRITICAL_BETA
from mrftext.experiments import Tables
from mrftext.experiments.estimators import label

tables = Tables.read(files("mrftext.data") / "thesis/efficiency")
efficiency = tables.efficiency.merge(tables.settings[["setting", "truth"]])
colours = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00"]

_, ax = plt.subplots(figsize=(7, 3.4))
for (estimator, rows), colour, marker in zip(efficiency.groupby("estimator", sort=False), colours, "os^Dv"):
    curve = rows["truth"], rows["efficiency"], rows["efficiency_error"]
    ax.errorbar(*curve, color=colour, marker=marker, ms=4, lw=1, label=label(estimator))
ax.axhline(1, color="black", linestyle="--", lw=1, label="MLE")
ax.axvline(CRITICAL_BETA, color="grey", linestyle=":")
ax.set(xlabel=r"$\beta$", ylabel="efficiency", ylim=(0, 1.05))
ax.legend(loc="lower left", frameon=False)
