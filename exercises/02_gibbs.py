# %% [markdown]
# # The Gibbs sampler and the phase transition
#
# A 32×32 lattice has about $10^{308}$ fields, so we shall never list them. But we can still draw one, by
# redrawing one site at a time. In this assignment you write that sampler, find out how long it takes to
# forget its start, and use it to see something that no single site knows about: at one particular
# strength of coupling, the whole lattice picks a colour.
#
# The model is the Ising model with free edges, which do not wrap round:
#
# $$\log q(x) = \alpha \sum_i x_i + \beta S(x), \qquad S(x) = \sum_{i \sim j} [x_i = x_j].$$
#
# Each pair of horizontal or vertical neighbours counts once in $S$.
#
# **Read first:** the chapters *The models* and *Simulation*.
#
# **How to work.** Fill in the five functions, using NumPy and SciPy but not mrftext. Mark them as often as
# you like with `mrftext exercise check FILE`. The experiments and questions are for you and your teacher:
# the check does not run them, and there you may use all of mrftext.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit  # 1 / (1 + exp(-eta)), without overflow

import mrftext as mrf

# %% [markdown]
# ## 1. The log-odds of a site
#
# Let $\eta_i(x)$ be the change in $\log q$ when site $i$ turns from white to black and the rest stay as
# they are. Then $P(x_i = 1 \mid x_{-i}) = 1 / (1 + e^{-\eta_i(x)})$, and $Z$ has cancelled. Work out
# $\eta_i$ on paper, in terms of the numbers of black and white neighbours. A site on an edge has three
# neighbours, and a corner has two.
#
# Return $\eta$ for all sites at once. Loops will pass, but the experiments will be far quicker with slices
# such as `total[1:] += z[:-1]`.


# %%
def log_odds(x, alpha, beta):
    """Return the array of eta_i(x), with the shape of x."""
    # BEGIN SOLUTION
    z = 2 * x - 1
    spin_sum = np.zeros(x.shape)  # the sum of the neighbouring spins
    spin_sum[1:] += z[:-1]
    spin_sum[:-1] += z[1:]
    spin_sum[:, 1:] += z[:, :-1]
    spin_sum[:, :-1] += z[:, 1:]
    return alpha + beta * spin_sum
    # END SOLUTION


# %% [markdown]
# ## 2. A sweep
#
# A Gibbs update redraws one site from its distribution given the *current* values of the rest. A *sweep* is
# as many updates as there are sites, in any order that you like. Return the field after one sweep, and take
# your random numbers from the NumPy generator `rng`.
#
# It is wrong to redraw all the sites at once. But colour the lattice like a chequerboard: no two sites of
# one colour are neighbours, so you *may* redraw all of those at once, and then all of the others.


# %%
def gibbs_sweep(x, alpha, beta, rng):
    """Return the field after one sweep from x."""
    # BEGIN SOLUTION
    parity = np.indices(x.shape).sum(axis=0) % 2
    u = rng.random(x.shape)
    for colour_class in (0, 1):
        x = np.where(parity == colour_class, u < expit(log_odds(x, alpha, beta)), x)
    return x
    # END SOLUTION


# %% [markdown]
# **Experiment A.** On a 32×32 lattice with $\alpha = 0$, run 1,000 sweeps from three starts: all white, all
# black and coin tosses. For $\beta = 0.5$, 0.88 and 1.2, plot the share of black against the sweep, and draw
# the last fields with `mrf.plot.field(x, ax=ax)`.
#
# **Question A.** How many sweeps would you discard as *burn-in* at each $\beta$? What is the true expected
# share of black at $\beta = 1.2$, and what would you have concluded from the black start alone?

# %%
# BEGIN SOLUTION
rng = np.random.default_rng(1)


def run_chain(x, beta, sweep_count):
    """Return the stack of the fields after each sweep."""
    return np.array([x := gibbs_sweep(x, 0, beta, rng) for _ in range(sweep_count)])


starts = {
    "white": np.zeros((32, 32), int),
    "black": np.ones((32, 32), int),
    "coins": rng.integers(2, size=(32, 32)),
}
_, axes = plt.subplots(3, 4, figsize=(11, 6), width_ratios=[3, 1, 1, 1], layout="constrained")
for row, beta in zip(axes, [0.5, 0.88, 1.2]):
    for ax, (name, start) in zip(row[1:], starts.items()):
        chain = run_chain(start, beta, 1000)
        row[0].plot(chain.mean(axis=(1, 2)), linewidth=0.8, label=name)
        mrf.plot.field(chain[-1], ax=ax).set_title(f"from {name}")
    row[0].set(title=f"β = {beta}", xlabel="sweep", ylabel="share of black", ylim=(0, 1))
axes[0, 0].legend(ncols=3)
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# At 0.5 the three chains mingle within about 20 sweeps. At 0.88 they take hundreds, and go on wandering
# slowly. At 1.2 the white and black chains never meet. By symmetry the expected share is exactly 1/2, yet
# the black start gives a flat trace near 1 that looks perfectly converged. One chain cannot reveal a region
# that it has never visited, which is why we use starts that lie far apart.
# END SOLUTION

# %% [markdown]
# ## 3. What physicists measure
#
# Let $m(x)$ be the mean of the spins $2x_i - 1$ over the $n$ sites. The *magnetisation* is
# $\operatorname{E}|m|$, and the *heat capacity* is $\beta^2 \operatorname{Var} S / n$. Estimate both from a
# stack of $N$ fields. For the variance, you may divide by $N$ or by $N - 1$.


# %%
def observables(fields, beta):
    """Return (magnetisation, heat capacity) for an array of shape (N, rows, columns)."""
    # BEGIN SOLUTION
    m = (2 * fields - 1).mean(axis=(1, 2))
    S = (fields[:, 1:] == fields[:, :-1]).sum(axis=(1, 2))
    S += (fields[:, :, 1:] == fields[:, :, :-1]).sum(axis=(1, 2))
    return np.abs(m).mean(), beta**2 * S.var() / fields[0].size
    # END SOLUTION


# %% [markdown]
# **Experiment B.** Plot both against $\beta$ from 0.4 to 1.4, for sides of 8, 16 and 32, and mark
# `mrf.CRITICAL_BETA`. Remember the burn-in. For the side of 8, add the exact heat capacity:
# `mrf.moments(mrf.Ising((8, 8), beta)).covariance[0, 0]` is $\operatorname{Var} S$.
#
# **Question B.** Why do we average $|m|$, and not $m$? How do the height and place of the peak change with
# the side? Show that $\operatorname{Var} S = d \operatorname{E} S / d\beta$, and use that to say what the
# peak means.

# %%
# BEGIN SOLUTION
betas = np.linspace(0.4, 1.4, 15)
_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for side in [8, 16, 32]:
    curves = [observables(run_chain(np.ones((side, side), int), beta, 3000)[500:], beta) for beta in betas]
    for ax, curve in zip(axes, np.transpose(curves)):
        ax.plot(betas, curve, "o-", label=f"{side}×{side}")
exact_heat_capacities = [
    beta**2 * mrf.moments(mrf.Ising((8, 8), beta)).covariance[0, 0] / 64 for beta in betas
]
axes[1].plot(betas, exact_heat_capacities, "k--", label="8×8, exact")
for ax, name in zip(axes, ["magnetisation", "heat capacity"]):
    ax.axvline(mrf.CRITICAL_BETA, color="grey", linestyle=":")
    ax.set(xlabel="β", ylabel=name)
    ax.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# The mean of $m$ is 0 at every $\beta$, by symmetry, whereas $|m|$ shows whether *some* colour dominates.
# On larger lattices the rise is steeper, and the peak is taller and closer to $\beta_c$. It lies to the
# right of $\beta_c$ because sites on a free edge have fewer neighbours to hold them in line. Differentiating
# $Z = \sum_x e^{\beta S(x)}$ gives $(\log Z)' = \operatorname{E} S$ and
# $(\log Z)'' = \operatorname{Var} S$. So near the peak, a small change in $\beta$ makes the largest change
# in the look of the field. A statistician would say that $\beta$ is easiest to estimate there.
# END SOLUTION

# %% [markdown]
# ## 4. The memory of a chain
#
# Successive sweeps are alike. For a series $f_0, \dots, f_{N-1}$ with mean $\bar f$, estimate the
# autocorrelation at lag $k$ by
#
# $$\rho_k = \frac{\sum_{t=0}^{N-1-k} (f_t - \bar f)(f_{t+k} - \bar f)}{\sum_{t=0}^{N-1} (f_t - \bar f)^2}.$$


# %%
def autocorrelation(series, lags):
    """Return the array of rho_k for k = 0, 1, ..., lags."""
    # BEGIN SOLUTION
    f = series - series.mean()
    return np.array([f[: len(f) - k] @ f[k:] for k in range(lags + 1)]) / (f @ f)
    # END SOLUTION


# %% [markdown]
# ## 5. An honest error bar
#
# The usual standard error of a mean assumes independence. The method of *batch means* repairs it. Cut the
# series into $b$ consecutive batches of equal length, and average each. If the batches are much longer than
# the chain's memory, their means are nearly independent, so the standard error is $s / \sqrt b$. Here $s$
# is the standard deviation of the $b$ means, with divisor $b - 1$. You may assume that $b$ divides $N$.


# %%
def batch_error(series, batches):
    """Return the standard error of the mean of the series, by batch means."""
    # BEGIN SOLUTION
    return series.reshape(batches, -1).mean(axis=1).std(ddof=1) / np.sqrt(batches)
    # END SOLUTION


# %% [markdown]
# **Experiment C.** On a 32×32 lattice, record $|m|$ for 10,000 sweeps after burn-in, at $\beta = 0.5$, 0.75
# and 0.88. Plot its autocorrelation. Plot the standard error against the length of a batch, from 1 to 1,000.
#
# **Question C.** By what factor is the usual standard error wrong at each $\beta$? How many independent
# draws are your 10,000 sweeps worth?

# %%
# BEGIN SOLUTION
batch_lengths = np.array([1, 2, 5, 10, 20, 50, 100, 200, 500, 1000])
_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for beta in [0.5, 0.75, 0.88]:
    m = np.abs(2 * run_chain(starts["coins"], beta, 11_000)[1000:].mean(axis=(1, 2)) - 1)
    standard_errors = [batch_error(m, len(m) // length) for length in batch_lengths]
    left_ax.plot(autocorrelation(m, 200), label=f"β = {beta}")
    right_ax.loglog(batch_lengths, standard_errors, "o-")
    factor = standard_errors[-2] / standard_errors[0]
    print(f"beta {beta}: too small by a factor of {factor:.1f}; worth {len(m) / factor**2:.0f} draws")
left_ax.set(xlabel="lag", ylabel="autocorrelation of |m|")
right_ax.set(xlabel="length of a batch", ylabel="standard error")
left_ax.legend()
plt.show()
# END SOLUTION

# %% [markdown]
# BEGIN SOLUTION
# Batches of length 1 give the usual standard error. The curve rises until the batches outlast the memory,
# and its plateau is the honest value. The factor is below 2 at $\beta = 0.5$ and roughly 10 at 0.88. Its
# square is the number of sweeps per independent draw, so near $\beta_c$ the run is worth only about a
# hundred draws. This is *critical slowing down*: the patches are as large as the lattice, and an update
# can only nibble at their borders.
# END SOLUTION

# %% tags=["checks"]
import numpy as np

import mrftext as mrf
from mrftext.course.checks import as_array, compare, matches, part, random_shape
from mrftext.course.draws import compare_sweep, require_gibbs_moves


def build_ising(sites, alpha, beta):
    return mrf.ExtendedIsing(sites, alpha, beta, beta)


@part("log_odds", points=4)
def check_log_odds(answer, rng):
    for _ in range(6):
        shape = random_shape(rng)
        alpha = rng.normal()
        beta = rng.uniform(-0.5, 1.2)
        x = rng.integers(2, size=shape)

        def compute_eta(x, *model):
            p = build_ising(*model).conditional(x)
            return np.log(p / (1 - p))

        expected = compute_eta(x, shape, alpha, beta)
        doubled = compute_eta(x, shape, alpha, 2 * beta)
        on_torus = compute_eta(x, mrf.Lattice(shape, "torus"), alpha, beta)
        all_ones = compute_eta(np.ones_like(x), shape, alpha, beta)
        zero_padded = compute_eta(np.pad(x, 1), np.add(shape, 2), alpha, beta)[1:-1, 1:-1]
        mistakes = {
            "The coupling is twice too strong: each pair counts once.": doubled,
            "The edges must not wrap round: x[-1] is the far side.": on_torus,
            "White neighbours count too, against black.": (expected + all_ones) / 2,
            "Beyond the edge there are no sites, not white ones.": zero_padded,
            "Return the log-odds, not the probability.": 1 / (1 + np.exp(-expected)),
            "The sign is reversed: eta is the gain in turning black.": -expected,
            "Remember alpha.": expected - alpha,
        }
        hint = "Find log q with the site black, less log q with it white."
        compare(answer(x, alpha, beta), expected, hint, mistakes)


@part("gibbs_sweep", points=7)
def check_gibbs_sweep(answer, rng):
    require_gibbs_moves(lambda x: answer(x, 0.0, 0.0, rng))
    shape = random_shape(rng, 2, 3)
    alpha = rng.choice([-1, 1]) * rng.uniform(0.25, 0.4)
    beta = rng.uniform(0.55, 0.7)
    torus = mrf.Lattice(shape, "torus")
    mistakes = {
        "The coupling looks twice too strong: each pair counts once.": build_ising(shape, alpha, 2 * beta),
        "The coupling looks half as strong as it should be.": build_ising(shape, alpha, beta / 2),
        "The edges seem to wrap round: x[-1] is the far side.": build_ising(torus, alpha, beta),
        "The sign looks reversed: a site turns black if u < expit(eta).": build_ising(shape, -alpha, -beta),
        "alpha seems to be ignored.": build_ising(shape, 0, beta),
    }
    compare_sweep(lambda x: answer(x, alpha, beta, rng), build_ising(shape, alpha, beta), rng, mistakes)


@part("observables", points=3)
def check_observables(answer, rng):
    for _ in range(3):
        shape = random_shape(rng)
        beta = rng.uniform(0.3, 0.9)
        fields = (rng.random((40, *shape)) < rng.random((40, 1, 1))).astype(int)
        actual = as_array(answer(fields, beta))
        site_count = fields[0].size
        m = np.array([2 * np.count_nonzero(x) / site_count - 1 for x in fields])
        S = mrf.Ising(shape).statistics(fields)[:, 0]
        S_torus = mrf.Ising(mrf.Lattice(shape, "torus")).statistics(fields)[:, 0]
        magnetisation = np.mean(abs(m))
        heat_capacity = beta**2 * S.var() / site_count
        mistakes = {}
        for correction in (1, 40 / 39):  # the divisor may be N or N - 1
            heat = correction * heat_capacity
            heat_on_torus = correction * beta**2 * S_torus.var() / site_count
            variants = {
                "Take the absolute value for each field, and then average.": [abs(m.mean()), heat],
                "Average the absolute value of m.": [m.mean(), heat],
                "Use the spins 2x - 1.": [fields.mean(), heat],
                "Each pair is counted twice in S.": [magnetisation, 4 * heat],
                "The heat capacity has a factor beta squared.": [magnetisation, heat / beta**2],
                "Divide the variance of S by n, once.": [magnetisation, heat / site_count],
                "The edges must not wrap round.": [magnetisation, heat_on_torus],
            }
            mistakes |= {hint: result for hint, result in variants.items() if matches(actual, result)}
        if not matches(actual, [magnetisation, heat_capacity * 40 / 39]):
            hint = "Return the magnetisation, and then the heat capacity."
            compare(actual, [magnetisation, heat_capacity], hint, mistakes)


@part("autocorrelation", points=3)
def check_autocorrelation(answer, rng):
    for length in (50, 300):
        series = 5 + rng.normal(size=length).cumsum()
        max_lag = int(rng.integers(4, 12))
        centred = series - series.mean()
        sums = np.correlate(centred, centred, "full")[length - 1 : length + max_lag]
        uncentred_sums = np.correlate(series, series, "full")[length - 1 : length + max_lag]
        expected = sums / sums[0]
        term_counts = length - np.arange(max_lag + 1)
        mistakes = {
            "Subtract the mean first.": uncentred_sums / uncentred_sums[0],
            "Include both lag 0 and the last lag.": expected[:-1],
            "Start at lag 0.": expected[1:],
            "Divide sums, not means: the upper sum has fewer terms.": expected * length / term_counts,
        }
        hint = "Use the mean and the sum of squares of the whole series."
        compare(answer(series, max_lag), expected, hint, mistakes)


@part("batch_error", points=3)
def check_batch_error(answer, rng):
    for _ in range(3):
        batch_count = int(rng.integers(4, 12))
        batch_length = int(rng.integers(15, 40))
        series = rng.normal(size=batch_count * batch_length).cumsum()
        batch_means = np.array([batch.mean() for batch in np.split(series, batch_count)])
        expected = np.sqrt(((batch_means - series.mean()) ** 2).sum() / (batch_count * (batch_count - 1)))
        strided = series.reshape(-1, batch_count).mean(axis=0).std(ddof=1) / np.sqrt(batch_count)
        mistakes = {
            "Use the divisor b - 1: ddof=1.": expected * np.sqrt((batch_count - 1) / batch_count),
            "Divide by the square root of the number of batches.": expected * np.sqrt(batch_count),
            "A batch is a run of consecutive values.": strided,
        }
        hint = "The second argument is the number of batches, not their length."
        compare(answer(series, batch_count), expected, hint, mistakes)
