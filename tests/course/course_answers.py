"""Test submissions: incorrect ones, and correct ones that differ from the bundled solutions."""

# Each entry is a part, a substring of the solution, its replacement, and a substring of the expected hint.
SOLUTION_MUTATIONS = {
    "enumeration": [
        ("all_fields", "reshape(-1, *shape)", "reshape(-1, *shape[::-1])", "rows and columns swapped"),
        ("log_q", "return alpha *", "beta_h *= 2\n    beta_v *= 2\n    return alpha *", "twice"),
        ("log_q", "    return alpha * x.sum()", "    x = x.T\n    return alpha * x.sum()", "swapped"),
        ("probability_table", "log_weights - log_weights.max()", "log_weights", "overflow"),
        ("probability_table", "tuple(x.ravel())] =", "tuple(x.T.ravel())] =", "row by row"),
        ("conditional", " / table.sum(axis=i)", "", "joint"),
        ("neighbours", "[j for axis, j", "[axis for axis, j", "site k + 1"),
        ("neighbours", ".max() > 1e-9", ".max() > 0", "rounding"),
        ("coefficient", "(len(sites) - subset_size)", "subset_size", "sign"),
    ],
    "gibbs": [
        ("log_odds", "alpha + beta * spin_sum", "alpha + 2 * beta * spin_sum", "twice"),
        ("log_odds", "z = 2 * x - 1", "z = x", "White neighbours"),
        ("log_odds", "np.zeros(x.shape)", "np.zeros(x.shape[::-1])", "swapped"),
        ("gibbs_sweep", "parity == colour_class", "colour_class == 0", "all sites were updated at once"),
        ("gibbs_sweep", "(0, 1):", "(0,):", "both halves"),
        ("gibbs_sweep", "(0, 1):", "[rng.integers(2)]:", "both halves"),
        ("gibbs_sweep", "parity == colour_class", "(parity == colour_class) & (np.indices(x.shape)[0] > 0)",
         "never change"),
        ("gibbs_sweep", "parity == colour_class", "rng.permutation(x.size).reshape(x.shape) == 0",
         "Too few"),
        ("gibbs_sweep", "expit(log_odds(x, alpha, beta))", "expit(log_odds(x, alpha, 2 * beta))", "twice"),
        ("gibbs_sweep", "u < expit", "u > expit", "sign"),
        ("gibbs_sweep", "u = rng.", "u = np.random.default_rng(0).", "do not seed"),
        ("gibbs_sweep", "rng.random(x.shape)", "rng.random()", "for each update"),
        ("gibbs_sweep", "for colour_class in (0, 1)", "for colour_class in ()", "Too few"),
        ("observables", "np.abs(m).mean()", "abs(m.mean())", "absolute value for each"),
        ("observables", "S.var()", "(2 * S).var(ddof=1)", "twice"),
        ("autocorrelation", "series - series.mean()", "series", "Subtract the mean"),
        ("batch_error", "reshape(batches, -1)", "reshape(-1, batches).T", "consecutive"),
    ],
    "cftp": [
        ("coupled_sweep", "parity == colour_class", "colour_class == 0", "all sites were updated at once"),
        ("coupled_sweep", "eta = beta *", "eta = 2 * beta *", "twice"),
        ("coupled_sweep", "u < expit", "np.random.random(x.shape) < expit", "no numbers of your own"),
        ("coalescence_time", "count(1)", "count(0)", "off by one"),
        ("coalescence_time", "sweep(high, u)", "sweep(high, rng.random(shape))", "same numbers"),
        ("cftp", "for _ in past_uniforms] + past_uniforms", "for _ in past_uniforms + past_uniforms]",
         "fresh numbers"),
        ("cftp", "[rng.random(shape) for _ in past_uniforms] + past_uniforms",
         "past_uniforms + [rng.random(shape) for _ in past_uniforms]", "earlier"),
        ("cftp", "\n        if np.array_equal(low, high):\n            return low\n        past",
         "\n            if np.array_equal(low, high):\n                return low\n        past", "time 0"),
        ("cftp", "    past_uniforms = [rng.random(shape)]",
         "    past_uniforms = [(rng := np.random.default_rng(0)).random(shape)]", "do not seed"),
        ("chi_square", "/ expected).sum()", "/ expected)[observed > 0].sum()", "never turned up"),
    ],
    "recursion": [
        ("chain_log_z", "log_q + log_Q[:, None]", "log_q.T + log_Q[:, None]", "axes are reversed"),
        ("chain_log_z", "return logsumexp(log_Q)", "return np.log(np.exp(log_Q).sum())", "too large"),
        ("lag_log_z", "log_Q[..., None]", "log_Q", "first axes"),
        ("ising_log_z", "row_count, m = shape", "m, row_count = shape if shape[0] < 9 else shape[::-1]",
         "swapped"),
        ("ising_log_z", "if i % m else", "if True else", "first site of a row"),
        ("ising_log_z", "log_factors[0] + top_row", "log_factors[0]", "top row"),
        ("log_likelihood", "x.shape, alpha, beta_h, beta_v",
         "x.shape, alpha, 2 * beta_h, 2 * beta_v", "twice"),
        ("mle", "1 / np.sqrt(-curvature)", "-1 / curvature", "square root"),
    ],
    "pseudolikelihood": [
        ("log_pl", "log_expit(beta *", "log_expit(2 * beta *", "twice"),
        ("log_pl", "np.pad(2 * x - 1, 1)", "np.pad(2 * x - 1, 1, mode='wrap')", "wrap"),
        ("mple", "-log_pl(x, beta)", "-log_pl(x, 2 * beta)", "twice"),
        ("log_block_pl", "windows.reshape(", "windows[::m, ::m].reshape(", "overlap"),
        ("log_block_pl", "    configurations = ", "    boundary_field *= 0\n    configurations = ",
         "round it"),
        ("mgple", "-log_block_pl", "log_block_pl", "minus"),
        ("summarise", "(2 * rmse * np.sqrt", "(np.sqrt", "divide by 2R"),
    ],
    "denoising": [
        ("majority_vote", "np.where(spin_sums == 0, x, spin_sums > 0)", "spin_sums > 0", "tie"),
        ("majority_vote", "np.pad(2 * x - 1, 1)", "2 * np.pad(x, 1) - 1", "edge"),
        ("evidence", "/ sigma**2", "/ sigma", "variance"),
        ("posterior_sweep", "expit(compute_log_odds(x, h, beta))", "expit(compute_log_odds(x, h, 2 * beta))",
         "twice"),
        ("posterior_sweep", "u < expit(compute_log_odds(x, h, beta))",
         "u < expit(compute_log_odds(x, 0, beta))", "ignored"),
        ("chain_average", "total / sweeps", "total / (burn_in + sweeps)", "kept"),
        ("mean_field", "log_odds(m, h, beta)", "log_odds((m + 1) / 2, h, beta)", "2m - 1"),
        ("icm", "np.array_equal(x, previous)", "True", "still change"),
    ],
    "seismic": [
        ("sand_probability", "np.log(share / (1 - share)) + evidence", "evidence", "prior share"),
        ("design", "for a, b in offsets", "for b, a in offsets", "swapped"),
        ("design", " + shift_spins(-a, -b)", "", "both sides"),
        ("fit_prior", ".max() < 1e-8", ".max() < np.inf", "repeat Newton"),
        ("posterior", ".given(wells)\n", "\n", "wells are ignored"),
        ("chance_joined", "ndimage.label(x)", "ndimage.label(x, np.ones((3, 3)))", "corners"),
        ("chance_joined", " - {0}", "", "label 0"),
    ],
    "autologistic": [
        ("log_odds", "return (high - low) * (a", "return (a", "high - low"),
        ("log_odds", "np.where(x == 1, high, low)", "x", "coded values"),
        ("marginals", "lam * pair_sum", "2 * lam * pair_sum", "twice"),
        ("marginals", "np.average(x,", "np.average(z,", "mean of z"),
        ("centre", "low + (high - low) * expit((high - low) * a)", "expit(a)", "neighbour's z"),
        ("recode", "edge -= 1", "pass", "fewer than four"),
        ("fit", "s, lam, coding).ravel()", "s, lam, (0, 1)).ravel()", "coding is ignored"),
    ],
}  # fmt: skip

# Answers that delegate to mrftext.
LIBRARY_CALLING_ANSWERS = {
    "enumeration": "def all_fields(shape): return mrf.enumerate_fields(mrf.Ising(shape)).fields",
    "gibbs": """def gibbs_sweep(x, a, b, rng):
    return mrf.gibbs(mrf.ExtendedIsing(x.shape, a, b, b), x, 1, rng=rng)""",
    "cftp": "def cftp(sweep, shape, rng): return mrf.sample(mrf.Ising(shape), method='cftp', rng=rng)",
    "recursion": "def lag_log_z(factors): return mrf.lag_log_partition(factors)",
    "pseudolikelihood": "def mgple(x, m): return mrf.mgple(mrf.Ising(x.shape), x, m).model.beta",
    "denoising": """def mean_field(h, beta):
    hidden = mrf.HiddenField(mrf.Ising(h.shape, beta), mrf.GaussianNoise((-0.5, 0.5), 1))
    return mrf.mean_field(hidden.posterior(h))""",
    "seismic": "def fit_prior(x, offsets): return mrf.mple(mrf.Pairwise(x.shape, offsets), x).model.theta",
    "autologistic": """def fit(x, s, coding):
    return mrf.mple(mrf.Autologistic(x.shape, {'s': s}, coding=coding), x).model.theta""",
}

_SHARED_HELPERS = """
import itertools, math, random
import numpy as np

def list_sites(x):
    return [(i, j) for i in range(len(x)) for j in range(len(x[0]))]

def list_neighbour_values(x, i, j, steps=((0, 1), (1, 0), (0, -1), (-1, 0))):
    return [x[i + a][j + b] for a, b in steps if 0 <= i + a < len(x) and 0 <= j + b < len(x[0])]

def map_sites(x, f):
    return [[f(i, j) for j in range(len(x[0]))] for i in range(len(x))]

def count_agreements(x, steps=((0, 1), (1, 0))):
    return sum(v == x[i][j] for i, j in list_sites(x) for v in list_neighbour_values(x, i, j, steps))

def sum_neighbour_spins(x, i, j):
    return sum(2 * v - 1 for v in list_neighbour_values(x, i, j))

def compute_sigmoid(t):
    return 1 / (1 + math.exp(-t))

def list_configurations(row_count, column_count):
    rows = itertools.product([1, 0], repeat=column_count)
    return [list(x) for x in itertools.product(rows, repeat=row_count)]

def find_maximum(f, a=-1, b=3):  # golden-section search
    while b - a > 1e-4:
        c = b - 0.618 * (b - a)
        d = a + 0.618 * (b - a)
        if f(c) > f(d):
            b = d
        else:
            a = c
    return a
"""

# Complete correct submissions, mostly in pure Python, with other scan orders and generators, lists and bools.
ALTERNATIVE_SOLUTIONS = {
    "enumeration": """
def all_fields(shape): return list_configurations(*shape)
def log_q(x, a, h, v):
    return a * sum(map(sum, x)) + h * count_agreements(x, [(0, 1)]) + v * count_agreements(x, [(1, 0)])
def probability_table(shape, *theta):
    log_weights = [log_q(x, *theta) for x in all_fields(shape)][::-1]
    q = [math.exp(s - max(log_weights)) for s in log_weights]
    return (np.array(q) / sum(q)).reshape([2] * (shape[0] * shape[1])).tolist()
def conditional(table, i):
    table /= table.sum(i, keepdims=True)
    return table[(slice(None),) * i + (1,)]
def neighbours(table, i):
    p = table / table.sum(i, keepdims=True)
    return {j for j in range(p.ndim) if j != i and not np.allclose(p, np.flip(p, j), 0, 1e-9)}
def coefficient(table, sites):
    f = np.log(table)
    for i in sites:
        f = np.diff(f, axis=i)
    return f.flat[0]
""",
    "gibbs": """
def log_odds(x, alpha, beta): return map_sites(x, lambda i, j: alpha + beta * sum_neighbour_spins(x, i, j))
def gibbs_sweep(x, alpha, beta, rng):
    for _ in range(x.size):  # random scan, in place, recomputing all the log-odds for each update
        i = rng.integers(x.shape[0])
        j = random.randrange(x.shape[1])
        x[i, j] = rng.binomial(1, compute_sigmoid(log_odds(x.tolist(), alpha, beta)[i][j]))
    return x.astype(bool)
def observables(fields, beta):
    S = [count_agreements(x) for x in fields]
    return [np.mean([abs(2 * x.mean() - 1) for x in fields]), beta**2 * np.var(S, ddof=1) / fields[0].size]
def autocorrelation(f, lags):
    f -= f.mean()
    return [sum(a * b for a, b in zip(f, f[k:])) / sum(f * f) for k in range(lags + 1)]
def batch_error(f, b):
    from scipy.stats import sem
    return sem([np.mean(batch) for batch in np.split(f, b)])
""",
    "cftp": """
def coupled_sweep(x, u, beta):
    x = x.tolist()
    for i, j in sorted(list_sites(x), key=lambda cell: -cell[1]):
        x[i][j] = bool(u[i][j] < compute_sigmoid(beta * sum_neighbour_spins(x, i, j)))
    return x
def coalescence_time(sweep, shape, rng):
    chains = [np.ones(shape, bool), np.zeros(shape, bool)]
    t = 0
    while (chains[0] ^ chains[1]).any():
        u = np.random.rand(*shape)
        chains = [np.array(sweep(x, u), bool) for x in chains]
        t += 1
    return t
def cftp(sweep, shape, rng):
    seeds = {}
    T = 3
    while True:
        final_fields = []
        for state in (1, 0):
            x = [[state] * shape[1]] * shape[0]
            for t in range(-T, 0):
                x = sweep(x, np.random.default_rng(seeds.setdefault(t, rng.integers(2**60))).random(shape))
            final_fields.append(x.tolist())
        if final_fields[0] == final_fields[1]:
            return final_fields[0]
        T *= 3
def chi_square(draws, beta):
    observed = [tuple(map(tuple, x)) for x in draws.tolist()]
    q = {tuple(x): math.exp(beta * count_agreements(x)) for x in list_configurations(*draws.shape[1:])}
    return sum(observed.count(x) ** 2 * sum(q.values()) / (len(observed) * q[x]) for x in q) - len(observed)
""",
    "recursion": """
def lag_log_z(factors):
    Q = {}
    total = 0
    for f in factors:
        new = {}
        for x in np.ndindex(f.shape):
            new[x[1:]] = new.get(x[1:], 0) + math.exp(f[x]) * Q.get(x[:-1], 1)
        scale = sum(new.values())
        Q = {x: v / scale for x, v in new.items()}
        total += math.log(scale)
    return total
chain_log_z = lag_log_z
def ising_log_z(shape, a, h, v):  # a whole row at a time
    rows = list(itertools.product([0, 1], repeat=shape[1]))
    within_row = np.array([a * sum(r) + h * count_agreements([r]) for r in rows])
    between_rows = np.array([[v * count_agreements([r, s], [(1, 0)]) for s in rows] for r in rows])
    log_factor = between_rows + within_row
    return chain_log_z([log_factor + within_row[:, None]] + [log_factor] * (shape[0] - 2))
def log_likelihood(x, a, h, v):
    log_q = a * x.sum() + h * count_agreements(x, [(0, 1)]) + v * count_agreements(x, [(1, 0)])
    return log_q - ising_log_z(x.shape, a, h, v)
def mle(x):
    f = lambda b: log_likelihood(x, 0, b, b)
    b = find_maximum(f)
    return np.array([b]), 0.01 / math.sqrt(2 * f(b) - f(b - 0.01) - f(b + 0.01))
""",
    "pseudolikelihood": """
def log_pl(x, beta):
    logits = [beta * (2 * x[i, j] - 1) * sum_neighbour_spins(x, i, j) for i, j in list_sites(x)]
    return sum(math.log(compute_sigmoid(logit)) for logit in logits)
def mple(x):
    from scipy.optimize import minimize
    return minimize(lambda b: -log_pl(x, b[0]), [0.0]).x
def log_block_pl(x, beta, m):
    total = 0
    for i in range(len(x) - m + 1):
        for j in range(len(x[0]) - m + 1):
            Z = 0
            y = x.copy()
            for block in list_configurations(m, m):
                y[i : i + m, j : j + m] = block
                Z += math.exp(beta * count_agreements(y.tolist()))
            total += beta * count_agreements(x) - math.log(Z)
    return total
def mgple(x, m): return find_maximum(lambda b: log_block_pl(x, b, m))
def summarise(estimates, truth):
    import statistics
    squares = [(e - truth) ** 2 for e in estimates.tolist()]
    R = statistics.mean(squares) ** 0.5
    return [np.mean(estimates) - truth, R, statistics.stdev(squares) / (2 * R * len(squares) ** 0.5)]
""",
    "denoising": """
WINDOW = []
for a in (-1, 0, 1):
    for b in (-1, 0, 1):
        WINDOW.append((a, b))
def majority_vote(x):
    means = map_sites(x, lambda i, j: np.mean(list_neighbour_values(x, i, j, WINDOW)))
    return map_sites(x, lambda i, j: means[i][j] + (x[i, j] - 0.5) / 99 > 0.5)
def evidence(y, means, sigma):
    from scipy.stats import norm
    return norm.logpdf(y, means[1], sigma) - norm.logpdf(y, means[0], sigma)
def posterior_sweep(x, h, beta, rng):
    for i, j in rng.permutation(list_sites(x)):
        x[i, j] = rng.logistic() + h[i, j] + beta * sum_neighbour_spins(x, i, j) > 0
    return x
def chain_average(sweep, x, burn_in, sweeps):
    return np.mean([x := sweep(x) for _ in range(burn_in + sweeps)][-sweeps:], axis=0)
def mean_field(h, beta):
    m = np.full(h.shape, 0.5)
    for _ in range(150):
        m = map_sites(h, lambda i, j: compute_sigmoid(h[i, j] + beta * sum_neighbour_spins(m, i, j)))
    return m
def icm(h, beta):
    x = (h > 0).tolist()
    has_changed = True
    while has_changed:
        has_changed = False
        for i, j in reversed(list_sites(x)):
            new = h[i, j] + beta * sum_neighbour_spins(x, i, j) > 0
            has_changed = has_changed or new != x[i][j]
            x[i][j] = new
    return x
""",
    "seismic": """
def sand_probability(y, means, sigma, share):
    shale, sand = (w * np.exp(-((y - m) ** 2) / 2 / sigma**2) for w, m in zip([1 - share, share], means))
    return sand / (sand + shale)
def design(x, offsets):
    offset_pairs = [[(a, b), (-a, -b)] for a, b in offsets]
    sum_spins = lambda i, j, steps: sum(2 * v - 1 for v in list_neighbour_values(x, i, j, steps))
    return map_sites(x, lambda i, j: [1] + [sum_spins(i, j, steps) for steps in offset_pairs])
def fit_prior(x, offsets):
    from scipy.optimize import minimize
    D = np.array(design(x, offsets))
    return minimize(lambda t: np.logaddexp(0, (1 - 2 * x) * (D @ t)).sum(), np.zeros(D.shape[2])).x
def posterior(theta, offsets, y, means, sigma, wells):
    from mrftext import GaussianNoise, HiddenField, Pairwise
    prior = Pairwise(y.shape, offsets, alpha=theta[0], beta=list(theta[1:])).given(wells)
    return HiddenField(prior, GaussianNoise(means, sigma)).posterior(y)
def chance_joined(draws, left, right):
    count = 0
    for x in draws:
        visited = map_sites(x, lambda i, j: x[i, j] and j == right)
        is_reached = lambda i, j: x[i, j] and (visited[i][j] or any(list_neighbour_values(visited, i, j)))
        while visited != (visited := map_sites(x, is_reached)):
            pass
        count += any(row[left] for row in visited)
    return count / len(draws)
""",
    "autologistic": """
def log_odds(x, a, lam, coding):
    coding_range = coding[1] - coding[0]
    sum_codes = lambda i, j: sum(coding[v] for v in list_neighbour_values(x, i, j))
    return map_sites(x, lambda i, j: coding_range * (a[i, j] + lam * sum_codes(i, j)))
def marginals(a, lam, coding):
    total = 0
    Z = 0
    for x in list_configurations(*a.shape):
        z = map_sites(x, lambda i, j: coding[x[i][j]])
        local_field = map_sites(z, lambda i, j: a[i, j] + lam / 2 * sum(list_neighbour_values(z, i, j)))
        q = math.exp(sum(z[i][j] * local_field[i][j] for i, j in list_sites(z)))
        total += q * np.array(x)
        Z += q
    return total / Z
def centre(a, lam, coding):
    mu = map_sites(a, lambda i, j: np.average(coding, weights=np.exp(a[i, j] * np.array(coding))))
    return map_sites(a, lambda i, j: a[i, j] - lam * sum(list_neighbour_values(mu, i, j)))
def recode(a, lam, old, new):
    coupling = lam * (np.ptp(old) / np.ptp(new)) ** 2
    zeros = np.zeros(a.shape, int)
    difference = np.subtract(log_odds(zeros, a, lam, old), log_odds(zeros, 0 * a, coupling, new))
    return [difference / np.ptp(new), coupling]
def fit(x, s, coding):
    from scipy.optimize import minimize
    loss = lambda t: np.logaddexp(0, (1 - 2 * x) * log_odds(x, t[0] + t[1] * s, t[2], coding)).sum()
    return list(minimize(loss, [0, 0, 0]).x)
""",
}
ALTERNATIVE_SOLUTIONS = {name: _SHARED_HELPERS + text for name, text in ALTERNATIVE_SOLUTIONS.items()}
