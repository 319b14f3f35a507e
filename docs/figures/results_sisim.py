"""The efficiency of three estimators of each Sisim parameter."""

from importlib.resources import files

import matplotlib.pyplot as plt
import numpy as np

from mrftext.experiments import Tables
from mrftext.experiments.estimators import label

tables = Tables.read(files("mrftext.data") / "thesis/sisim-blocks")
styles = {"mple": ("#d55e00", "o"), "mgple2": ("#0072b2", "s"), "mgple3": ("#009e73", "^")}

_, ax = plt.subplots(figsize=(7, 2.8))
for index, (estimator, (colour, marker)) in enumerate(styles.items()):
    rows = tables.efficiency.query("estimator == @estimator")
    x = np.arange(13) + 0.15 * (index - 1)
    ax.errorbar(
        x,
        rows["efficiency"],
        rows["efficiency_error"],
        fmt=marker,
        color=colour,
        ms=4,
        label=label(estimator),
    )
ax.axhline(1, color="black", linestyle="--", lw=1, label="MLE")
ax.set_xticks(range(13), [rf"$\theta_{{{s}}}$" for s in range(13)])
ax.set(ylabel="efficiency", ylim=(0, 1.05))
ax.legend(loc="lower center", ncols=4, frameon=False)
