"""One draw from each of six models."""

import matplotlib.pyplot as plt

import mrftext as mrf
from mrftext import plot
from mrftext.theory import agreement

shape = (64, 64)
square = mrf.Term([(0, 0), (0, 1), (1, 0), (1, 1)], agreement(4))
models = {
    r"Ising, $\beta = 0.4$": mrf.Ising(shape, beta=0.4),
    r"Ising, $\beta = 0.8$": mrf.Ising(shape, beta=0.8),
    r"ExtendedIsing, $\beta_h = 1.5$, $\beta_v = 0.1$": mrf.ExtendedIsing(shape, beta_h=1.5, beta_v=0.1),
    "Pairwise, along a diagonal": mrf.Pairwise(shape, [(0, 1), (1, 0), (1, 1)], beta=[0.1, 0.1, 1.2]),
    "Sisim, in layers": mrf.Sisim(shape).with_params(theta_0=2.8, theta_1=-1.6, theta_2=-0.8, theta_3=-0.4),
    "CliqueModel, plain 2×2 squares": mrf.CliqueModel(shape, [square], 0.7),
}
_, axes = plt.subplots(2, 3, figsize=(8, 5.7))
for seed, (ax, (title, model)) in enumerate(zip(axes.flat, models.items())):
    plot.field(mrf.sample(model, rng=seed), ax=ax).set_title(title)
