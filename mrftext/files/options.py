"""The keyword options of the readers, and which kinds of file each applies to."""

from collections.abc import Sequence
from dataclasses import dataclass

from mrftext._arguments import validate_choice
from mrftext.files.grids import BLANK_CHOICES, LABEL_COUNTS
from mrftext.files.shapes import validate_shape


@dataclass(frozen=True)
class ReadOptions:
    """The validated keyword options of `read_field`, which documents each."""

    missing: float | None = None
    sheet: str | None = None
    layout: str | None = None
    labels: str | None = None
    blank: str | None = None
    coords: str | Sequence[str] | None = None
    response: str | None = None
    positive: object = None
    encoding: str | None = None
    shape: Sequence[int] | None = None
    grids: str | None = None
    variable: str | None = None

    def __post_init__(self) -> None:
        for name, choices in [
            ("layout", ("grid", "table")),
            ("labels", LABEL_COUNTS),
            ("blank", BLANK_CHOICES),
            ("grids", ("stack", "merge")),
        ]:
            if getattr(self, name) is not None:
                validate_choice(name, getattr(self, name), choices)
        if self.shape is not None:
            object.__setattr__(self, "shape", validate_shape(self.shape))
        if self.is_grid and self.is_table:
            raise ValueError(
                "the options conflict: labels, blank, shape and grids apply only to layout='grid', and "
                "coords and response only to layout='table'"
            )

    @property
    def is_grid(self) -> bool:
        """Whether some option applies only to a grid."""
        grid_options = (self.labels, self.blank, self.shape, self.grids)
        return self.layout == "grid" or any(option is not None for option in grid_options)

    @property
    def is_table(self) -> bool:
        """Whether some option applies only to a table."""
        table_options = (self.coords, self.response)
        return self.layout == "table" or any(option is not None for option in table_options)
