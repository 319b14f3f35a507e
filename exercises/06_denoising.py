# %% [markdown]
# # Denoising a picture
#
# A black-and-white picture has been buried in noise, so that each pixel alone gives the wrong colour about
# three times in ten. Yet you can see at once what it shows, because you expect neighbours to be alike. An
# Ising prior gives a computer the same expectation. You will restore the picture in four ways, from a rule
# of thumb to a full Bayesian answer, and find out what the extra work buys.
#
# **Read first:** the chapters *Simulation* and *Hidden fields*.
#
# **How to work.** Fill in the six functions, using NumPy and SciPy but not mrftext. Mark them as often as
# you like with `mrftext exercise check FILE`. The experiments and questions are for you and your teacher:
# the check does not run them, and there you may use all of mrftext.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import mrftext as mrf

rng = np.random.default_rng(1)
truth = mrf.datasets.horse()[::4, ::4]  # by Andreas Preuss, CC0
y = truth + rng.normal(0, 1.0, truth.shape)

_, axes = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")
mrf.plot.field(truth, ax=axes[0]).set_title("the truth, x")
axes[1].imshow(y, cmap="gray_r")
axes[1].set(title="the data, y", xticks=[], yticks=[])
mrf.plot.field(y > 0.5, ax=axes[2]).set_title(f"y > 1/2: {np.mean((y > 0.5) != truth):.1%} wrong")
plt.show()

# %% [markdown]
# ## 1. A majority vote
#
# The rule of thumb first. Give each pixel the commoner colour in the 3×3 window round it, itself included.
# At an edge the window holds only the pixels that exist, and in a tie the pixel keeps its colour. All the
# votes are counted on the picture as it was given.


# %%
def majority_vote(x):
    """Return the field after one round of voting."""
    # BEGIN SOLUTION
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(2 * x - 1, 1), (3, 3))
    spin_sums = windows.sum(axis=(2, 3))
    return np.where(spin_sums == 0, x, spin_sums > 0)
    # END SOLUTION


# %% [markdown]
# ## 2. What one pixel says
#
# Now a model. Given the picture $x$, the $y_i$ are independent and normal, with mean $\mu_0$ on white and
# $\mu_1$ on black, and standard deviation $\sigma$. All that $y_i$ says about $x_i$ is in the *evidence*
#
# $$h_i = \log \frac{f(y_i \mid x_i = 1)}{f(y_i \mid x_i = 0)}.$$
#
# Simplify it on paper: it is linear in $y_i$.


# %%
def evidence(y, means, sigma):
    """Return the array of h_i, where means is (mu_0, mu_1)."""
    # BEGIN SOLUTION
    return (means[1] - means[0]) * (y - (means[0] + means[1]) / 2) / sigma**2
    # END SOLUTION


# %% [markdown]
# ## 3. Drawing from the posterior
#
# With an Ising prior on a lattice with free edges, Bayes' theorem gives
#
# $$\log p(x \mid y) = \sum_i h_i x_i + \beta \sum_{i \sim j} [x_i = x_j] + \text{constant}.$$
#
# This is an Ising model again, with a reward for black that varies from place to place. The log-odds of one
# site given the rest are
#
# $$\eta_i(x) = h_i + \beta \sum_{j \in \partial i} (2 x_j - 1),$$
#
# where $\partial i$ holds its horizontal and vertical neighbours. Write one Gibbs sweep, in any valid order.
# The two halves of a chequerboard are the fastest. You will need $\eta$ three times, so give it a function.


# %%
# BEGIN SOLUTION
def compute_log_odds(x, h, beta):
    """Return eta. The entries of x may lie between 0 and 1."""
    z = np.zeros((x.shape[0] + 2, x.shape[1] + 2))  # the spins, padded with zeros
    z[1:-1, 1:-1] = 2 * x - 1
    return h + beta * (z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:])


def build_chequerboard_masks(shape):
    """Return the masks of the two colours of a chequerboard."""
    is_odd = np.indices(shape).sum(axis=0) % 2 == 1
    return ~is_odd, is_odd


# END SOLUTION


# %%
def posterior_sweep(x, h, beta, rng):
    """Return the field after one Gibbs sweep from x."""
    # BEGIN SOLUTION
    u = rng.random(x.shape)
    for mask in build_chequerboard_masks(x.shape):
        x = np.where(mask, u < expit(compute_log_odds(x, h, beta)), x)
    return x
    # END SOLUTION


# %% [markdown]
# ## 4. From draws to a picture
#
# To get the fewest pixels wrong on average, colour each one black if $P(x_i = 1 \mid y) > 1/2$. Estimate
# these probabilities by averaging a chain. Make `burn_in` sweeps that you discard, then `sweeps` more, and
# average the fields after each of those. The argument `sweep` is a function from a field to the next, such
# as `lambda x: posterior_sweep(x, h, 0.9, rng)`.


# %%
def chain_average(sweep, start, burn_in, sweeps):
    """Return the mean of the fields after the sweeps burn_in + 1, ..., burn_in + sweeps."""
    # BEGIN SOLUTION
    x = start
    total = np.zeros(start.shape)
    for t in range(burn_in + sweeps):
        x = sweep(x)
        if t >= burn_in:
            total += x
    return total / sweeps
    # END SOLUTION


# %% [markdown]
# ## 5. Mean field
#
# Can we avoid the random numbers? The *mean-field* approximation replaces each neighbour by its probability
# $m_j$ of being black, and looks for a solution of
#
# $$m_i = \frac{1}{1 + e^{-\eta_i(m)}} \quad \text{for all } i.$$
#
# Start from $m_i = 1 / (1 + e^{-h_i})$. Update the sites in turn, or a chequerboard's halves in turn, until
# no $m_i$ changes by more than $10^{-6}$ in a sweep.


# %%
def mean_field(h, beta):
    """Return the array of m_i."""
    # BEGIN SOLUTION
    m = expit(h)
    while True:
        previous = m
        for mask in build_chequerboard_masks(h.shape):
            m = np.where(mask, expit(compute_log_odds(m, h, beta)), m)
        if np.abs(m - previous).max() <= 1e-6:
            return m
    # END SOLUTION


# %% [markdown]
# ## 6. Iterated conditional modes
#
# Greedier still: start from the field that is black where $h_i > 0$, and give each site in turn its more
# probable colour given the rest. Stop when a whole sweep changes nothing. Why must that happen?


# %%
def icm(h, beta):
    """Return a field that no change of a single site makes more probable."""
    # BEGIN SOLUTION
    x = (h > 0).astype(int)
    while True:
        previous = x
        for mask in build_chequerboard_masks(h.shape):
            x = np.where(mask, compute_log_odds(x, h, beta) > 0, x)
        if np.array_equal(x, previous):
            return x
    # END SOLUTION


# %% [markdown]
# **Experiment A.** Restore the horse by all four methods, at $\beta = 0.9$. Draw the results, with the
# share of wrong pixels in each title. Then plot that share against $\beta$, from 0 to 2. Try repeating the
# majority vote, too.
#
# **Question A.** Rank the methods. What does the vote ignore that the others use? Why does `icm` do worse
# than mean field, with the same model? In real life you have no `truth`: how might you choose $\beta$?

# %%
# BEGIN SOLUTION
h = evidence(y, (0, 1), 1.0)
thresholded = (h > 0).astype(int)


def estimate_posterior_marginals(h, beta):
    """Return the posterior probabilities of state 1, by Gibbs sampling."""
    return chain_average(lambda x: posterior_sweep(x, h, beta, rng), (h > 0).astype(int), 100, 400)


methods = {"Gibbs": estimate_posterior_marginals, "mean field": mean_field, "ICM": icm}
images = {"vote": majority_vote(thresholded)} | {
    name: method(h, 0.9) > 0.5 for name, method in methods.items()
}
for ax, (name, x) in zip(plt.subplots(1, 4, figsize=(12, 3), layout="constrained")[1], images.items()):
    mrf.plot.field(x, ax=ax).set_title(f"{name}: {np.mean(x != truth):.1%} wrong")

_, ax = plt.subplots(layout="constrained")
betas = np.linspace(0, 2, 11)
for name, method in methods.items():
    ax.semilogy(betas, [np.mean((method(h, beta) > 0.5) != truth) for beta in betas], "o-", label=name)
for round_count, style in [(1, ":"), (10, "--")]:
    x = thresholded
    for _ in range(round_count):
        x = majority_vote(x)
    ax.axhline(np.mean(x != truth), color="grey", linestyle=style, label=f"vote × {round_count}")
ax.set(xlabel="β", ylabel="share of wrong pixels")
ax.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# Gibbs and mean field are far ahead of a single vote and of ICM, and mean field is much the cheaper of the
# two. The vote sees only which side of 1/2 each $y_i$ falls, and not how far. ICM makes hard decisions at
# once: a small clump of wrong pixels supports itself, and no single change improves it. Mean field keeps
# doubtful pixels near 1/2, so that they have little influence, and Gibbs can escape by going downhill. A
# large $\beta$ rubs out thin parts, such as the legs. Without the truth, we can maximise the likelihood of
# $y$ in $\beta$, as `mrf.restore` does, or hide some $y_i$ and see which $\beta$ predicts them best.
# END SOLUTION

# %% [markdown]
# **Experiment B.** Gibbs and mean field also say how sure they are. Can they be believed? Draw a 100×100
# truth from the prior itself at $\beta = 0.8$, with `mrf.sample`, and add the same noise. For each method,
# sort the pixels into ten bins by their probability of black, and plot the share that really is black
# against the mean probability in each bin.
#
# **Question B.** Which curve lies on the diagonal, and why must it? In which direction does the other err?
# When would that matter?

# %%
# BEGIN SOLUTION
prior_draw = mrf.sample(mrf.Ising((100, 100), beta=0.8), rng=rng)
h = evidence(prior_draw + rng.normal(0, 1.0, prior_draw.shape), (0, 1), 1.0)
_, ax = plt.subplots(figsize=(5, 5))
for name in ["Gibbs", "mean field"]:
    p = methods[name](h, 0.8).ravel()
    bins = np.minimum(10 * p, 9).astype(int)
    counts = np.bincount(bins)
    ax.plot(np.bincount(bins, p) / counts, np.bincount(bins, prior_draw.ravel()) / counts, "o-", label=name)
ax.plot([0, 1], [0, 1], "k:")
ax.set(xlabel="stated probability of black", ylabel="share that is black")
ax.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# The data come from the model, so the exact posterior is calibrated by the definition of conditional
# probability, and Gibbs approximates it. The mean-field curve is too flat: it is overconfident. A site
# persuades its neighbours, and then hears its own opinion back from them as if it were new evidence. That
# does little harm to the best guess, but much to any decision that weighs a risk, or to an error bar.
# END SOLUTION

# %% tags=["checks"]
import numpy as np

import mrftext as mrf
from mrftext.course.checks import as_field, compare, part, random_shape, require
from mrftext.course.draws import compare_sweep, require_gibbs_moves


def build_posterior(h, beta, boundary="free"):
    """Return the posterior. With this noise, the evidence equals the data."""
    prior = mrf.Ising(mrf.Lattice(h.shape, boundary), beta)
    return mrf.HiddenField(prior, mrf.GaussianNoise((-0.5, 0.5), 1)).posterior(h)


def solve_mean_field(h, beta, compute_spin=lambda m: 2 * m - 1, iteration_count=200):
    """Iterate synchronously. For beta < 1/2 the map is a contraction, so every order has this limit."""
    coordinates = np.indices(h.shape).reshape(2, -1)
    adjacency = np.abs(coordinates[:, :, None] - coordinates[:, None]).sum(axis=0) == 1
    m = expit(h.ravel())
    for _ in range(iteration_count):
        m = expit(h.ravel() + beta * (adjacency @ compute_spin(m)))
    return m.reshape(h.shape)


@part("majority_vote", points=3)
def check_majority_vote(answer, rng):
    for _ in range(6):
        x = rng.integers(2, size=random_shape(rng, 6, 10))
        window_means = np.zeros(x.shape)
        in_place = x.copy()
        for i, j in np.ndindex(x.shape):
            window = np.s_[max(i - 1, 0) : i + 2, max(j - 1, 0) : j + 2]
            window_means[i, j] = x[window].mean()
            in_place[i, j] = x[i, j] if in_place[window].mean() == 0.5 else in_place[window].mean() > 0.5
        expected = np.where(window_means == 0.5, x, window_means > 0.5)
        actual = as_field(answer(x), x.shape)
        mistakes = {
            "In a tie the pixel keeps its colour.": window_means > 0.5,
            "In a tie the pixel keeps its own colour.": window_means >= 0.5,
            "Count the votes on the original picture, and write the results into a copy.": in_place,
        }
        is_interior_correct = (actual == expected)[1:-1, 1:-1].all()
        if is_interior_correct:
            hint = "At an edge, count only the pixels that exist."
        else:
            hint = "The window has nine pixels."
        compare(actual, expected, hint, mistakes)


@part("evidence", points=2)
def check_evidence(answer, rng):
    for _ in range(4):
        y = rng.normal(size=random_shape(rng))
        means = tuple(rng.normal(size=2))
        sigma = rng.uniform(0.3, 0.8)
        expected = ((y - means[0]) ** 2 - (y - means[1]) ** 2) / (2 * sigma**2)
        mistakes = {
            "The sign is reversed: black is on top of the ratio.": -expected,
            "Divide by the variance, not by sigma.": expected * sigma,
            "The normal density has 2 sigma^2 in its exponent.": 2 * expected,
        }
        compare(answer(y, means, sigma), expected, "The means need not be 0 and 1.", mistakes)


@part("posterior_sweep", points=5)
def check_posterior_sweep(answer, rng):
    require_gibbs_moves(lambda x: answer(x, np.zeros(x.shape), 0.0, rng))
    h = rng.permutation([-1.2, -0.8, -0.3, 0.4, 0.9, 1.3]).reshape(random_shape(rng, 2, 3))
    beta = rng.uniform(0.6, 0.8)
    mistakes = {
        "The coupling looks twice too strong: each pair counts once.": build_posterior(h, 2 * beta),
        "The coupling looks half as strong as it should be.": build_posterior(h, beta / 2),
        "The evidence seems to be ignored.": build_posterior(0 * h, beta),
        "The evidence seems to have the wrong sign.": build_posterior(-h, beta),
        "The evidence seems to count twice.": build_posterior(2 * h, beta),
        "The edges seem to wrap round: x[-1] is the far side.": build_posterior(h, beta, "torus"),
    }
    compare_sweep(lambda x: answer(x, h, beta, rng), build_posterior(h, beta), rng, mistakes)


@part("chain_average", points=2)
def check_chain_average(answer, rng):
    for burn_in in (int(rng.integers(3, 9)), 0):
        sweep_count = int(rng.integers(5, 12))
        start = rng.integers(2, size=(6, 9))
        permutation = rng.permutation(start.size)

        def permute_sites(x, permutation=permutation):
            return np.asarray(x).ravel()[permutation].reshape(6, 9)

        states = [start]
        for _ in range(burn_in + sweep_count):
            states.append(permute_sites(states[-1]))
        kept_sum = np.sum(states[burn_in + 1 :], axis=0)
        mistakes = {
            "Discard the burn-in.": np.mean(states[1:], axis=0),
            "Record each field after its sweep, not before.": np.mean(states[burn_in:-1], axis=0),
            "Divide by the number of fields that were kept.": kept_sum / (burn_in + sweep_count),
            "Each sweep goes on from the last, not from the start.": states[1],
        }
        hint = "Make burn_in + sweeps sweeps in all, and average the last ones."
        compare(
            answer(permute_sites, start, burn_in, sweep_count),
            np.mean(states[burn_in + 1 :], axis=0),
            hint,
            mistakes,
        )


@part("mean_field", points=4)
def check_mean_field(answer, rng):
    for _ in range(3):
        h = rng.normal(size=random_shape(rng))
        beta = rng.uniform(0.3, 0.42)
        with_probabilities = solve_mean_field(h, beta, lambda m: m)
        with_rounding = solve_mean_field(h, beta, lambda m: np.sign(m - 0.5))
        mistakes = {
            "A neighbour contributes its mean spin, 2m - 1, not m.": with_probabilities,
            "Keep the probabilities: do not round the neighbours.": with_rounding,
            "The coupling is twice too strong.": solve_mean_field(h, 2 * beta),
        }
        hint = "Repeat until nothing changes, and do not wrap round the edges."
        compare(answer(h, beta), solve_mean_field(h, beta), hint, mistakes, tol=2e-4)


@part("icm", points=4)
def check_icm(answer, rng):
    for _ in range(6):
        h = rng.normal(0, 1.5, random_shape(rng, 10, 14))
        beta = rng.uniform(0.5, 0.9)
        x = as_field(answer(h, beta), h.shape)
        model = build_posterior(h, beta)
        p_1 = model.conditional(x)
        require(
            (np.where(x, p_1, 1 - p_1) > 0.5 - 1e-9).all(),
            "Some site would still change. Repeat until a sweep changes nothing, and check eta at the edges.",
        )
        require(model.log_q(x) >= model.log_q(h > 0) - 1e-9, "Start from h > 0, and only ever go uphill.")
