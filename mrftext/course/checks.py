"""The functions from which an assignment's checks are written. For samplers, see `mrftext.course.draws`."""

import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mrftext._arguments import Array, validate_integer

type Check = Callable[[Callable[..., Any], np.random.Generator], None]


class WrongAnswerError(Exception):
    """An answer fails its check. The message is the student's hint."""


@dataclass(frozen=True)
class Part:
    """One function that the student writes, with its points and its check. See `part`."""

    name: str
    points: int
    library: bool
    check: Check


def part(name: str, *, points: int, library: bool = False) -> Callable[[Check], Part]:
    """Return a decorator that makes ``check(answer, rng)`` the check of a student's function.

    Parameters
    ----------
    name : str
        The name of the student's function.
    points : int
        The score if the check returns. If it raises, the score is 0.
    library : bool
        Whether the answer may call mrftext.

    Examples
    --------
    >>> import numpy as np
    >>> from mrftext.course.checks import compare, part
    >>> @part("double", points=1)
    ... def check_double(double, rng):
    ...     x = rng.normal()
    ...     compare(double(x), x + x)
    >>> check_double.check(lambda x: 2 * x, np.random.default_rng(1))
    """
    return lambda check: Part(name, validate_integer("points", points, 1), library, check)


def require(condition: Any, hint: str) -> None:
    """Fail the check unless a condition is true.

    Parameters
    ----------
    condition : object
        Tested for its truth value.
    hint : str
        The message for the student if `condition` is false.
    """
    if not condition:
        raise WrongAnswerError(hint)


def compare(
    got: Any,
    right: ArrayLike,
    hint: str = "",
    mistakes: Mapping[str, Any] | None = None,
    *,
    tol: float = 1e-6,
) -> None:
    """Fail the check unless a result has the expected value, and identify a known mistake.

    Parameters
    ----------
    got : object
        The result of the student's function.
    right : array_like
        The expected value.
    hint : str
        The message if no mistake matches.
    mistakes : dict, optional
        Maps a hint to the result of that mistake, or to a function of no arguments that computes it.
    tol : float
        The error allowed in each entry is ``tol * (1 + abs(right))``.

    Examples
    --------
    >>> from mrftext.course.checks import compare
    >>> compare(8, 4, mistakes={"Count each pair once.": 8})
    Traceback (most recent call last):
    mrftext.course.checks.WrongAnswerError: Count each pair once. Expected 4, but got 8.
    """
    actual = as_array(got)
    expected = np.asarray(right, float)
    if matches(actual, expected, tol):
        return
    for mistake_hint, mistake_result in (mistakes or {}).items():
        if matches(actual, mistake_result() if callable(mistake_result) else mistake_result, tol):
            hint = mistake_hint
            break
    else:
        if expected.ndim > 1 and matches(actual.T, expected, tol):
            hint = "The axes are in reverse order: are rows and columns swapped?"
        elif not np.isfinite(actual).all():
            hint = f"The result is not finite: look for an overflow, log(0) or 0/0. {hint}"
    if actual.shape != expected.shape:
        raise WrongAnswerError(f"{hint} Expected shape {expected.shape}, but got {actual.shape}.".strip())
    max_error_index = np.unravel_index(np.argmax(np.abs(actual - expected)), expected.shape)
    location = f" at {[int(k) for k in max_error_index]}" if max_error_index else ""
    details = f"Expected {expected[max_error_index]:.7g}{location}, but got {actual[max_error_index]:.7g}."
    raise WrongAnswerError(f"{hint} {details}".strip())


def matches(got: Any, right: ArrayLike, tol: float = 1e-6) -> bool:
    """Return whether a result has the expected shape and values.

    Parameters
    ----------
    got : object
        The result of the student's function. An array of size 1 can match a scalar.
    right : array_like
        The expected value.
    tol : float
        The error allowed in each entry is ``tol * (1 + abs(right))``.
    """
    actual = as_array(got)
    expected = np.asarray(right, float)
    has_expected_shape = actual.shape == expected.shape or actual.size == expected.size == 1
    return has_expected_shape and np.allclose(actual, expected, rtol=tol, atol=tol)


def as_array(got: Any) -> Array:
    """Convert a result to an array of floats, or fail the check.

    Parameters
    ----------
    got : object
        The result of the student's function.
    """
    require(got is not None, "The function returned None: is a return statement missing?")
    if isinstance(got, tuple | list) and any(np.isscalar(item) for item in got):
        # scipy.optimize.minimize returns a scalar as an array of size 1.
        got = [item.item() if isinstance(item, np.ndarray) and item.size == 1 else item for item in got]
    try:
        return np.array(got, dtype=float)
    except TypeError, ValueError:
        raise WrongAnswerError(f"Expected a number or an array, but got {reprlib.repr(got)}.") from None


def as_field(got: Any, shape: tuple[int, ...]) -> Array:
    """Convert a result to an array of the integers 0 and 1, or fail the check.

    Parameters
    ----------
    got : object
        The result of the student's function.
    shape : tuple of int
        The expected shape.
    """
    x = as_array(got)
    transpose_hint = " Are rows and columns swapped?" if x.shape[-2:] == shape[:-3:-1] else ""
    require(x.shape == shape, f"Expected shape {shape}, but got {x.shape}.{transpose_hint}")
    require((x == (x > 0)).all(), "A field holds only 0 and 1, not spins or probabilities.")
    return x.astype(int)


def random_shape(rng: np.random.Generator, shortest: int = 3, longest: int = 7) -> tuple[int, int]:
    """Return a random shape that is not square, so that a transposed result fails the check.

    Parameters
    ----------
    rng : numpy.random.Generator
        The generator that the check was given.
    shortest, longest : int
        The minimum and the maximum length of a side, inclusive.
    """
    row_count, column_count = rng.choice(np.arange(shortest, longest + 1), 2, replace=False).tolist()
    return row_count, column_count
