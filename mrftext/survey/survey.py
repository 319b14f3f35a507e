"""A table of sites, arranged as the field, the sites and the covariates that a model takes."""

import os
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from functools import reduce
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mrftext._arguments import Array, make_read_only
from mrftext._display import PlainText
from mrftext.files.columns import find_columns, get_column, parse_response_column
from mrftext.files.coordinates import parse_coordinate_names
from mrftext.files.neighbours.vector_files import is_vector_file, read_vector_file
from mrftext.files.tables import read_numbered_table
from mrftext.files.thresholding import convert_to_field
from mrftext.models.autologistic import Autologistic
from mrftext.survey.design import Design, build_design
from mrftext.survey.formulas import find_categorical_names, split_response
from mrftext.survey.layout import group_rows_by_replicate, parse_replicate_names
from mrftext.survey.neighbourhood import Neighbourhood

type Table = pd.DataFrame | str | os.PathLike[str]


class Survey:
    """A table with a row for each site, and the mapping between its rows and the sites of a model.

    Parameters
    ----------
    table : pandas.DataFrame, geopandas.GeoDataFrame or path
        A shapefile, a GeoPackage or a GeoJSON file is read with the extra ``geo``, and any other as by
        `mrftext.files.read_table`. Row order matters only with an `adjacency` that no column matches.
    response : str
        The column of 0 and 1, of ±1, or of words such as yes and no. A missing value is an unobserved site.
        It may be named in the formula instead, before a ``~``.
    coords : (str, str), optional
        The columns of coordinates. Without a `radius` they must lie on a grid, of any origin and spacing,
        in which a cell that has no row is not a site. They are interpreted as (x, y), with y increasing
        upwards, unless they have names such as row and col. Common pairs of names, such as these, are
        detected automatically. A GeoDataFrame that has none supplies its points or centroids.
    formula : str
        The covariates, in formulaic's notation, such as ``"scale(altitude) + habitat"``. A column of text
        is categorical. A formula is evaluated as Python code, so use none that you do not trust.
    radius : float, optional
        Sites that are at most this far apart are neighbours. There may be any number of coordinates.
    nearest : int, optional
        In place of `radius`: two sites are neighbours if either is among this many nearest to the other.
        All sites that tie for the last rank are included.
    adjacency : object or path, optional
        In place of coordinates: a symmetric matrix, a `Graph`, a libpysal ``W`` or ``Graph``, a NetworkX
        graph, an adjacency list, an edge list, a GAL file or polygons (guide: *Neighbours*). Its labels are
        matched to the table's index or to the column that holds them, and its sites with no row are omitted.
        Without labels, it follows the order of the table's rows.
    contiguity : {"rook", "queen"}, optional
        Polygons that share an edge, or at least a point, are neighbours. They are those of `adjacency` if it
        is given, and otherwise those of `table`.
    id_column : str, optional
        The column that holds the labels of `adjacency`, if several may.
    replicate : str or list of str, optional
        The column or columns that identify which of several independent fields a row belongs to.
    threshold : float, optional
        A response above this becomes 1, and any other 0.
    positive : str, optional
        Which of the response's two labels is state 1.
    missing : float, optional
        The missing-value code, such as -9999, in the response and in every covariate.
    boundary : {"free", "torus"}
        The boundary condition of a grid.
    sheet : str, optional
        The sheet to read, if `table` is a workbook with several.
    layer : str, optional
        The layer to read from a GeoPackage with several: that of `adjacency`, or else that of `table`.
    encoding : str, optional
        The encoding of the text files and shapefiles, such as ``"cp1250"``.

    Attributes
    ----------
    sites : Lattice or Graph
        Replicate fields are concatenated in it, with no neighbour pairs between them.
    field : ndarray of float
        The response, with NaN where it is missing and outside the region.
    covariates : dict of ndarray
        A map for each coefficient except the intercept, with NaN at the sites that lack any covariate.
    row_keys : pandas.DataFrame
        The table's columns that identify a row: those of `replicate`, and its coordinates or labels.

    Examples
    --------
    >>> import pandas as pd
    >>> from mrftext import Survey
    >>> table = pd.DataFrame({"x": [10, 20, 30, 10], "y": [5, 5, 5, 10], "present": ["Y", "N", "Y", "N"]})
    >>> survey = Survey(table, "present", coords=("x", "y"))
    >>> survey.field
    array([[ 0., nan, nan],
           [ 1.,  0.,  1.]])
    >>> survey.to_rows(survey.field).tolist()
    [1.0, 0.0, 1.0, 0.0]
    """

    def __init__(
        self,
        table: Table,
        response: Hashable | None = None,
        coords: str | Sequence[Hashable] | None = None,
        formula: str = "1",
        *,
        radius: float | None = None,
        nearest: int | None = None,
        adjacency: Any = None,
        contiguity: str | None = None,
        id_column: Hashable | None = None,
        replicate: Hashable | Sequence[Hashable] = None,
        threshold: float | None = None,
        positive: object = None,
        missing: float | None = None,
        boundary: str = "free",
        sheet: str | None = None,
        layer: str | None = None,
        encoding: str | None = None,
    ) -> None:
        has_adjacency_layers = _is_geopackage(adjacency)
        if layer is not None and not has_adjacency_layers and not _is_geopackage(table):
            raise ValueError("layer (--layer) applies only to a GeoPackage")
        self._neighbourhood = Neighbourhood(
            coords=None if coords is None else parse_coordinate_names(coords),
            radius=radius,
            nearest=nearest,
            adjacency=adjacency,
            contiguity=contiguity,
            id_column=id_column,
            boundary=boundary,
            layer=layer if has_adjacency_layers else None,
            encoding=encoding,
        )
        if threshold is not None and positive is not None:
            raise ValueError("give either threshold or positive, not both")
        self.response, self.formula = split_response(formula, response)
        self._replicate = replicate
        self._threshold = threshold
        self._positive = positive
        self._missing = missing
        self._load_table(table, None, sheet, None if has_adjacency_layers else layer)

    def __repr__(self) -> str:
        return f"<Survey of {self.response} ~ {self.formula}: {self.describe()}>"

    @property
    def has_intercept(self) -> bool:
        """Whether the formula includes the intercept."""
        return self._design.has_intercept

    @property
    def incomplete(self) -> Array:
        """The mask of the sites that lack a covariate."""
        missing_masks = (np.isnan(values) for values in self.covariates.values())
        return reduce(np.logical_or, missing_masks, np.zeros(self.sites.shape, bool)) & self._region_mask

    @property
    def unobserved(self) -> Array:
        """The mask of the sites that lack a response."""
        return np.isnan(self.field) & self._region_mask

    @property
    def _region_mask(self) -> Array | bool:
        return True if self.sites.region is None else self.sites.region

    def counts(self) -> dict[str, int]:
        """Count the sites, the fields, the ones, and the sites with no response or without some covariate."""
        masks = {"ones": self.field == 1, "no_response": self.unobserved, "no_covariates": self.incomplete}
        site_counts = {name: int(mask.sum()) for name, mask in masks.items()}
        return {"sites": self.sites.size, "fields": self._replicate_count} | site_counts

    def describe(self) -> str:
        """Return one line with the counts and the layout, to verify that the table was parsed as intended."""
        counts = self.counts()
        missing_count = counts["no_response"]
        fraction_of_ones = counts["ones"] / max(1, counts["sites"] - missing_count)
        replicate_text = f" in {counts['fields']:,} fields" if counts["fields"] > 1 else ""
        grid_text = f" on a {'×'.join(map(str, self.sites.shape))} grid" if self.field.ndim == 2 else ""
        return PlainText(
            f"{counts['sites']:,} sites{replicate_text}{grid_text} ({self._layout_description}), "
            f"{fraction_of_ones:.1%} ones, {missing_count:,} missing"
        )

    def to_map(self, values: ArrayLike) -> Array:
        """Scatter one value for each row of the table to its site.

        Parameters
        ----------
        values : array_like
            One number for each row. A series must have the table's index.

        Returns
        -------
        ndarray of float
            With the shape of `sites`, and NaN outside the region.
        """
        if np.shape(values) != self._site_indices.shape:
            raise ValueError(
                f"values must have one element for each of {len(self._site_indices):,} rows, "
                f"not shape {np.shape(values)}"
            )
        if isinstance(values, pd.Series) and not values.index.equals(self._index):
            raise ValueError("the index of values differs from the table's; reindex it, or pass an array")
        result = np.full(self.sites.shape, np.nan)
        result.reshape(-1)[self._site_indices] = values
        return result

    def to_rows(self, values: ArrayLike) -> pd.Series:
        """Gather the value of a map at the site of each row of the table.

        Parameters
        ----------
        values : array_like
            With the shape of `sites`.

        Returns
        -------
        pandas.Series
            With the table's index.
        """
        if np.shape(values) != self.sites.shape:
            raise ValueError(f"values must have shape {self.sites.shape}, not {np.shape(values)}")
        return pd.Series(np.ravel(values)[self._site_indices], self._index)

    def model(
        self, *, coding: Sequence[float] = (-0.5, 0.5), centred: bool = False, neighbours: int = 4
    ) -> Autologistic:
        """Return the autologistic model for these sites and covariates, with its parameters at 0.

        A model needs a finite covariate at every site, so a missing one is replaced with the mean.
        `fit_survey` uses no term that depends on that placeholder.

        Parameters
        ----------
        coding, centred, neighbours
            As for `Autologistic`.
        """
        covariates = {
            name: np.where(np.isnan(values), np.nanmean(values), values)
            for name, values in self.covariates.items()
        }
        return Autologistic(self.sites, covariates, coding=coding, centred=centred, neighbours=neighbours)

    def with_table(self, table: Table, adjacency: Any = None) -> Self:
        """Return the survey of another table, with the same options, levels, scales and knots.

        Parameters
        ----------
        table : pandas.DataFrame or path
            It may have other sites, and need not have the response column.
        adjacency : object or path, optional
            The neighbours in `table`, as for `Survey`. By default they are found as for this survey.
        """
        other = copy(self)
        if adjacency is not None:
            other._neighbourhood = self._neighbourhood.replace_adjacency(adjacency)
        other._load_table(table, self._design)
        return other

    def with_covariates(self, covariates: Mapping[str, ArrayLike]) -> Self:
        """Return a copy of the survey with some covariates replaced.

        Parameters
        ----------
        covariates : dict of array_like
            The new maps, by name. Each name must be in `Survey.covariates`, and each map must have the
            shape of `sites`.
        """
        if isinstance(covariates, pd.DataFrame):
            raise TypeError("covariates must be maps; to predict for a table, use predict_rows(kind, table)")
        other = copy(self)
        other.covariates = self.covariates | {
            name: np.array(values, float) for name, values in covariates.items()
        }
        for name, values in other.covariates.items():
            if name not in self.covariates or values.shape != self.sites.shape:
                raise ValueError(
                    f"{name!r} must be one of {list(self.covariates)}, with the shape {self.sites.shape}"
                )
        return other

    def _load_table(
        self,
        source: Table,
        reference_design: Design | None,
        sheet: str | None = None,
        layer: str | None = None,
    ) -> None:
        """Set `sites`, `field` and `covariates` from `source`, reusing `reference_design` if given."""
        if isinstance(source, pd.DataFrame):
            table = source
            self._index = source.index
            if not table.index.is_unique:
                table = table.reset_index(drop=True).rename_axis("position")
        elif isinstance(source, str | os.PathLike):
            table = self._read_table_file(Path(source).expanduser(), sheet, layer)
            self._index = pd.RangeIndex(len(table))
        else:
            raise TypeError(f"table must be a pandas DataFrame or a path, not {type(source).__name__}")
        if not len(table):
            raise ValueError("the table has no rows")

        replicate_names = parse_replicate_names(table, self._replicate)
        replicate_rows = group_rows_by_replicate(table, replicate_names)
        self._neighbourhood = self._neighbourhood.detect_coordinates(table)
        layout = self._neighbourhood.build_layout(table, replicate_rows)
        key_columns = [get_column(table, name) for name in [*replicate_names, *layout.key_columns]]
        self.row_keys = pd.DataFrame({column.name: column.array for column in key_columns}, self._index)
        self.sites = layout.sites
        self._site_indices = layout.site_indices
        self._layout_description = layout.description
        self._replicate_count = len(replicate_rows)

        states = np.full(len(table), np.nan)
        if reference_design is None or find_columns(table, self.response):
            responses = parse_response_column(table, self.response, self._positive, self._missing)
            states = convert_to_field(responses, self._threshold)
        self.field = make_read_only(self.to_map(states))
        self._design = build_design(table, self.formula, self.response, self._missing, reference_design)
        self.covariates = {
            name: make_read_only(self.to_map(values)) for name, values in self._design.columns.items()
        }

    def _read_table_file(self, path: Path, sheet: str | None, layer: str | None) -> pd.DataFrame:
        """Read a vector file or a table, with an index that numbers its rows for error messages."""
        encoding = self._neighbourhood.encoding
        if is_vector_file(path):
            return read_vector_file(path, layer, encoding).rename_axis("position")
        # In these columns, the cells 1.1 and 1.10 are different labels.
        replicate_names = parse_replicate_names(pd.DataFrame(), self._replicate)
        names = [*find_categorical_names(self.formula), *replicate_names, self._neighbourhood.id_column]
        label_columns = [str(name) for name in names if name is not None]
        return read_numbered_table(path, sheet=sheet, encoding=encoding, label_columns=label_columns)


def _is_geopackage(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".gpkg"
