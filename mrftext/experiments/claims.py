"""Claims about a study's results, in a form that the results can confirm or refute.

A claim such as "blocks are more efficient than single sites" becomes one or more checks, such as "the
standard deviation of mgple2, divided by that of mple, is below 1". The limits are part of the study's
definition, so they are fixed before any field is drawn.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mrftext._arguments import validate_finite_number
from mrftext.experiments._validation import (
    check_known_values,
    set_frozen_attributes,
    validate_sequence,
    validate_single_line,
)

#: Measures that are averaged geometrically and compared by their ratio.
RATIO_MEASURES = ("sd", "rmse", "sd/bound", "sd/mple")
MEASURES = (*RATIO_MEASURES, "bias", "|bias|/sd")


class Cell(NamedTuple):
    """A cell of the study's design. Every replicate computes one scalar estimate for it."""

    group: str
    setting: str
    estimator: str
    fields: int
    parameter: str


#: The values to match, by attribute of `Cell`. The tuple is the normalised, hashable form.
type Selection = Mapping[str, Any] | tuple[tuple[str, tuple[Any, ...]], ...]


class Comparison(NamedTuple):
    """One case of a check, with its selections resolved to cells. `reference_cells` may be empty."""

    check: Check
    label: str
    cells: list[Cell]
    reference_cells: list[Cell]


@dataclass(frozen=True)
class Check:
    """A measure over selected cells, and the range in which a claim says that it lies.

    Parameters
    ----------
    measure : {"sd", "rmse", "sd/bound", "sd/mple", "bias", "|bias|/sd"}
        It is averaged over the cells. ``"sd/bound"`` is relative to the Cramér–Rao bound, and
        ``"sd/mple"`` to the MPLE from the same fields.
    of : dict
        Selects the cells, with a value or a list for any of ``group``, ``setting``, ``estimator``,
        ``fields`` and ``parameter``.
    against : dict, optional
        Overrides entries of `of` to select the reference cells. The comparison is a ratio, or for
        ``"bias"`` a difference.
    each : list of str
        The keys whose values are checked separately instead of being averaged.
    above, below : float, optional
        The lower and upper limits. At least one is required.

    Examples
    --------
    >>> from mrftext.experiments import Check
    >>> check = Check("sd", {"estimator": "mgple2"}, {"estimator": "mple"}, each=["setting"], below=1)
    >>> check.of
    (('estimator', ('mgple2',)),)
    """

    measure: str
    of: Selection = ()
    against: Selection = ()
    each: Sequence[str] = ()
    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        check_known_values("measure", [self.measure], MEASURES)
        each = validate_sequence("each", self.each, str, can_be_empty=True)
        check_known_values("key", each, Cell._fields)
        set_frozen_attributes(
            self,
            of=_validate_selection("of", self.of),
            against=_validate_selection("against", self.against),
            each=each,
            above=None if self.above is None else validate_finite_number("above", self.above),
            below=None if self.below is None else validate_finite_number("below", self.below),
        )
        if self.above is None and self.below is None:
            raise ValueError("a check requires a limit: set above, below or both")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError(f"above={self.above} must be less than below={self.below}")
        if self.against and self.measure == "|bias|/sd":
            raise ValueError("measure='|bias|/sd' does not accept against")

    def iterate_comparisons(self, cells: Sequence[Cell]) -> Iterator[Comparison]:
        """Yield a comparison for each combination of values that the keys in `each` take in `cells`."""
        base_selection = dict(self.of)
        overrides = dict(self.against)
        base_cells = _select_cells(cells, base_selection)
        cases = dict.fromkeys(tuple(getattr(cell, key) for key in self.each) for cell in base_cells)
        for case in cases:
            selection = base_selection | {key: (value,) for key, value in zip(self.each, case)}
            selected_cells = _select_cells(cells, selection)
            reference_cells = _select_cells(cells, selection | overrides) if overrides else []
            if selected_cells == reference_cells:
                raise ValueError(f"against selects the same results as of: {_format_selection(selection)}")
            if self.measure == "sd/mple":
                # Raise if one of the settings lacks the MPLE.
                for setting_name in {cell.setting for cell in selected_cells + reference_cells}:
                    _select_cells(cells, {"setting": (setting_name,), "estimator": ("mple",)})
            label = f"{self.measure} of {_format_selection(selection)}"
            if overrides:
                operator = "over" if self.measure in RATIO_MEASURES else "less"
                label += f", {operator} that of {_format_selection(overrides)}"
            yield Comparison(self, label, selected_cells, reference_cells)


@dataclass(frozen=True)
class Claim:
    """A statement that is confirmed if all its checks are, and refuted if any is.

    Parameters
    ----------
    statement : str
        The claim, as one line of text for the report.
    checks : list of Check
        The conditions that the statement implies.
    source : str, optional
        A citation for the statement.
    """

    statement: str
    checks: Sequence[Check]
    source: str = ""

    def __post_init__(self) -> None:
        validate_single_line("statement", self.statement)
        if self.source != "":
            validate_single_line("source", self.source)
        set_frozen_attributes(self, checks=validate_sequence("checks", self.checks, Check))

    def list_comparisons(self, cells: Sequence[Cell]) -> list[Comparison]:
        """Return the comparisons of every check, given the `cells` of a study."""
        return [comparison for check in self.checks for comparison in check.iterate_comparisons(cells)]


def _validate_selection(name: str, selection: Any) -> Selection:
    if not isinstance(selection, Mapping | tuple):
        raise TypeError(f"{name} must map keys such as 'estimator' to values, not {selection!r}")
    check_known_values("key", dict(selection), Cell._fields)
    return tuple(
        (key, tuple(values) if isinstance(values, list | tuple) else (values,))
        for key, values in dict(selection).items()
    )


def _select_cells(cells: Sequence[Cell], selection: Mapping[str, Any]) -> list[Cell]:
    """Return the `cells` that match `selection`, or raise ValueError if there are none."""
    for key, values in selection.items():
        check_known_values(key, values, dict.fromkeys(getattr(cell, key) for cell in cells))
    matches = [cell for cell in cells if all(getattr(cell, key) in selection[key] for key in selection)]
    if not matches:
        raise ValueError(f"the study has no results for {_format_selection(selection)}")
    return matches


def _format_selection(selection: Mapping[str, Any]) -> str:
    parts = []
    for key, values in selection.items():
        text = " and ".join(map(str, values))
        if key == "fields":
            text += " field" if values == (1,) else " fields"
        parts.append(text)
    return "[" + ("; ".join(parts) or "all") + "]"
