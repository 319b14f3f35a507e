r"""Kaufman's closed form for the Ising model on a torus, and Onsager's limit.

Take a torus of :math:`m` rows and :math:`n` columns with no external field, so that
:math:`\log q = \beta_h S_h + \beta_v S_v`, where :math:`S_h` and :math:`S_v` count the agreeing
horizontal and vertical pairs. Write :math:`a = e^{-\beta_h}` and :math:`b = e^{-\beta_v}` for the
weights of a pair that disagrees. The transfer matrix between rows decomposes into Fourier modes with
angles :math:`\omega_k = \pi k / n`, and (B. Kaufman, Physical Review 76, 1949)

.. math::

    Z = e^{mn(\beta_h + \beta_v)} W, \qquad
    W = \frac12 \sum_{s = \pm 1} \Bigl( \prod_{k \text{ even}} f_k^s + \prod_{k \text{ odd}} f_k^s \Bigr),

with :math:`k` running from 0 to :math:`n`. The first and last modes give

.. math::

    f_0^s = (1 - b)^m + s\, a^m (1 + b)^m, \qquad f_n^s = (1 + b)^m + s\, a^m (1 - b)^m,

and those between them give

.. math::

    f_k^s &= \lambda_{k+}^m + \lambda_{k-}^m + 2 s g^m, \qquad
    \lambda_{k\pm} = t_k \pm \sqrt{t_k^2 - g^2}, \\
    t_k &= \tfrac12 (1 + a^2)(1 + b^2) - b (1 - a^2) \cos \omega_k, \qquad g = a (1 - b^2).

The usual statement has :math:`\cosh` and :math:`\sinh` of :math:`m \gamma_k / 2`, where
:math:`\lambda_{k\pm} = g e^{\pm\gamma_k}`. This form is expanded, so that nothing is infinite at a
coupling of 0. The critical point is where :math:`f_0^-` changes sign. As the torus grows only
:math:`\lambda_+` matters, which leaves (L. Onsager, Physical Review 65, 1944)

.. math::

    \frac{\log Z}{mn} \to \beta_h + \beta_v + \frac{1}{2\pi} \int_0^\pi \log \lambda_+(\omega) \, d\omega.

Double precision cannot evaluate the finite formula. The products overflow, one factor crosses zero and so
has no logarithm, and at strong coupling a variance of order :math:`a^2 b^2` is what remains when far larger
terms cancel. `decimal.Decimal`, with its wide exponent range and arbitrary precision, avoids all three. The
cost is proportional to the shorter side.
"""

import decimal
import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
lazy from scipy.integrate import quad

from mrftext._arguments import Array, validate_finite_number
from mrftext.recursions.closed_form.autodiff import Jet
from mrftext.theory.lattice import Lattice

#: The maximum magnitude of a coupling in `kaufman`. The precision that it needs grows with the couplings.
MAX_COUPLING = 100.0


def kaufman(shape: Sequence[int], beta_h: float, beta_v: float) -> tuple[float, Array, Array]:
    """Return log Z and its first two derivatives for the Ising model on a torus with no external field.

    Parameters
    ----------
    shape : (int, int)
        The numbers of rows and of columns.
    beta_h, beta_v : float
        The couplings, as in `ExtendedIsing`.

    Returns
    -------
    log_partition : float
    gradient : ndarray of shape (2,)
        The mean numbers of agreeing horizontal and vertical pairs.
    hessian : ndarray of shape (2, 2)
        Their covariance matrix.

    Raises
    ------
    ValueError
        If a side is below 2, a coupling exceeds 100 in magnitude, or a negative coupling acts along a side
        of odd length.

    References
    ----------
    Kaufman, B. (1949). Crystal statistics. II. Partition function evaluated by spinor analysis. Physical
    Review.

    The book's chapter *The exact recursions*.

    Examples
    --------
    With one beta for both directions, sum the derivatives.

    >>> from mrftext import kaufman
    >>> log_z, mean, covariance = kaufman((64, 64), 0.8, 0.8)
    >>> print(f"{log_z:.6f} {mean.sum():.3f} {covariance.sum():.3f}")
    6878.674269 6361.258 5515.873
    """
    if reason := _find_unmet_precondition(shape, beta_h, beta_v):
        raise ValueError(f"Kaufman's formula does not apply: {reason}")
    m, n = Lattice(shape).shape
    if n > m:  # there is one Fourier mode for each column, so transpose to minimise their number
        log_z, mean, covariance = kaufman((n, m), beta_v, beta_h)
        return log_z, np.flip(mean).copy(), np.flip(covariance).copy()

    beta = np.array([beta_h, beta_v], dtype=float)
    log_w, gradient, hessian = _compute_log_w(m, n, *np.abs(beta))
    # Flipping every other column swaps the horizontal pairs that agree with those that do not, and so
    # changes the sign of beta_h. The same holds for rows and beta_v.
    sign = np.where(beta < 0, -1, 1)
    ground_state_counts = m * n * (beta >= 0)  # the agreeing pairs of the most probable configuration
    log_z = float(ground_state_counts @ beta + log_w)
    return log_z, ground_state_counts + sign * gradient, np.outer(sign, sign) * hessian


def is_kaufman_applicable(shape: Sequence[int], beta_h: float, beta_v: float) -> bool:
    """Return whether `kaufman` applies to this torus.

    Each side must be at least 2 and each coupling at most 100 in magnitude. A negative `beta_h` needs an
    even number of columns, and a negative `beta_v` an even number of rows.

    Examples
    --------
    >>> from mrftext.recursions.closed_form.kaufman_formula import is_kaufman_applicable
    >>> is_kaufman_applicable((5, 4), -0.3, 0.3), is_kaufman_applicable((5, 4), 0.3, -0.3)
    (True, False)
    """
    return _find_unmet_precondition(shape, beta_h, beta_v) is None


def onsager(beta_h: float, beta_v: float | None = None) -> float:
    """Return the limit of log Z per site as the lattice grows, with no external field.

    Parameters
    ----------
    beta_h : float
        The horizontal coupling, as in `ExtendedIsing`.
    beta_v : float, optional
        The vertical coupling. By default, the same as `beta_h`.

    Returns
    -------
    float

    References
    ----------
    Onsager, L. (1944). Crystal statistics. I. A two-dimensional model with an order-disorder transition.
    Physical Review.

    The book's chapter *The exact recursions*.

    Examples
    --------
    >>> from mrftext import kaufman, onsager
    >>> round(onsager(0.6), 9), round(kaufman((64, 64), 0.6, 0.6)[0] / 64**2, 9)
    (1.390559071, 1.390559071)
    """
    beta_h = validate_finite_number("beta_h", beta_h)
    beta_v = beta_h if beta_v is None else validate_finite_number("beta_v", beta_v)
    # The limit is symmetric in the couplings, and taking a >= b keeps lambda away from 0.
    b, a = sorted([math.exp(-abs(beta_h)), math.exp(-abs(beta_v))])
    g = a * (1 - b**2)

    def compute_log_lambda(omega: float) -> float:
        excess = (1 - b - a * (1 + b)) ** 2 / 2 + 2 * b * (1 - a**2) * math.sin(omega / 2) ** 2  # t - g
        return math.log(g + excess + math.sqrt(excess * (excess + 2 * g)))

    # Near the critical point the integrand has high curvature just above 0.
    breakpoints = 4.0 ** -np.arange(14)
    integral, _ = quad(compute_log_lambda, 0, math.pi, points=breakpoints, epsabs=1e-13, epsrel=1e-13)
    return max(beta_h, 0) + max(beta_v, 0) + integral / (2 * math.pi)


def _find_unmet_precondition(shape: Sequence[int], beta_h: float, beta_v: float) -> str | None:
    """Return the reason why the formula does not apply, if there is one."""
    row_count, column_count = Lattice(shape).shape
    directions = ("beta_h", beta_h, column_count, "columns"), ("beta_v", beta_v, row_count, "rows")
    for name, beta, side, axis_name in directions:
        if abs(validate_finite_number(name, beta)) > MAX_COUPLING:
            return f"{name} must be at most {MAX_COUPLING:g} in magnitude, not {beta}"
        if side < 2:
            return f"a torus needs at least 2 {axis_name}, not {side}"
        if beta < 0 and side % 2:
            return f"a negative {name} needs an even number of {axis_name}, not {side}"
    return None


def _compute_log_w(m: int, n: int, beta_h: float, beta_v: float) -> tuple[float, Array, Array]:
    """Return log W with its gradient and Hessian, for couplings that are not negative."""
    # The variances can be as small as (ab)^2, and the square root can lose as many digits again.
    digit_count = 50 + math.ceil(2 * (beta_h + beta_v))
    context = decimal.Context(digit_count, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX)
    with decimal.localcontext(context):
        a = Decimal(-beta_h).exp()
        b = Decimal(-beta_v).exp()
        w = _compute_w(m, n, Jet(a, h=-a, hh=a), Jet(b, v=-b, vv=b))
        log_w = w.apply_chain_rule(w.value.ln(), 1 / w.value, -1 / w.value**2)
    hessian = np.array([[log_w.hh, log_w.hv], [log_w.hv, log_w.vv]], dtype=float)
    return float(log_w.value), np.array([log_w.h, log_w.v], dtype=float), hessian


def _compute_w(m: int, n: int, a: Jet, b: Jet) -> Jet:
    """Return W, as defined in the module docstring."""
    one = Jet(Decimal(1))
    half = Decimal("0.5")
    offset = ((one + a**2) * (one + b**2)).multiply_by_scalar(half)
    amplitude = b * (one - a**2)
    g = a * (one - b**2)
    g_squared = g**2
    twice_g_to_m = (g**m).multiply_by_scalar(Decimal(2))

    # For each sign s, the products over even and over odd k.
    plus_products = [one, one]
    minus_products = [one, one]
    for k, cosine in enumerate(_list_cosines(n)):
        if k == 0:
            first_term = (one - b) ** m
            second_term = (a * (one + b)) ** m
        elif k == n:
            first_term = (one + b) ** m
            second_term = (a * (one - b)) ** m
        else:
            t = offset - amplitude.multiply_by_scalar(cosine)
            root = (t * t - g_squared).compute_sqrt()
            first_term = (t + root) ** m + (t - root) ** m
            second_term = twice_g_to_m
        plus_products[k % 2] *= first_term + second_term
        minus_products[k % 2] *= first_term - second_term
    total = plus_products[0] + plus_products[1] + minus_products[0] + minus_products[1]
    return total.multiply_by_scalar(half)


def _list_cosines(n: int) -> list[Decimal]:
    """Return cos(pi k / n) for k = 0, ..., n. The decimal module has neither cos nor pi."""
    half_pi = Decimal(math.pi / 2)
    correct_digit_count = 15
    while correct_digit_count < decimal.getcontext().prec:
        half_pi += _compute_cosine(half_pi)
        correct_digit_count *= 3
    cosines = [Decimal(1), _compute_cosine(2 * half_pi / n)]
    for _ in range(n - 1):
        cosines.append(2 * cosines[1] * cosines[-1] - cosines[-2])
    return cosines


def _compute_cosine(x: Decimal) -> Decimal:
    """Sum the Taylor series of the cosine."""
    total = Decimal(0)
    term = Decimal(1)
    k = 0
    while 1 + term != 1:
        k += 2
        total += term
        term = -term * x * x / (k * (k - 1))
    return total
