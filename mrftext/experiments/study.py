"""The definition of a study: the models to sample, the estimators to compare, and the sample sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mrftext._arguments import validate_integer
from mrftext.experiments._validation import (
    check_known_values,
    check_unique_values,
    prefix_errors,
    set_frozen_attributes,
    validate_sequence,
    validate_single_line,
)
from mrftext.experiments.claims import Cell, Claim
from mrftext.experiments.estimators import parse_block_side
from mrftext.models.base import Model, validate_model
from mrftext.recursions.blocks.specification import validate_block


@dataclass(frozen=True)
class Setting:
    """One true model, and the estimators of its parameters.

    Parameters
    ----------
    name : str
        Labels the results. With the study's seed, it also determines the random streams.
    model : Model
        At the true values of its parameters.
    estimators : list of str
        ``"mple"``, ``"mle"``, or ``"mgple2"``, ``"mgple3"`` and so on for square blocks.
    fields : list of int
        The numbers of fields to estimate from. A replicate draws the largest number, and uses prefixes
        of that stack for the others.
    group : str, optional
        Settings of one group share their figures. The default is the name of the model's class.
    scored_fields : int
        The number of fields of each replicate from which the Godambe information is estimated.
    refit_pictures : list of int
        The numbers of fields at which to show draws from the first replicate's fitted models.

    Examples
    --------
    >>> from mrftext import Ising
    >>> from mrftext.experiments import Setting
    >>> Setting("weak", Ising((16, 16), beta=0.3), fields=[10, 1]).fields
    (1, 10)
    """

    name: str
    model: Model
    estimators: Sequence[str] = ("mple", "mgple2", "mgple3")
    fields: Sequence[int] = (1, 5, 10, 50, 100, 300)
    group: str = ""
    scored_fields: int = 0
    refit_pictures: Sequence[int] = ()

    def __post_init__(self) -> None:
        validate_single_line("name", self.name)
        if not validate_model(self.model).names:
            raise ValueError("the model has no parameters to estimate")
        default_group = type(self.model).__name__
        set_frozen_attributes(
            self,
            estimators=validate_sequence("estimators", self.estimators, str),
            fields=_validate_field_counts("fields", self.fields, can_be_empty=False),
            group=default_group if self.group == "" else validate_single_line("group", self.group),
            scored_fields=validate_integer("scored_fields", self.scored_fields),
            refit_pictures=_validate_field_counts("refit_pictures", self.refit_pictures, can_be_empty=True),
        )
        check_unique_values("estimators", self.estimators)
        for block_side in map(parse_block_side, self.estimators):
            if block_side is not None:
                validate_block(block_side, self.model.sites)
            elif not self.model.is_linear:
                raise ValueError("mle in a study sums sufficient statistics, so it requires a LinearModel")
        check_known_values("number of fields in refit_pictures", self.refit_pictures, self.fields)
        if self.scored_fields > self.fields[-1]:
            raise ValueError(f"scored_fields={self.scored_fields} exceeds max(fields)={self.fields[-1]}")

    def cells(self) -> Iterator[Cell]:
        """Yield a cell for each combination of estimator, number of fields and parameter."""
        for estimator in self.estimators:
            for field_count in self.fields:
                for parameter in self.model.names:
                    yield Cell(self.group, self.name, estimator, field_count, parameter)


@dataclass(frozen=True, repr=False)
class Study:
    """A simulation study. Use `copy.replace` to make a variant.

    Parameters
    ----------
    name : str
        The title of the report.
    settings : list of Setting
        Their names must be unique.
    replicates : int
        The number of times that each setting is sampled and fitted: at least 2.
    seed : int
        Determines every random draw.
    description : str
        The first paragraph of the report.
    claims : list of Claim
        Statements for the results to confirm or refute.

    Examples
    --------
    >>> from mrftext import Ising
    >>> from mrftext.experiments import Setting, Study
    >>> Study("mine", [Setting("weak", Ising((16, 16), beta=0.3), fields=[1, 10])], replicates=20)
    <Study 'mine': 20 replicates of 'weak'; 200 fields, seed 0>
    """

    name: str
    settings: Sequence[Setting]
    replicates: int = 50
    seed: int = 0
    description: str = ""
    claims: Sequence[Claim] = ()

    def __post_init__(self) -> None:
        validate_single_line("name", self.name)
        if not isinstance(self.description, str):
            raise TypeError(f"description must be a string, not {self.description!r}")
        set_frozen_attributes(
            self,
            settings=validate_sequence("settings", self.settings, Setting),
            replicates=validate_integer("replicates", self.replicates, 2),
            seed=validate_integer("seed", self.seed),
            claims=validate_sequence("claims", self.claims, Claim, can_be_empty=True),
        )
        check_unique_values("the names of the settings", [setting.name for setting in self.settings])
        cells = self.cells()
        for number, claim in enumerate(self.claims, 1):
            with prefix_errors(f"claim {number}"):
                claim.list_comparisons(cells)  # raises before any sampling if a selection matches no cell

    def __repr__(self) -> str:
        setting_count = len(self.settings)
        settings_text = repr(self.settings[0].name) if setting_count == 1 else f"{setting_count} settings"
        field_count = self.replicates * sum(setting.fields[-1] for setting in self.settings)
        size_text = f"{self.replicates} replicates of {settings_text}; {field_count:,} fields"
        return f"<Study {self.name!r}: {size_text}, seed {self.seed}>"

    def cells(self) -> list[Cell]:
        """Return the cells of every setting."""
        return [cell for setting in self.settings for cell in setting.cells()]


def _validate_field_counts(name: str, values: Sequence[int], *, can_be_empty: bool) -> tuple[int, ...]:
    """Return the distinct `values` in ascending order, if all are positive integers."""
    items = validate_sequence(name, values, object, can_be_empty=can_be_empty)
    return tuple(sorted({validate_integer(f"each item of {name}", item, 1) for item in items}))
