"""The standard deviation of the estimates of alpha from ten fields, as alpha grows."""

from importlib.resources import files

import matplotlib.pyplot as plt

from mrftext.experiments import Tables
from mrftext.experiments.estimators import label

tables = Tables.read(files("mrftext.data") / "thesis")
styles = {"mple": ("#d55e00", "o"), "mgple2": ("#0072b2", "s"), "mgple3": ("#009e73", "^")}
summary = tables.summary.query("parameter == 'alpha' and fields == 10")

figure, axes = plt.subplots(1, 2, figsize=(7, 3), sharey=True)
for ax, couplings in zip(axes, ["(0.83, 0.80)", "(0.40, 0.80)"]):
    for index, (estimator, (colour, marker)) in enumerate(styles.items()):
        rows = summary[summary["setting"].str.endswith(couplings) & (summary["estimator"] == estimator)]
        x = rows["truth"] + 0.02 * (index - 1)
        ax.errorbar(x, rows["sd"], rows["sd_error"], fmt=marker, color=colour, ms=4, label=label(estimator))
    ax.plot(rows["truth"], rows["bound"], "k--", lw=1, label="bound")
    ax.set(xlabel=r"true $\alpha$", xticks=[0.1, 0.5, 1], title=f"couplings {couplings}")
axes[0].set(ylabel=r"standard deviation of $\hat\alpha$", ylim=(0, None))
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
