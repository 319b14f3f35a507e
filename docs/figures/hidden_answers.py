"""Six estimates of a hidden image from one noisy observation."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage

import mrftext as mrf

horse = mrf.datasets.horse()[::3, ::3]
hidden = mrf.HiddenField(mrf.Ising(horse.shape, beta=1.2), mrf.FlipNoise(0.3))
y = hidden.noise.corrupt(horse, rng=1)
posterior = hidden.posterior(y)
estimates = {
    "As seen": y,
    "3 × 3 majority": ndimage.median_filter(y, 3),
    "Conditional modes": mrf.iterated_conditional_modes(posterior),
    "Mean field": mrf.mean_field(posterior) > 0.5,
    "Joint mode": mrf.most_probable(posterior),
    "Marginal mode": mrf.restore(hidden, y, hidden.params, rng=2).image,
}

_, axes = plt.subplots(2, 3, figsize=(8, 4.9))
for ax, (name, x) in zip(axes.flat, estimates.items()):
    mrf.plot.field(x, ax=ax).set_title(f"{name}: {np.mean(x != horse):.1%} wrong")
