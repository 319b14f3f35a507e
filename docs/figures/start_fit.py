"""The Hopkins map beside three draws from its fit."""

import matplotlib.pyplot as plt

import mrftext as mrf

herbs = mrf.datasets.hopkins()
fit = mrf.mle(mrf.ExtendedIsing(herbs.shape), herbs)

_, (map_axes, *draw_axes) = plt.subplots(1, 4, figsize=(7, 2.1))
mrf.plot.field(herbs, ax=map_axes).set_title("The map")
for ax, x in zip(draw_axes, mrf.sample(fit.model, 3, rng=2)):
    mrf.plot.field(x, ax=ax).set_title("From the fit")
