"""The exceptions that a call with valid arguments can raise. Invalid ones raise ValueError or TypeError."""

from collections.abc import Iterable


class MRFError(Exception):
    """Base class of the errors that mrftext defines."""


class NoEstimateError(MRFError):
    """The objective has no unique, finite maximum for these data."""


class InfeasibleError(MRFError):
    """The computation would need more memory or time than its stated limit."""


class ConvergenceError(MRFError):
    """An iteration did not reach its tolerance within its iteration or cost limit."""


def build_no_estimate_error(names: Iterable[str], reason: str) -> NoEstimateError:
    """Return the error for the parameters in `names`, which is empty if `reason` applies to any model.

    Examples
    --------
    >>> from mrftext.errors import build_no_estimate_error
    >>> print(build_no_estimate_error(["alpha", "beta"], "they are collinear"))
    these data give no estimate of alpha, beta: they are collinear
    >>> print(build_no_estimate_error([], "no site is observed"))
    these data give no estimate: no site is observed
    """
    name_list = ", ".join(names)
    subject = f" of {name_list}" if name_list else ""
    return NoEstimateError(f"these data give no estimate{subject}: {reason}")
