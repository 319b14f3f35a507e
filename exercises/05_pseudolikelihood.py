# %% [markdown]
# # Pseudo-likelihood: what do blocks buy?
#
# The likelihood of a large field needs $Z$, which we usually cannot compute. Besag's way out was to multiply
# together the probabilities of each site given the rest, in which $Z$ cancels. That throws some information
# away. Using small *blocks* of sites throws away less, and costs more. How much less, and is it worth it?
# You will write both estimators, and settle the question as a statistician would, by a simulation study.
#
# The model is the Ising model with free edges, $\log q(x) = \beta S(x)$, where
# $S(x) = \sum_{i \sim j} [x_i = x_j]$ counts each pair of horizontal or vertical neighbours once.
#
# **Read first:** the chapters *Pseudo-likelihood* and *Block pseudo-likelihood*.
#
# **How to work.** Fill in the five functions, using NumPy and SciPy but not mrftext. Mark them as often as
# you like with `mrftext exercise check FILE`. The experiments and questions are for you and your teacher:
# the check does not run them, and there you may use all of mrftext.

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_expit, logsumexp

import mrftext as mrf

# %% [markdown]
# ## 1. One site at a time
#
# The log pseudo-likelihood is $\ell(\beta) = \sum_i \log p(x_i \mid x_{-i})$, over *all* the sites, edges
# included. Let $D_i$ be the number of black neighbours of site $i$ less the number of white ones. Show that
#
# $$p(x_i \mid x_{-i}) = \frac{1}{1 + e^{-\beta z_i D_i}}, \qquad z_i = 2 x_i - 1.$$


# %%
def log_pl(x, beta):
    """Return the log pseudo-likelihood of one field."""
    # BEGIN SOLUTION
    z = np.pad(2 * x - 1, 1)  # a spin of 0 has no influence
    D = z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:]
    return log_expit(beta * z[1:-1, 1:-1] * D).sum()
    # END SOLUTION


# %% [markdown]
# ## 2. The estimate
#
# Maximise $\ell$, to three decimals. Here and in part 4, you may assume that the maximum lies between $-1$
# and 3. See `minimize_scalar`, or write Newton's method.


# %%
def mple(x):
    """Return the maximum pseudo-likelihood estimate of beta."""
    # BEGIN SOLUTION
    return minimize_scalar(lambda beta: -log_pl(x, beta), bounds=(-1, 3)).x
    # END SOLUTION


# %% [markdown]
# ## 3. A block at a time
#
# Now sum $\log p(x_B \mid x_{-B})$ over every $m \times m$ block $B$ that fits in the lattice. The blocks
# overlap: a 5×6 lattice has 4×5 blocks of side 2. With $y$ running over the $2^{m^2}$ fields that agree with
# $x$ outside $B$,
#
# $$\log p(x_B \mid x_{-B}) = \beta S(x) - \log \sum_y e^{\beta S(y)}.$$
#
# Pairs that do not touch $B$ cancel. What is left are the pairs inside $B$, and those between $B$ and the
# sites round it. The checks use $m = 1$, 2 and 3 on small lattices, where plain loops will do.
#
# For the study you will want more speed. In spins, $[y_i = y_j] = (1 + z_i z_j) / 2$. So if each colouring
# of a block is a row of one matrix, and the pull of each block's surroundings on its sites is a row of
# another, then one matrix product scores every colouring of every block.


# %%
def log_block_pl(x, beta, m):
    """Return the log block pseudo-likelihood of one field, for blocks of m × m sites."""

    # BEGIN SOLUTION
    def sum_interior_pairs(z):  # the sum of z_i z_j over the pairs within each block of a stack
        return (z[:, 1:] * z[:, :-1]).sum(axis=(1, 2)) + (z[:, :, 1:] * z[:, :, :-1]).sum(axis=(1, 2))

    windows = np.lib.stride_tricks.sliding_window_view(np.pad(2.0 * x - 1, 1), (m + 2, m + 2))
    windows = windows.reshape(-1, m + 2, m + 2)
    blocks = windows[:, 1:-1, 1:-1]
    boundary_field = np.zeros(blocks.shape)
    boundary_field[:, 0] += windows[:, 0, 1:-1]
    boundary_field[:, -1] += windows[:, -1, 1:-1]
    boundary_field[:, :, 0] += windows[:, 1:-1, 0]
    boundary_field[:, :, -1] += windows[:, 1:-1, -1]

    configurations = np.array(list(itertools.product([-1.0, 1.0], repeat=m * m)))
    candidate_sums = boundary_field.reshape(len(boundary_field), -1) @ configurations.T
    candidate_sums += sum_interior_pairs(configurations.reshape(-1, m, m))
    observed_sums = sum_interior_pairs(blocks) + (boundary_field * blocks).sum(axis=(1, 2))
    return (beta / 2 * observed_sums - logsumexp(beta / 2 * candidate_sums, axis=1)).sum()
    # END SOLUTION


# %% [markdown]
# ## 4. The block estimate
#
# Its maximiser is the *maximum generalised pseudo-likelihood estimate*. With $m = 1$ it is part 2 again.


# %%
def mgple(x, m):
    """Return the estimate of beta from blocks of m × m sites."""
    # BEGIN SOLUTION
    return minimize_scalar(lambda beta: -log_block_pl(x, beta, m), bounds=(-1, 3)).x
    # END SOLUTION


# %% [markdown]
# **Experiment A.** Draw one 16×16 field at $\beta = 0.7$ with `mrf.sample`. Plot your objective for $m = 1$,
# 2 and 3 against $\beta$, each less its maximum. Add the exact log-likelihood, which is
# `mrf.log_likelihood(mrf.Ising(shape, beta), x)`.
#
# **Question A.** The sharpest curve is not the likelihood's. Does that make its estimate the most precise?
# What would happen to an interval that you made from its curvature?

# %%
# BEGIN SOLUTION
rng = np.random.default_rng(1)
x = mrf.sample(mrf.Ising((16, 16), beta=0.7), rng=rng)
betas = np.linspace(0.3, 1.1, 41)
curves = {f"m = {m}": [log_block_pl(x, beta, m) for beta in betas] for m in (1, 2, 3)}
curves["likelihood"] = [mrf.log_likelihood(mrf.Ising(x.shape, beta), x) for beta in betas]
_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=[1, 2], layout="constrained")
mrf.plot.field(x, ax=left_ax)
for label, curve in curves.items():
    right_ax.plot(betas, np.array(curve) - max(curve), label=label)
right_ax.set(xlabel="β", ylabel="objective, less its maximum", ylim=(-10, 0.5))
right_ax.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# No. A pair of neighbours enters 2 terms at $m = 1$, 6 at $m = 2$ and 12 at $m = 3$, and counting the same
# data many times sharpens the curve without adding information. Multiplying an objective by 100 would
# sharpen it too, and leave the estimate where it was. An interval from the curvature would be much too
# short. The precision of these estimators has to come from their spread over repeated fields.
# END SOLUTION

# %% [markdown]
# ## 5. Judging an estimator
#
# From $N$ estimates of a known $\beta^*$, compute the *bias*, which is their mean less the truth, and the
# *root mean squared error* $R = \sqrt{\text{mean of } e_k^2}$, where $e_k = \hat\beta_k - \beta^*$.
#
# A study has errors of its own, so compute the standard error of $R$ too. That of $R^2$ is $s / \sqrt N$,
# where $s$ is the standard deviation of the $e_k^2$ with divisor $N - 1$. By the delta method, that of $R$ is
# $s / (2 R \sqrt N)$.


# %%
def summarise(estimates, truth):
    """Return (bias, root mean squared error, the standard error of the latter)."""
    # BEGIN SOLUTION
    errors = np.asarray(estimates) - truth
    rmse = np.sqrt(np.mean(errors**2))
    return errors.mean(), rmse, np.std(errors**2, ddof=1) / (2 * rmse * np.sqrt(len(errors)))
    # END SOLUTION


# %% [markdown]
# **Experiment B: the study.** For $\beta^* = 0.2$, 0.5 and 0.8, draw 100 fields of 12×12 sites. Estimate
# $\beta$ from each with $m = 1$, 2 and 3, and by maximum likelihood with
# `mrf.mle(mrf.Ising(shape), x).params["beta"]`. Tabulate the summaries, and plot $R$ against $\beta^*$ with
# error bars. At $\beta^* = 0.8$, plot each estimate against the likelihood's, field by field.
#
# **Question B.** Where do blocks help, and how much of the gap to the likelihood do they close? Why should
# all the estimators be given the *same* fields? Your error bars may overlap even where one estimator is
# clearly better: what should you compute to show it? Write a paragraph of advice for someone with a
# 1000×1000 picture.

# %%
# BEGIN SOLUTION
estimators = {
    "m = 1": mple,
    "m = 2": lambda x: mgple(x, 2),
    "m = 3": lambda x: mgple(x, 3),
    "likelihood": lambda x: mrf.mle(mrf.Ising(x.shape), x).params["beta"],
}
true_betas = np.array([0.2, 0.5, 0.8])
estimates = {}
for true_beta in true_betas:
    fields = mrf.sample(mrf.Ising((12, 12), beta=true_beta), 100, rng=rng)
    for name, estimator in estimators.items():
        estimates[name, true_beta] = np.array([estimator(x) for x in fields])

_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for k, name in enumerate(estimators):
    summaries = [summarise(estimates[name, true_beta], true_beta) for true_beta in true_betas]
    bias, rmse, rmse_error = np.transpose(summaries)
    print(f"{name:10}  bias {bias.round(3)}  rmse {rmse.round(3)}")
    left_ax.errorbar(true_betas + 0.01 * k, rmse, 2 * rmse_error, marker="o", label=name)
    right_ax.plot(estimates["likelihood", 0.8], estimates[name, 0.8], ".")
left_ax.set(xlabel="true β", ylabel="root mean squared error")
right_ax.set(xlabel="maximum likelihood estimate", ylabel="estimate")
left_ax.legend()
plt.show()

gain = (estimates["m = 1", 0.8] - 0.8) ** 2 - (estimates["m = 3", 0.8] - 0.8) ** 2
print(f"gain in squared error at 0.8: {gain.mean():.4f}, standard error {gain.std(ddof=1) / 10:.4f}")
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# At weak coupling the four are almost the same, for the sites are nearly independent and conditioning loses
# little. At 0.8 the single-site estimator is the worst, and blocks close about half of the gap. In a large
# patch of one colour, single sites say almost nothing, whereas the size of the patch says a lot. A study
# this small cannot tell side 3 from side 2.
#
# Much of an estimate's error is the luck of the field, as the scatter plot shows. With shared fields that
# luck cancels, so we should compute the mean *difference* in squared error and its own standard error.
#
# On a 1000×1000 picture all these errors are about 80 times smaller. Start with the pseudo-likelihood, and
# use small blocks if $\beta$ is near or above the critical value. The larger worry is then whether the Ising
# model is right at all, and estimates that drift with $m$ are a sign that it is not.
# END SOLUTION

# %% tags=["checks"]
import numpy as np

import mrftext as mrf
from mrftext.course.checks import compare, part, random_shape


def compute_log_pl(x, beta, block, boundary="free"):
    return mrf.log_pseudolikelihood(mrf.Ising(mrf.Lattice(x.shape, boundary), beta), x, block)


def check_estimate(estimator, rng, shape, beta, m):
    """Check `estimator` on a configuration whose estimate exists and is well inside the search interval."""
    model = mrf.Ising(shape)
    while True:
        x = mrf.sample(mrf.Ising(shape, beta), rng=rng)
        try:
            expected = mrf.mgple(model, x, m).model.beta
        except mrf.NoEstimateError:
            continue
        if 0.1 < expected * np.sign(beta) < 0.9:
            break
    mistakes = {
        "The estimate is half what it should be: is each pair counted twice?": expected / 2,
        "The estimate is twice what it should be: an agreement is (1 + z z') / 2.": 2 * expected,
        "That is an end of the interval. A minimiser needs minus the objective.": 3,
        "That is the end of the interval. A minimiser needs minus the objective.": -1,
    }
    hint = "Return the beta between -1 and 3 at which the objective, with these blocks, is largest."
    compare(estimator(x), expected, hint, mistakes, tol=2e-3)


@part("log_pl", points=4)
def check_log_pl(answer, rng):
    for _ in range(6):
        x = rng.integers(2, size=random_shape(rng, 4, 9))
        beta = rng.uniform(-0.5, 1.2)
        p_1 = mrf.Ising(x.shape, beta).conditional(x)
        terms = np.log(np.where(x, p_1, 1 - p_1))
        mistakes = {
            "The coupling is twice too strong: each pair counts once.": compute_log_pl(x, 2 * beta, 1),
            "The edges must not wrap round.": compute_log_pl(x, beta, 1, "torus"),
            "Include the sites on the edges.": terms[1:-1, 1:-1].sum(),
            "Use the probability of the colour that each site has, not always of black.": np.log(p_1).sum(),
            "Return the sum, not the mean.": terms.mean(),
            "The sign is reversed: a log-probability is negative.": -terms.sum(),
        }
        compare(answer(x, beta), terms.sum(), "Beyond the edge there are no sites, not white ones.", mistakes)


@part("mple", points=3)
def check_mple(answer, rng):
    for beta in (0.6, -0.3, 0.4):
        check_estimate(answer, rng, random_shape(rng, 7, 11), beta, 1)


@part("log_block_pl", points=7)
def check_log_block_pl(answer, rng):
    for m, shape in [
        (2, random_shape(rng, 4, 7)),
        (2, (2, 5)),
        (1, random_shape(rng)),
        (3, random_shape(rng, 4, 5)),
    ]:
        x = rng.integers(2, size=shape)
        beta = rng.uniform(0.2, 1.1)
        model = mrf.Ising(shape, beta)
        corners = list(np.ndindex(shape[0] - m + 1, shape[1] - m + 1))
        log_z = mrf.log_partition(mrf.Ising((m, m), beta))
        terms = np.zeros((shape[0] - m + 1, shape[1] - m + 1))
        without_boundary = 0
        for i, j in corners:
            fixed_states = x.astype(float)
            fixed_states[i : i + m, j : j + m] = np.nan
            terms[i, j] = model.log_q(x) - mrf.enumerate_fields(model.given(fixed_states)).log_partition
            without_boundary += mrf.Ising((m, m), beta).log_q(x[i : i + m, j : j + m]) - log_z
        mistakes = {
            "The blocks overlap: move them one site at a time.": terms[::m, ::m].sum(),
            "The last row and column of blocks are missing.": terms[:-1, :-1].sum(),
            "Include the pairs between a block and the sites round it.": without_boundary,
            "Each pair is counted twice.": compute_log_pl(x, 2 * beta, m),
            "Return the sum over the blocks, not the mean.": terms.mean(),
        }
        hint = "Count each pair that touches the block once, and do not wrap round the edges."
        compare(answer(x, beta, m), terms.sum(), hint, mistakes)


@part("mgple", points=3)
def check_mgple(answer, rng):
    for m, shape, beta in [(2, random_shape(rng, 5, 6), 0.6), (1, (6, 8), -0.3), (3, (3, 4), 0.5)]:
        check_estimate(lambda x, m=m: answer(x, m), rng, shape, beta, m)


@part("summarise", points=3)
def check_summarise(answer, rng):
    for estimate_count in (8, 30):
        true_beta = rng.uniform(0.3, 0.9)
        estimates = true_beta + rng.normal(0.1, 0.2, estimate_count)
        bias = estimates.mean() - true_beta
        rmse = np.hypot(bias, estimates.std())
        fourth_moment = np.mean((estimates - true_beta) ** 4)
        rmse_error = np.sqrt((fourth_moment - rmse**4) / (estimate_count - 1)) / (2 * rmse)
        mistakes = {
            "The bias is the mean less the truth.": [-bias, rmse, rmse_error],
            "Use the divisor N - 1: ddof=1.": [bias, rmse, rmse_error * np.sqrt(1 - 1 / estimate_count)],
            "That is the standard error of R squared: divide by 2R.": [bias, rmse, 2 * rmse * rmse_error],
        }
        hint = "Measure errors from the truth, not the mean."
        compare(answer(estimates, true_beta), [bias, rmse, rmse_error], hint, mistakes)
