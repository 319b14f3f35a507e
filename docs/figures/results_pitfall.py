"""The same standard deviations on linear axes, and as multiples of the bound."""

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

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.1))
for estimator, (colour, marker) in styles.items():
    rows = tables.summary.query("setting == 'Ising 0.80' and estimator == @estimator")
    style = {"color": colour, "marker": marker, "ms": 4, "lw": 1}
    left.plot(rows["fields"], rows["sd"], label=label(estimator), **style)
    right.semilogx(rows["fields"], rows["sd"] / rows["bound"], **style)
right.axhline(1, color="black", linestyle="--", lw=1)
right.xaxis.set_major_formatter("{x:g}")
left.set(xlabel="fields", ylabel="standard deviation", ylim=(0, None))
right.set(xlabel="fields", ylabel="multiple of the bound", ylim=(0, None))
figure.legend(loc="outside lower center", ncols=4, frameon=False)
