"""Write a study's figures, its verdicts, and a self-contained HTML report."""

import base64
import io
import math
import os
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from mrftext._atomic import write_atomically
from mrftext.experiments import figures
from mrftext.experiments.estimators import label
from mrftext.experiments.executors import run_local_tasks
from mrftext.experiments.result_store import RECORD_FILE_NAME, get_version_counts, read_record
from mrftext.experiments.tables import Tables, write_table

_FIGURE_NAME_PATTERN = r"(draws|missing|\d\d+-[a-z0-9-]*)\.png"


class ReportFigure(NamedTuple):
    """A figure before it is rendered. `section` is the name of a group, or empty for the overview."""

    file_stem: str
    section: str
    title: str
    caption: str
    create_figure: Callable[[], Figure]


def redraw(
    source: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, *, workers: int | None = 1
) -> tuple[tuple[Path, ...], Path]:
    """Write the figures, ``claims.csv`` and ``report.html`` from a study's summary tables.

    Parameters
    ----------
    source : path
        A directory with ``study.json``, ``summary.csv``, ``settings.csv``, ``efficiency.csv``,
        ``comparisons.csv`` and ``pictures.csv``.
    out : path, optional
        The output directory. By default, `source`.
    workers : int or None
        The number of processes that render figures. None means one for each core.

    Returns
    -------
    figures : tuple of Path
    report : Path
    """
    tables = Tables.read(source)
    output_directory = Path(source if out is None else out)
    is_study_directory = (output_directory / RECORD_FILE_NAME).exists()
    if is_study_directory and read_record(output_directory) != tables.record:
        raise FileExistsError(f"{output_directory} contains a different study; choose another directory")
    figure_directory = output_directory / "figures"
    figure_directory.mkdir(parents=True, exist_ok=True)

    report_figures = list(_iterate_report_figures(tables))
    figure_paths = tuple(figure_directory / f"{figure.file_stem}.png" for figure in report_figures)
    factories = [figure.create_figure for figure in report_figures]
    images = [image for _, image in sorted(run_local_tasks(_render_png, factories, workers))]
    for path, image in zip(figure_paths, images):
        write_atomically(path, image)
    for path in figure_directory.iterdir() if is_study_directory else ():
        if path not in figure_paths and re.fullmatch(_FIGURE_NAME_PATTERN, path.name):
            path.unlink()  # stale, because its group was renamed

    write_table(output_directory / "claims.csv", tables.claims)
    encoded_images = [base64.b64encode(image).decode() for image in images]
    report_path = output_directory / "report.html"
    write_atomically(report_path, _render_html(tables, list(zip(report_figures, encoded_images))).encode())
    return figure_paths, report_path


def _iterate_report_figures(tables: Tables) -> Iterator[ReportFigure]:
    if len(tables.pictures):
        caption = "The first field drawn in each setting."
        yield ReportFigure("draws", "", "The fields", caption, partial(figures.draws, tables))
    if len(tables.missing):
        caption = "Every other figure describes the remaining replicates, and circles the points affected."
        factory = partial(figures.missing, tables)
        yield ReportFigure("missing", "", "Replicates with no estimate", caption, factory)
    for group_number, group in enumerate(tables.groups, 1):
        prefix = "-".join([f"{group_number:02}", *re.findall("[a-z0-9]+", group.lower()[:40])])
        setting_names = tables.settings.loc[tables.settings["group"] == group, "setting"].unique()
        for kind_name, kind in figures.CURVE_KINDS.items():
            factory = partial(figures.curves, tables, group, kind_name)
            yield ReportFigure(f"{prefix}-{kind_name}", group, kind.title.capitalize(), kind.caption, factory)
        if tables.efficiency["setting"].isin(setting_names).any():
            caption = "The fraction of the data with which the MLE is as precise, by Godambe information."
            factory = partial(figures.efficiency, tables, group)
            yield ReportFigure(f"{prefix}-efficiency", group, "Efficiency", caption, factory)
        for setting_number, setting_name in enumerate(setting_names, 1):
            if tables.pictures.loc[tables.pictures["setting"] == setting_name, "fields"].any():
                file_stem = f"{prefix}-refits-{setting_number}"
                caption = "The fits are those of the first replicate."
                factory = partial(figures.refits, tables, setting_name)
                yield ReportFigure(file_stem, group, "Draws from the fits", caption, factory)


def _render_png(create_figure: Callable[[], Figure]) -> bytes:
    buffer = io.BytesIO()
    with rc_context(figures.RC_PARAMS), warnings.catch_warnings():
        # A glyph that the font lacks is rendered as a box. The HTML text still shows the character.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        create_figure().savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _render_html(tables: Tables, encoded_figures: list[tuple[ReportFigure, str]]) -> str:
    """Return the report. `encoded_figures` pairs each figure with its PNG in Base64."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["format_estimator"] = label
    environment.filters["format_number"] = _format_number
    template = (files("mrftext.experiments") / "report.html.jinja").read_text(encoding="utf-8")
    settings = tables.settings.drop_duplicates("setting").set_index("setting")
    field_counts = tables.summary.groupby("setting")["fields"]
    is_min_count = field_counts.rank("dense") == 1
    is_max_count = field_counts.rank("dense", ascending=False) == 1
    return environment.from_string(template).render(
        study=tables.record,
        version_counts=get_version_counts(tables.record),
        groups=tables.groups,
        settings=settings.to_dict("index"),
        claims=tables.claims.to_dict("records"),
        missing=tables.missing.to_dict("records"),
        summary=tables.summary[is_min_count | is_max_count].to_dict("records"),
        efficiency=tables.efficiency.to_dict("records"),
        encoded_figures=encoded_figures,
    )


def _format_number(value: float, digit_count: int = 3) -> str:
    return "–" if math.isnan(value) else f"{value:.{digit_count}g}"
