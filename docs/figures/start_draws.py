"""Exact draws from the Ising model at four couplings."""

import matplotlib.pyplot as plt

import mrftext as mrf

_, axes = plt.subplots(1, 4, figsize=(7, 2.1))
for ax, beta in zip(axes, [0.0, 0.5, 0.8, 1.0]):
    mrf.plot.field(mrf.sample(mrf.Ising((64, 64), beta), rng=1), ax=ax).set_title(f"beta = {beta}")
