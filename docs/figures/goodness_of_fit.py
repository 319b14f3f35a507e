"""The Hopkins map against draws from two models fitted to it by maximum likelihood."""

import matplotlib.pyplot as plt

import mrftext as mrf

field = mrf.datasets.hopkins()

_, axes = plt.subplots(2, figsize=(7.5, 6), sharex=True)
for ax, model_class in zip(axes, [mrf.Ising, mrf.ExtendedIsing]):
    mrf.plot.goodness_of_fit(mrf.mle(model_class(field.shape), field), draws=500, rng=1, ax=ax)
    ax.set_ylabel(model_class.__name__, fontweight="bold")
axes[0].set_xlabel("")
axes[1].get_legend().remove()
