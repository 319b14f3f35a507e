"""The true error of the approximate log Z on a 50 × 50 lattice, and its computational cost."""

from math import log10

import matplotlib.pyplot as plt

from mrftext.experiments.slides import read_slides

figure, (left, right) = plt.subplots(1, 2, figsize=(7.5, 3.5))
for (epsilon, rows), marker in zip(read_slides()["curves"].query("side == 50").groupby("epsilon"), "os^Dv"):
    style = {"marker": marker, "ms": 3, "lw": 1}
    error = abs(rows["log_partition"] - rows["exact"])
    left.semilogy(rows["beta"], error, label=rf"$\varepsilon = 10^{{{log10(epsilon):.0f}}}$", **style)
    right.semilogy(rows["beta"], rows["computed"], **style)
left.set(xlabel=r"$\beta$", ylabel=r"size of the error in $\log Z$")
right.set(xlabel=r"$\beta$", ylabel="interactions computed in a step")
figure.legend(loc="outside lower center", ncols=5, frameon=False)
