"""Aggregate the results of a study's replicates into its tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mrftext.experiments.information import EFFICIENCY_COLUMNS, estimate_bounds, estimate_efficiencies
from mrftext.experiments.replicate import STAGES, ReplicateResult
from mrftext.experiments.study import Setting, Study
from mrftext.experiments.summary import summarise_estimates
from mrftext.experiments.tables import Tables, pack_field
from mrftext.experiments.verdicts import evaluate_comparisons

#: Indexed by setting and then by replicate.
type ResultsBySetting = Sequence[Sequence[ReplicateResult]]


def aggregate_results(
    study: Study, record: dict[str, Any], results_by_setting: ResultsBySetting
) -> tuple[pd.DataFrame, Tables]:
    """Return the table of all estimates, and the summary tables."""
    pairs = list(zip(study.settings, results_by_setting))
    estimates = pd.concat([_tabulate_estimates(*pair) for pair in pairs], ignore_index=True)
    settings = pd.concat([_tabulate_setting(*pair) for pair in pairs], ignore_index=True)
    bounds = settings[["setting", "parameter", "bound", "bound_error"]]
    summary = summarise_estimates(estimates).merge(bounds, how="left", on=["setting", "parameter"])
    for column in ("bound", "bound_error"):
        summary[column] /= np.sqrt(summary["fields"])
    efficiency_rows = [row for pair in pairs for row in estimate_efficiencies(*pair)]
    efficiency = pd.DataFrame(efficiency_rows, columns=EFFICIENCY_COLUMNS)
    image_rows = [row for setting, results in pairs for row in _iterate_image_rows(setting, results[0])]
    images = pd.DataFrame(image_rows, columns=["setting", "estimator", "fields", "rows", "columns", "bits"])
    comparisons = evaluate_comparisons(study, estimates, summary)
    return estimates, Tables(record, summary, settings, efficiency, comparisons, images)


def tabulate_timings(study: Study, results_by_setting: ResultsBySetting) -> pd.DataFrame:
    """Return the CPU seconds of each stage of each setting: the only non-deterministic output."""
    rows = []
    for setting, results in zip(study.settings, results_by_setting):
        seconds = np.array([result.seconds for result in results])
        # Every replicate stores the time of the sampler's selection, which runs only once.
        stage_seconds = np.r_[seconds[:, 0].max(), seconds[:, 1:].sum(axis=0)]
        rows.append([setting.name, *stage_seconds.round(3), stage_seconds.sum().round(3)])
    return pd.DataFrame(rows, columns=["setting", *STAGES, "total"])


def _tabulate_estimates(setting: Setting, results: Sequence[ReplicateResult]) -> pd.DataFrame:
    model = setting.model
    table = pd.MultiIndex.from_product(
        [
            [setting.name],
            range(len(results)),
            list(setting.estimators),
            list(setting.fields),
            list(model.names),
        ],
        names=["setting", "replicate", "estimator", "fields", "parameter"],
    ).to_frame(index=False)
    return table.assign(
        truth=np.resize(model.theta, len(table)),
        estimate=np.ravel([result.estimates for result in results]),
        status=np.repeat([result.status for result in results], len(model.names)),
    )


def _tabulate_setting(setting: Setting, results: Sequence[ReplicateResult]) -> pd.DataFrame:
    table = estimate_bounds(setting, results)
    table.insert(0, "setting", setting.name)
    table.insert(1, "group", setting.group)
    table.insert(3, "truth", setting.model.theta)
    # Replicates from different package versions may have used different samplers.
    samplers = dict.fromkeys(str(result.sampler) for result in results)
    return table.assign(sampler="; ".join(samplers))


def _iterate_image_rows(setting: Setting, first_result: ReplicateResult) -> Iterator[list[object]]:
    """Yield a row for each image. A draw from the true model has ``estimator == ""`` and ``fields == 0``."""
    stacks = [("", 0, first_result.pictures)]
    for estimator, draws in zip(setting.estimators, first_result.refits):
        stacks += [(estimator, count, stack) for count, stack in zip(setting.refit_pictures, draws)]
    for estimator, field_count, stack in stacks:
        for field in stack:
            yield [setting.name, estimator, field_count, *field.shape, pack_field(field)]
