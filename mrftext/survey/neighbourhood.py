"""The options of `Survey` that define the neighbours, and the choice of a layout from them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from mrftext._arguments import Array, validate_choice
from mrftext.files.coordinates import find_coordinate_pair
from mrftext.survey.layout import Layout, build_lattice_layout
lazy from mrftext.files.neighbours.geometry import (
    CONTIGUITY_CHOICES,
    CONTIGUITY_REMEDY,
    compute_centroids,
    find_identifier_columns,
    has_geometry,
    has_only_points,
)
lazy from mrftext.files.neighbours.sources import is_vector_source, load_adjacency
lazy from mrftext.survey.graph_layouts import (
    build_adjacency_layout,
    build_contiguity_layout,
    build_distance_layout,
)


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The validated options, each of which `Survey` documents."""

    coords: list[Hashable] | None
    radius: float | None
    nearest: int | None
    adjacency: Any
    contiguity: str | None
    id_column: Hashable | None
    boundary: str
    layer: str | None
    encoding: str | None

    def __post_init__(self) -> None:
        for name, other_names in [
            ("coords", ("adjacency", "contiguity")),
            ("radius", ("adjacency", "contiguity", "nearest")),
            ("nearest", ("adjacency", "contiguity")),
        ]:
            for other_name in other_names:
                if getattr(self, name) is not None and getattr(self, other_name) is not None:
                    raise ValueError(f"give either {name} or {other_name}, not both")
        if self.id_column is not None and self.adjacency is None:
            raise ValueError("id_column (--id-column) requires adjacency (--adjacency)")
        if self.contiguity is not None:
            validate_choice("contiguity", self.contiguity, CONTIGUITY_CHOICES)
            if self.adjacency is not None and not is_vector_source(self.adjacency):
                raise ValueError("contiguity requires polygons, but adjacency already lists the neighbours")
        if validate_choice("boundary", self.boundary, ("free", "torus")) == "torus" and not self._is_on_grid:
            raise ValueError(
                "boundary='torus' requires a grid; omit radius, nearest, adjacency and contiguity"
            )

    @property
    def _is_on_grid(self) -> bool:
        return all(option is None for option in (self.radius, self.nearest, self.adjacency, self.contiguity))

    def replace_adjacency(self, adjacency: Any) -> Self:
        """Return the options with `adjacency` as the source of the neighbours."""
        contiguity = self.contiguity if is_vector_source(adjacency) else None
        return replace(
            self,
            adjacency=adjacency,
            contiguity=contiguity,
            coords=None,
            radius=None,
            nearest=None,
            boundary="free",
        )

    def detect_coordinates(self, table: pd.DataFrame) -> Self:
        """Return the options with the usual coordinate columns of `table`, if they need some."""
        if self.coords is None and self.adjacency is None and self.contiguity is None:
            return replace(self, coords=find_coordinate_pair(table.columns))
        return self

    def build_layout(self, table: pd.DataFrame, replicate_rows: list[Array]) -> Layout:
        """Return the sites of `table`. `replicate_rows` holds the row positions of each replicate field."""
        if self.adjacency is not None:
            adjacency = load_adjacency(self.adjacency, self.contiguity, self.layer, self.encoding)
            source = "adjacency" if self.contiguity is None else f"{self.contiguity} contiguity"
            return build_adjacency_layout(table, adjacency, replicate_rows, self.id_column, source)
        if self.contiguity is not None:
            if not has_geometry(table):
                raise ValueError(
                    "contiguity requires polygons: a GeoDataFrame or a polygon file, as the table or as "
                    "adjacency (--adjacency)"
                )
            return build_contiguity_layout(table, self.contiguity, replicate_rows)
        coordinate_table = self._locate_geometries(table) if self.coords is None else table
        names = self.coords or list(coordinate_table.columns)
        if self._is_on_grid:
            layout = build_lattice_layout(coordinate_table, names, replicate_rows, self.boundary)
        else:
            layout = build_distance_layout(coordinate_table, names, replicate_rows, self.radius, self.nearest)
        return layout._replace(
            key_columns=self.coords or find_identifier_columns(table.iloc[replicate_rows[0]])
        )

    def _locate_geometries(self, table: Any) -> pd.DataFrame:
        """Return the columns x and y of the centroids, for a table that has no coordinate columns."""
        if not has_geometry(table):
            raise ValueError(
                "set coords (--coords) to the coordinate columns, or give adjacency (--adjacency)"
            )
        if self._is_on_grid and not has_only_points(table):
            raise ValueError(f"the table has polygons and no coordinates; {CONTIGUITY_REMEDY}")
        if not self._is_on_grid and table.crs is not None and table.crs.is_geographic:
            raise ValueError(
                f"radius and nearest need a projected coordinate system, but the geometry is in degrees "
                f"({table.crs.name}); reproject it, as with table.to_crs(table.estimate_utm_crs())"
            )
        return pd.DataFrame(compute_centroids(table), table.index, ["x", "y"])
