// The Python that makes the same models as the page, and draws the same maps.
"use strict";

const CENTRES = `x, y = np.meshgrid(np.arange(n) + 0.5, n - 0.5 - np.arange(n))
x, y = x / n, y / n`;

const COVARIATE_LINES = {
  smooth: () => `${CENTRES}
s1, s2 = x, y`,
  box: () => `${CENTRES}
inside = np.maximum(abs(x - 0.5), abs(y - 0.5)) < 0.2001
s1, s2 = 5 * (x - 0.5) * inside, 5 * (y - 0.5) * inside`,
  random: (seed) => `m = 2**31 - 1  # Lehmer's generator, as on the page
u = np.array([${10 ** 6 + seed} * pow(48271, k + 1, m) % m for k in range(2 * n * n)])
s1, s2 = np.where(u > 2**30, 1.0, -1.0).reshape(2, n, n)`,
};

function pythonLines({ size, structure, seed, b0, b1, b2, lam, neighbours }, variants) {
  const pairs = variants.map(
    ({ coding, centring }) => `((${CODINGS[coding].join(", ")}), ${centring === "centred" ? "True" : "False"})`,
  );
  const marginals =
    size <= 16 ? "mrf.marginals(model)" : "mrf.estimate_marginals(model, 200, rng=2).value";
  return `import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
import mrftext as mrf

n, coef, lam = ${size}, [${b0}, ${b1}, ${b2}], ${lam}
${COVARIATE_LINES[structure](seed)}
endogenous = expit(coef[0] + coef[1] * s1 + coef[2] * s2)

variants = [${pairs.join(",\n            ")}]
_, axes = plt.subplots(3, len(variants), squeeze=False)
for column, (coding, centred) in zip(axes.T, variants):
    model = mrf.Autologistic((n, n), {"s1": s1, "s2": s2}, coef, lam,
                             coding=coding, centred=centred, neighbours=${neighbours})
    draw = mrf.sample(model, rng=1)
    marginals = ${marginals}
    for ax, picture in zip(column, [endogenous, draw, marginals]):
        ax.imshow(picture, cmap="summer", vmin=0, vmax=1)
        ax.set_axis_off()
    column[0].set_title(f"{'centred' if centred else 'standard'}\\n{coding}")
plt.show()`;
}
