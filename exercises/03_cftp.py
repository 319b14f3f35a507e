# %% [markdown]
# # Coupling from the past
#
# A Gibbs sampler is right only in the limit, and never tells you when you are close enough. In 1996 Propp
# and Wilson found a way to get a draw with *exactly* the right distribution, in a finite time that the
# algorithm chooses for itself. It takes a dozen lines, and nearly every natural simplification of them is
# wrong. You will write it, measure what it costs, and catch two of those simplifications in the act.
#
# The model is the Ising model with free edges, $\log q(x) = \beta \sum_{i \sim j} [x_i = x_j]$, with
# $\beta \ge 0$. The log-odds $\eta_i(x)$ that a site is black are $\beta$ times its number of black
# neighbours, less $\beta$ times its number of white ones.
#
# **Read first:** the chapter *Exact simulation*. The assignment on the Gibbs sampler helps.
#
# **How to work.** Fill in the four functions, using NumPy and SciPy but not mrftext. Mark them as often as
# you like with `mrftext exercise check FILE`. The experiments and questions are for you and your teacher:
# the check does not run them, and there you may use all of mrftext.

# %%
import itertools
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import mrftext as mrf

# %% [markdown]
# ## 1. A sweep with no randomness of its own
#
# Write a Gibbs sweep that is *given* its uniform numbers, in an array `u` of the shape of `x`. Visit every
# site once, in any fixed order, and make site $i$ black if $u_i < 1 / (1 + e^{-\eta_i(x)})$, where $x$ is
# the current field. The two halves of a chequerboard make a fast order.
#
# Two chains that are given the same `u` are *coupled*. Before you go on, prove that if $x \le y$ at every
# site before the sweep, then the same is true after it. Where do you use $\beta \ge 0$?


# %%
def coupled_sweep(x, u, beta):
    """Return the field after one sweep from x with the uniform numbers u."""
    # BEGIN SOLUTION
    parity = np.indices(x.shape).sum(axis=0) % 2
    z = np.zeros((x.shape[0] + 2, x.shape[1] + 2))  # the spins, padded with zeros
    for colour_class in (0, 1):
        z[1:-1, 1:-1] = 2 * x - 1
        eta = beta * (z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:])
        x = np.where(parity == colour_class, u < expit(eta), x)
    return x
    # END SOLUTION


# %% [markdown]
# **Experiment A.** On a 48×48 lattice at $\beta = 0.8$, couple a chain that starts all white with one that
# starts all black. Draw their average after 1, 4, 16, 64 and 256 sweeps, with
# `mrf.plot.probabilities(average, colourbar=False, ax=ax)`. Grey marks the sites where they still differ.
#
# **Question A.** What do you know about a third coupled chain, from any start, at a site that is not grey?
# Can a site that has stopped being grey become grey again?

# %%
# BEGIN SOLUTION
rng = np.random.default_rng(1)
low = np.zeros((48, 48), int)
high = np.ones((48, 48), int)
panels = dict(zip([1, 4, 16, 64, 256], plt.subplots(1, 5, figsize=(11, 2.6))[1]))
for t in range(1, 257):
    u = rng.random(low.shape)
    low = coupled_sweep(low, u, 0.8)
    high = coupled_sweep(high, u, 0.8)
    if t in panels:
        mrf.plot.probabilities((low + high) / 2, colourbar=False, ax=panels[t]).set_title(f"sweep {t}")
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# With $\beta \ge 0$, more black neighbours mean a larger $\eta_i$, so an update keeps the order. Any other
# chain starts between these two and stays between them: where they agree, it agrees. A single site can turn
# grey again, if a neighbour is grey when it is next updated. Only when the *whole* fields agree is the
# meeting permanent.
# END SOLUTION

# %% [markdown]
# ## 2. How long until they meet?
#
# The next two functions know nothing of the Ising model. They take a function `sweep(x, u)` that returns the
# new field, such as `partial(coupled_sweep, beta=0.6)`, and must work for any sweep that keeps the order.
#
# Run the white and the black chain forwards, with `u = rng.random(shape)` drawn anew for each sweep and
# shared between the chains. Count the sweeps until the two fields are equal.


# %%
def coalescence_time(sweep, shape, rng):
    """Return the number of sweeps after which the white and black chains are first equal."""
    # BEGIN SOLUTION
    low = np.zeros(shape, int)
    high = np.ones(shape, int)
    for t in itertools.count(1):
        u = rng.random(shape)
        low = sweep(low, u)
        high = sweep(high, u)
        if np.array_equal(low, high):
            return t
    # END SOLUTION


# %% [markdown]
# **Experiment B.** For sides of 8, 16 and 32, plot the median of about ten coalescence times against
# $\beta$, on a logarithmic scale. Start at 0.2, and creep up: stop each curve when it passes 500 sweeps.
#
# **Question B.** How does the time depend on the side well below `mrf.CRITICAL_BETA`, and near it? What
# must one of the chains do in order to meet the other when $\beta$ is well above it?

# %%
# BEGIN SOLUTION
for side in [8, 16, 32]:
    medians = {}
    for beta in np.arange(0.2, 1.5, 0.05):
        times = [coalescence_time(partial(coupled_sweep, beta=beta), (side, side), rng) for _ in range(11)]
        medians[beta] = np.median(times)
        if medians[beta] > 500:
            break
    plt.semilogy(list(medians), list(medians.values()), "o-", label=f"{side}×{side}")
plt.axvline(mrf.CRITICAL_BETA, color="grey", linestyle=":")
plt.gca().set(xlabel="β", ylabel="median sweeps to coalescence")
plt.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# At weak coupling, distant parts of the lattice settle independently and we wait for the slowest, so the
# time grows only like the logarithm of the number of sites. Near $\beta_c$ the curves fan out, and doubling
# the side multiplies the time by about 4. Above it each chain is stuck in its own phase, and one must drag
# a border across the whole lattice. The wait for that grows exponentially with the side. The method is
# still exact there: it declines to answer, where a plain Gibbs sampler would answer wrongly.
# END SOLUTION

# %% [markdown]
# ## 3. From the past
#
# The field in which the chains meet is *not* a fair draw. Instead, fix the end and move the start:
#
# 1. Each time $t = -1, -2, \dots$ has its own array $u_t$. It is drawn when first needed, and then kept.
# 2. Run the white and black chains from time $-T$ to time 0, using $u_{-T}, \dots, u_{-1}$ in that order.
# 3. If they agree at time 0, return that field. If not, double $T$ and go back to step 2.
#
# A chain that had been running for ever would be squeezed between the two, and so would end in this field.


# %%
def cftp(sweep, shape, rng):
    """Return one exact draw from the distribution that the sweep keeps."""
    # BEGIN SOLUTION
    past_uniforms = [rng.random(shape)]  # the earliest time comes first
    while True:
        low = np.zeros(shape, int)
        high = np.ones(shape, int)
        for u in past_uniforms:
            low = sweep(low, u)
            high = sweep(high, u)
        if np.array_equal(low, high):
            return low
        past_uniforms = [rng.random(shape) for _ in past_uniforms] + past_uniforms
    # END SOLUTION


# %% [markdown]
# ## 4. Is it really exact?
#
# On a tiny lattice we can list all $2^n$ fields and their probabilities $p(x)$. If field $x$ turns up $O_x$
# times in $N$ draws, Pearson's statistic is
#
# $$X^2 = \sum_x \frac{(O_x - N p(x))^2}{N p(x)}.$$
#
# The sum includes the fields that never turned up. For exact, independent draws, $X^2$ is roughly
# chi-square with $2^n - 1$ degrees of freedom, so its mean is $2^n - 1$.


# %%
def chi_square(draws, beta):
    """Return Pearson's statistic for an array of shape (N, rows, columns), against the Ising model."""
    # BEGIN SOLUTION
    x = np.array(list(itertools.product([0, 1], repeat=draws[0].size))).reshape(-1, *draws.shape[1:])
    S = (x[:, 1:] == x[:, :-1]).sum(axis=(1, 2)) + (x[:, :, 1:] == x[:, :, :-1]).sum(axis=(1, 2))
    expected = len(draws) * np.exp(beta * S) / np.exp(beta * S).sum()
    observed = np.array([(draws == field).all(axis=(1, 2)).sum() for field in x])
    return ((observed - expected) ** 2 / expected).sum()
    # END SOLUTION


# %% [markdown]
# **Experiment C.** Write two tempting variants. One runs forwards and returns the field in which the chains
# meet. The other goes back in time, but draws *all* its numbers afresh whenever it doubles $T$. On a 1×3
# lattice at $\beta = 1$, make 10,000 draws with each of the three samplers. Print $X^2$, and plot the share
# of each of the eight fields beside its exact probability (see `mrf.enumerate_fields`).
#
# **Question C.** Which fields do the variants favour, and why? A colleague uses the correct algorithm, but
# kills any run that takes over a minute and starts another. Are those draws exact?


# %%
# BEGIN SOLUTION
def couple_forwards(sweep, shape, rng):
    """Return the configuration in which the chains coalesce. This is biased."""
    low = np.zeros(shape, int)
    high = np.ones(shape, int)
    while not np.array_equal(low, high):
        u = rng.random(shape)
        low = sweep(low, u)
        high = sweep(high, u)
    return low


def couple_with_new_numbers(sweep, shape, rng):
    """Couple from the past, with new random numbers at each attempt. This is biased too."""
    for doubling_count in itertools.count():
        low = np.zeros(shape, int)
        high = np.ones(shape, int)
        for u in rng.random((2**doubling_count, *shape)):
            low = sweep(low, u)
            high = sweep(high, u)
        if np.array_equal(low, high):
            return low


enumeration = mrf.enumerate_fields(mrf.Ising((1, 3), beta=1))
for k, sampler in enumerate([cftp, couple_forwards, couple_with_new_numbers]):
    draws = np.array([sampler(partial(coupled_sweep, beta=1), (1, 3), rng) for _ in range(10_000)])
    print(f"{sampler.__name__}: chi-square {chi_square(draws, 1):.1f} on 7 degrees of freedom")
    frequencies = np.bincount(enumeration.index(draws), minlength=8) / len(draws)
    plt.bar(np.arange(8) + (k - 1) / 4, frequencies, 0.25, label=sampler.__name__)
plt.hlines(enumeration.probabilities, np.arange(8) - 0.45, np.arange(8) + 0.45, "black", label="exact")
plt.xticks(range(8), [f"{k:03b}" for k in range(8)])
plt.gca().set(xlabel="field", ylabel="share of the draws")
plt.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# Only `cftp` gives a statistic near 7. Both variants make too few plain fields, and too many whose ends
# differ. The chains meet when the numbers are extreme enough to overrule the neighbours, so a field that is
# made by a quick meeting is too weakly coupled. The forward variant always stops at such a moment. The
# forgetful one throws away the numbers that failed, and so also selects for quick meetings. The colleague
# does the same: the running time and the result are dependent, so discarding slow runs changes the
# distribution. The error in any probability is at most the chance that a run is killed.
# END SOLUTION

# %% tags=["checks"]
import numpy as np

import mrftext as mrf
from mrftext.course.checks import as_array, as_field, compare, part, random_shape, require
from mrftext.course.draws import REPEATS, compare_counts, compare_sweep

SHARED_UNIFORMS_HINT = "Both chains must be given the same numbers at each time."


def build_prefix_field(shape, one_count):
    """Return the state of the test sweeps whose first `one_count` sites are 1 and the rest 0."""
    return (np.arange(shape[0] * shape[1]) < one_count).astype(int).reshape(shape)


def build_contracting_sweep(shape, calls):
    """Return a sweep that moves the number of ones a step towards half the sites, and logs to `calls`."""

    def apply_sweep(x, u):
        require(np.shape(x) == np.shape(u) == shape, f"Give the sweep a field and numbers of shape {shape}.")
        one_count = int(np.sum(x))
        calls.append((one_count, float(np.ravel(u)[0])))
        require(len(calls) < 200_000, "The chains have met, but the function does not stop.")
        return build_prefix_field(shape, one_count + np.sign(np.size(x) // 2 - one_count))

    return apply_sweep


def require_coupled_chains(calls, site_count):
    lower_uniforms = {u for one_count, u in calls if one_count < site_count // 2}
    upper_uniforms = {u for one_count, u in calls if one_count > site_count // 2}
    require(
        {0, site_count} <= {one_count for one_count, _ in calls},
        "Start one chain all white, and the other all black.",
    )
    require(lower_uniforms == upper_uniforms, SHARED_UNIFORMS_HINT)
    require(len(lower_uniforms) >= site_count // 2, "Each time needs numbers of its own.")


@part("coupled_sweep", points=5)
def check_coupled_sweep(answer, rng):
    for _ in range(10):
        shape = random_shape(rng)
        beta = rng.uniform(0.2, 1)
        x = rng.integers(2, size=shape)
        u = rng.random(shape)
        y = as_field(answer(x, u, beta), shape)
        hint = "The same x and u must give the same field: draw no numbers of your own."
        compare(answer(x, u, beta), y, hint)
        mistakes = {"A site turns black if u is below its probability, not above.": u > 0.5}
        compare(answer(x, u, 0.0), u < 0.5, "At beta = 0, site i turns black if u[i] < 1/2.", mistakes)
        y_upper = as_field(answer(x | rng.integers(2, size=shape), u, beta), shape)
        require((y <= y_upper).all(), "The sweep does not keep the order. Is the sign of eta right?")
    shape = random_shape(rng, 2, 3)
    beta = rng.uniform(0.55, 0.75)
    mistakes = {
        "The coupling looks twice too strong: each pair counts once.": mrf.Ising(shape, 2 * beta),
        "The coupling looks half as strong as it should be.": mrf.Ising(shape, beta / 2),
        "The edges seem to wrap round: x[-1] is the far side.": mrf.Ising(mrf.Lattice(shape, "torus"), beta),
    }
    compare_sweep(lambda x: answer(x, rng.random(shape), beta), mrf.Ising(shape, beta), rng, mistakes)


@part("coalescence_time", points=3)
def check_coalescence_time(answer, rng):
    for _ in range(3):
        shape = (2, int(rng.integers(5, 30)))
        calls = []
        actual = answer(build_contracting_sweep(shape, calls), shape, rng)
        mistakes = {"The count is off by one.": shape[1] - 1, "The count is one too many.": shape[1] + 1}
        compare(actual, shape[1], "Count the sweeps until all the sites agree.", mistakes)
        require_coupled_chains(calls, 2 * shape[1])

    # Each site is redrawn with probability 1/2, so the time is the maximum of six geometric variables.
    times = [answer(lambda x, u: np.where(u < 0.5, u < 0.25, x), (2, 3), rng) for _ in range(1000)]
    require(np.ptp(as_array(times)) > 0, REPEATS)
    cdf = np.append((1 - 0.5 ** np.arange(10)) ** 6, 1)
    hint = "Draw a new uniform number for every site at every sweep, and compare the fields site by site."
    compare_counts(as_array(times).clip(0, 10), np.diff(cdf, prepend=0), hint)


@part("cftp", points=8)
def check_cftp(answer, rng):
    # These chains coalesce after 300 sweeps, so the failed attempts can be identified and compared.
    shape = (20, 30)
    calls = []
    actual = as_field(answer(build_contracting_sweep(shape, calls), shape, rng), shape)
    require(actual.sum() == 300, "Go on until the chains agree at every site, and return that field.")
    require_coupled_chains(calls, 600)
    attempts = []
    for one_count, u in calls:
        if one_count == 0:
            attempts.append([])
        if one_count < 300 and attempts:
            attempts[-1].append(u)
    for earlier, later in itertools.pairwise(attempts[:-1]):
        require(
            set(earlier) <= set(later),
            "Each attempt draws fresh numbers. Keep those of the times already used.",
        )
        require(
            later[-len(earlier) :] == earlier, "The new numbers belong to earlier times, so use them first."
        )

    # A random walk on 0, 1 or 2 ones, whose chains can coalesce only at 0 or 2.
    p_increment = rng.uniform(0.4, 0.6)

    def step_random_walk(x, u):
        return build_prefix_field((1, 2), int(np.sum(x)) + (1 if np.ravel(u)[0] < p_increment else -1))

    one_counts = [as_field(answer(step_random_walk, (1, 2), rng), (1, 2)).sum() for _ in range(1500)]
    weights = (p_increment / (1 - p_increment)) ** np.arange(3)
    require(len(set(one_counts)) > 1, REPEATS)
    require(1 in one_counts, "This returns the field in which the chains meet. Run them on to time 0.")
    hint = "Keep the numbers of each time, restart both chains at each attempt, and stop only at time 0."
    compare_counts(one_counts, weights / weights.sum(), hint)


@part("chi_square", points=4)
def check_chi_square(answer, rng):
    for shape, draw_count in [((2, 3), 40), ((3, 2), 300), ((1, 3), 100)]:
        beta = rng.uniform(0.3, 0.9)
        draws = rng.integers(2, size=(draw_count, *shape))
        enumeration = mrf.enumerate_fields(mrf.Ising(shape, beta))
        doubled_beta = mrf.enumerate_fields(mrf.Ising(shape, 2 * beta))
        observed = np.bincount(enumeration.index(draws), minlength=len(enumeration.fields))
        expected = draw_count * enumeration.probabilities
        terms = (observed - expected) ** 2 / expected
        mistakes = {
            "Include the fields that never turned up.": terms[observed > 0].sum(),
            "Each pair is counted twice.": (observed**2 / (draw_count * doubled_beta.probabilities)).sum()
            - draw_count,
            "Use counts, not shares.": terms.sum() / draw_count,
        }
        compare(answer(draws, beta), terms.sum(), "Divide by the expected count, N p(x).", mistakes)
