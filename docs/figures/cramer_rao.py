"""The Cramér–Rao bound for beta from one field on the 64 × 64 torus."""

import matplotlib.pyplot as plt
import numpy as np

import mrftext as mrf

betas = np.union1d(np.linspace(0, 1.2, 25), np.linspace(0.82, 0.94, 21))
bounds = [mrf.kaufman((64, 64), beta, beta)[2].sum() ** -0.5 for beta in betas]

_, ax = plt.subplots(figsize=(7, 2.8))
ax.plot(betas, bounds, color="#0072b2")
ax.axvline(mrf.CRITICAL_BETA, color="grey", linestyle=":")
ax.set(xlabel=r"$\beta$", ylabel="least standard deviation", xlim=(0, 1.2), ylim=(0, 0.035))
