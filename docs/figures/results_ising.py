"""The standard deviation of four estimators of the Ising model's beta, against the number of fields."""

from importlib.resources import files

import matplotlib.pyplot as plt

from mrftext.experiments import Tables
from mrftext.experiments.estimators import label

tables = Tables.read(files("mrftext.data") / "thesis")
styles = {
    "mple": ("#d55e00", "o"),
    "mgple2": ("#0072b2", "s"),
    "mgple3": ("#009e73", "^"),
    "mle": ("0.35", "*"),
}

figure, axes = plt.subplots(1, 3, figsize=(7, 3.2), sharey=True)
for ax, setting in zip(axes, ["Ising 0.40", "Ising 0.60", "Ising 0.83"]):
    for estimator, (colour, marker) in styles.items():
        rows = tables.summary.query("setting == @setting and estimator == @estimator")
        ax.plot(rows["fields"], rows["sd"], color=colour, marker=marker, ms=4, lw=1, label=label(estimator))
    ax.plot(rows["fields"], rows["bound"], "k--", lw=1, label="bound")
    ax.set(xscale="log", yscale="log", xlabel="fields", title=setting)
    ax.xaxis.set_major_formatter("{x:g}")
axes[0].set_yticks([0.001, 0.003, 0.01, 0.03], ["0.001", "0.003", "0.01", "0.03"])
axes[0].set_ylabel(r"standard deviation of $\hat\beta$")
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
