"""The figures of a study, each plotted from its summary tables (thesis, figures 6 and 8 to 50).

Every public function returns a Matplotlib figure and does not use pyplot's global state. An estimator has
the same colour and marker in every figure, and each panel has its own vertical scale.
"""

import math
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from mrftext import plot
from mrftext.experiments._validation import check_known_values
from mrftext.experiments.estimators import label, parse_block_side
from mrftext.experiments.tables import Tables, unpack

#: Mathtext and TeX are disabled, so that a dollar sign in a user's label is rendered literally.
RC_PARAMS: Any = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "axes.titlesize": 9}
#: Okabe and Ito's palette, which is distinguishable under colour blindness.
_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "os^DvP"
_MAX_COLUMN_COUNT = 5
_MAX_LABEL_LENGTH = 42
#: Marks a point from which some replicates are missing.
_MISSING_MARKER_STYLE: dict[str, Any] = {
    "color": "black",
    "marker": "o",
    "markersize": 9,
    "fillstyle": "none",
    "linestyle": "",
}


def _plot_bias(ax: Axes, rows: pd.DataFrame) -> None:
    ax.axhline(0, color="black", linewidth=0.8)
    _plot_estimator_lines(ax, rows, rows["bias"], rows["bias_error"])


def _plot_sd(ax: Axes, rows: pd.DataFrame) -> None:
    _plot_estimator_lines(ax, rows, rows["sd"], rows["sd_error"])
    bounds = rows.drop_duplicates("fields")
    ax.plot(bounds["fields"], bounds["bound"], "k--", linewidth=1, label="Cramér–Rao bound")
    if (rows["sd"] > 0).any():
        ax.set_yscale("log")
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        ax.yaxis.set_major_formatter("{x:g}")


def _plot_relative_sd(ax: Axes, rows: pd.DataFrame) -> None:
    _plot_estimator_lines(ax, rows, rows["sd"] / rows["bound"], rows["sd_error"] / rows["bound"])
    ax.axhline(1, color="black", linestyle="--", linewidth=1, label="Cramér–Rao bound")


def _plot_interval(ax: Axes, rows: pd.DataFrame) -> None:
    _plot_estimator_lines(ax, rows, rows["lower"])
    _plot_estimator_lines(ax, rows, rows["upper"])
    ax.axhline(rows["truth"].iloc[0], color="black", linewidth=0.8, label="true value")


class CurveKind(NamedTuple):
    """A measure to plot against the number of fields."""

    plot_panel: Callable[[Axes, pd.DataFrame], None]
    title: str
    caption: str


_ERROR_BAR_CAPTION = "Error bars show ± one Monte Carlo standard error."
CURVE_KINDS = {
    "bias": CurveKind(
        _plot_bias,
        "bias",
        f"The mean of the estimates, minus the true value. {_ERROR_BAR_CAPTION}",
    ),
    "sd": CurveKind(
        _plot_sd,
        "standard deviation",
        f"An unbiased estimator is below the dashed line only by sampling error. {_ERROR_BAR_CAPTION}",
    ),
    "relative-sd": CurveKind(
        _plot_relative_sd,
        "standard deviation over the bound",
        f"The same without the factor 1/√fields, so that the curves separate. {_ERROR_BAR_CAPTION}",
    ),
    "interval": CurveKind(
        _plot_interval,
        "95% interval for the mean",
        "These limits are for the mean of the estimates. A single estimate has a much larger variance.",
    ),
}


@rc_context(RC_PARAMS)
def curves(tables: Tables, group: str, kind: str) -> Figure:
    """Plot a measure against the number of fields, for each setting and parameter of a group.

    Parameters
    ----------
    tables : Tables
        The summary tables of a study.
    group : str
        The name of a group of settings.
    kind : {"bias", "sd", "relative-sd", "interval"}
        The bias, the standard deviation, its ratio to the Cramér–Rao bound, or the 95% confidence
        interval for the mean of the estimates.
    """
    check_known_values("kind", [kind], CURVE_KINDS)
    rows = tables.summary[tables.summary["setting"].isin(_select_group(tables, group)["setting"])]
    panels = rows.groupby(["setting", "parameter"], sort=False)
    parameter_count = rows["parameter"].nunique()
    column_count = parameter_count if 1 < parameter_count <= _MAX_COLUMN_COUNT else None
    figure, axes = _create_panel_grid(len(panels), column_count)
    for ax, ((setting, parameter), panel_rows) in zip(axes, panels):
        ax.set_xscale("log")
        field_counts = panel_rows["fields"].unique()
        ticks = list(_select_ticks(field_counts))
        ax.set(xlim=(field_counts.min() / 1.4, field_counts.max() * 1.4), xlabel="fields")
        ax.set_xticks(ticks, list(map(str, ticks)))
        ax.xaxis.set_minor_locator(NullLocator())
        ax.set_title(f"{_truncate_label(setting)}\n{_truncate_label(parameter)}")
        CURVE_KINDS[kind].plot_panel(ax, panel_rows)
    title = f"{_truncate_label(group)}: {CURVE_KINDS[kind].title}"
    _add_legend_and_title(figure, title, has_missing=bool(rows["missing"].any()))
    return figure


@rc_context(RC_PARAMS)
def efficiency(tables: Tables, group: str) -> Figure:
    """Plot each estimator's efficiency relative to the MLE: as a curve, if exactly one parameter varies.

    Parameters
    ----------
    tables : Tables
        The summary tables of a study.
    group : str
        The name of a group of settings with ``scored_fields > 0``.
    """
    settings = _select_group(tables, group)
    rows = tables.efficiency[tables.efficiency["setting"].isin(settings["setting"])]
    true_values = settings.pivot(index="setting", columns="parameter", values="truth")
    varying_values = true_values.loc[:, true_values.nunique(dropna=False) > 1]
    is_curve = varying_values.shape[1] == 1 and varying_values.iloc[:, 0].nunique() == len(true_values)
    x_column = "parameter" if len(true_values) == 1 else "setting"
    panel_column = "setting" if len(true_values) == 1 else "parameter"
    categories = rows[x_column].unique()
    x_positions = varying_values.iloc[:, 0] if is_curve else pd.Series(range(len(categories)), categories)
    panels = rows.assign(x=rows[x_column].map(x_positions)).groupby(panel_column, sort=False)
    figure, axes = _create_panel_grid(len(panels), None, panel_height=2.4 if is_curve else 3.4)
    for ax, (title, panel_rows) in zip(axes, panels):
        lines = panel_rows.sort_values("x", kind="stable").groupby("estimator", sort=False)
        for index, (estimator, line) in enumerate(lines):
            x = line["x"] if is_curve else line["x"] + 0.12 * (index - (len(lines) - 1) / 2)
            style: dict[str, Any] = _get_line_style(str(estimator)) | {"linestyle": "-" if is_curve else ""}
            ax.errorbar(x, line["efficiency"], line["efficiency_error"], **style)
        ax.axhline(1, color="black", linestyle="--", linewidth=1, label="MLE")
        ax.set(ylim=(0, 1.05), title=_truncate_label(title))
        if is_curve:
            ax.set_xlabel(f"true {_truncate_label(x_positions.name)}")
        else:
            tick_labels = list(map(_truncate_label, categories))
            ax.set_xticks(x_positions, tick_labels, rotation=40, horizontalalignment="right")
    _add_legend_and_title(figure, f"{_truncate_label(group)}: efficiency against the MLE")
    return figure


@rc_context(RC_PARAMS)
def missing(tables: Tables) -> Figure:
    """Plot the number of replicates with no estimate, for each cell in which it is positive.

    Parameters
    ----------
    tables : Tables
        The summary tables of a study.
    """
    rows = tables.missing
    figure = Figure((8, min(60, 1.2 + 0.25 * len(rows))), layout="constrained")
    ax = figure.subplots()
    tick_labels = [
        f"{_truncate_label(setting)}: {label(estimator)}, {_format_field_count(field_count)}"
        for setting, estimator, field_count in zip(rows["setting"], rows["estimator"], rows["fields"])
    ]
    colours = [_get_line_style(estimator)["color"] for estimator in rows["estimator"]]
    bars = ax.barh(range(len(rows)), rows["missing"], color=colours, tick_label=tick_labels)
    ax.bar_label(bars, padding=2)
    replicate_count = tables.record["replicates"]
    ax.set(xlim=(0, 1.05 * replicate_count), xlabel=f"replicates with no estimate, of {replicate_count}")
    ax.locator_params(axis="x", integer=True)
    ax.invert_yaxis()
    return figure


@rc_context(RC_PARAMS)
def draws(tables: Tables) -> Figure:
    """Plot one field drawn from the true model of each setting.

    Parameters
    ----------
    tables : Tables
        The summary tables of a study.
    """
    images = tables.pictures[tables.pictures["fields"] == 0].drop_duplicates("setting")
    figure, axes = _create_panel_grid(len(images), None, panel_width=2.1, panel_height=2.3)
    for ax, image in zip(axes, images.to_dict("records")):
        plot.field(unpack(image), ax=ax).set_title(textwrap.fill(_truncate_label(image["setting"]), 26))
    return figure


@rc_context(RC_PARAMS)
def refits(tables: Tables, setting: str) -> Figure:
    """Plot fields from a true model, beside fields from the models that were fitted to its draws.

    Parameters
    ----------
    tables : Tables
        The summary tables of a study.
    setting : str
        The name of a setting with ``refit_pictures``.
    """
    images = tables.pictures[tables.pictures["setting"] == setting]
    columns = images.groupby(["estimator", "fields"], sort=False)
    row_count = int(columns.size().max())
    figure = Figure((max(4, 1.45 * len(columns)), 1.45 * row_count + 0.8), layout="constrained")
    for axes, (_, stack) in zip(figure.subplots(row_count, len(columns), squeeze=False).T, columns):
        estimator = stack["estimator"].iloc[0]
        field_count = stack["fields"].iloc[0]
        title = f"{label(estimator)}\n{_format_field_count(field_count)}" if field_count else "true model"
        axes[0].set_title(title)
        for ax in axes:
            ax.set_axis_off()
        for ax, image in zip(axes, stack.to_dict("records")):
            if image["bits"]:
                plot.field(unpack(image), ax=ax).set_axis_on()
            else:
                ax.text(0.5, 0.5, "no estimate,\nor no sampler", horizontalalignment="center")
    figure.suptitle(f"{_truncate_label(setting)}: draws from the truth and from the fits")
    return figure


def _select_group(tables: Tables, group: str) -> pd.DataFrame:
    """Return the rows of ``tables.settings`` that belong to `group`."""
    check_known_values("group", [group], tables.groups)
    return tables.settings[tables.settings["group"] == group]


def _get_line_style(estimator: str) -> dict[str, Any]:
    side = parse_block_side(estimator)
    colour = "0.35" if side is None else _COLOURS[(side - 1) % len(_COLOURS)]
    marker = "*" if side is None else _MARKERS[(side - 1) % len(_MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1, "label": label(estimator)}


def _plot_estimator_lines(
    ax: Axes, rows: pd.DataFrame, values: pd.Series, errors: pd.Series | None = None
) -> None:
    """Plot a line of `values` for each estimator, and circle each point with missing replicates."""
    estimators = rows["estimator"].unique()
    for index, estimator in enumerate(estimators):
        row_mask = (rows["estimator"] == estimator).to_numpy()
        x = rows["fields"].to_numpy()[row_mask]
        y = values.to_numpy()[row_mask]
        style = _get_line_style(estimator)
        if errors is not None:
            x = x * 1.05 ** (index - (len(estimators) - 1) / 2)  # so that the error bars do not overlap
            error = errors.to_numpy()[row_mask]
            ax.vlines(x, y - error, y + error, style["color"], linewidth=0.7)
        ax.plot(x, y, **style)
        has_missing = rows["missing"].to_numpy()[row_mask] > 0
        if has_missing.any():
            ax.plot(x[has_missing], y[has_missing], **_MISSING_MARKER_STYLE)


def _select_ticks(field_counts: Any) -> Iterator[int]:
    """Yield, in descending order, the `field_counts` whose labels do not overlap on a logarithmic axis."""
    min_ratio = (field_counts.max() / field_counts.min()) ** (1 / 9)
    previous_tick = math.inf
    for field_count in sorted(field_counts, reverse=True):
        if field_count * min_ratio <= previous_tick:
            yield (previous_tick := int(field_count))


def _create_panel_grid(
    panel_count: int, column_count: int | None, panel_width: float = 3.1, panel_height: float = 2.4
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `panel_count` axes. The panel sizes are in inches."""
    max_column_count = column_count or (3 if panel_count <= 9 else _MAX_COLUMN_COUNT)
    row_count = math.ceil(panel_count / max_column_count)
    column_count = column_count or math.ceil(panel_count / row_count)
    grid_size = (max(6.4, panel_width * column_count), panel_height * row_count + 0.7)
    figure = Figure((6.4, 4.4) if panel_count == 1 else grid_size, layout="constrained")
    axes = np.ravel(figure.subplots(row_count, column_count))
    for unused_ax in axes[panel_count:]:
        unused_ax.remove()
    return figure, list(axes[:panel_count])


def _add_legend_and_title(figure: Figure, title: str, has_missing: bool = False) -> None:
    handles = {name: line for ax in figure.axes for line, name in zip(*ax.get_legend_handles_labels())}
    if has_missing:
        handles["some replicates have no estimate"] = Line2D([], [], **_MISSING_MARKER_STYLE)
    figure.legend(
        handles.values(),
        handles,
        loc="outside lower center",
        ncols=int(figure.get_figwidth() / 1.5),
        frameon=False,
    )
    figure.suptitle(title)


def _format_field_count(field_count: int) -> str:
    return "1 field" if field_count == 1 else f"{field_count} fields"


def _truncate_label(name: object) -> str:
    text = str(name)
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"
