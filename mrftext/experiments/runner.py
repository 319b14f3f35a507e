"""Run a study, or resume an interrupted one, and write its tables and report."""

import copy
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from tqdm import tqdm

import mrftext
from mrftext._arguments import validate_integer
from mrftext._memory import check_memory
from mrftext._parallel import get_progress_stream
from mrftext.experiments._validation import validate_single_line
from mrftext.experiments.aggregation import aggregate_results, tabulate_timings
from mrftext.experiments.executors import Executor, open_executor
from mrftext.experiments.replicate import ReplicateResult, ReplicateTask, create_sampling_plan, run_replicate
from mrftext.experiments.report import redraw
from mrftext.experiments.result_store import ResultStore
from mrftext.experiments.specification import load_study
from mrftext.experiments.study import Study
from mrftext.experiments.tables import write_table

#: The index of a setting, and the index of one of its replicates.
type ReplicateKey = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class StudyResults:
    """The main tables that `run_study` computed, and the paths that it wrote.

    Parameters
    ----------
    estimates, summary, claims, timings : pandas.DataFrame
        The contents of the CSV files with those names.
    figures : tuple of Path
        The PNG files.
    report : Path
        The HTML report.
    folder : Path
        The output directory.
    """

    estimates: pd.DataFrame
    summary: pd.DataFrame
    claims: pd.DataFrame
    timings: pd.DataFrame
    figures: tuple[Path, ...]
    report: Path
    folder: Path

    def __repr__(self) -> str:
        return f"<StudyResults in {self.folder}: {len(self.estimates):,} estimates>"


def run_study(
    study: Study | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    replicates: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> StudyResults:
    """Run the replicates that are missing from `out`, then write the tables, figures and report.

    Parameters
    ----------
    study : Study, str or path
        A study, the name of a preset, or the path of a TOML file.
    out : path
        The output directory: a new one, or that of an earlier run of the same study by any version of
        mrftext.
    replicates, seed : int, optional
        Override the study's values.
    workers : int, optional
        The maximum number of concurrent replicates. By default, one for each core, or no limit on a cluster.
    scheduler : str, optional
        The address of a Dask scheduler. The results depend neither on this nor on `workers`.

    Returns
    -------
    StudyResults

    Raises
    ------
    FileExistsError
        If `out` contains the results of a different study.

    References
    ----------
    Fauske, J. (2009). An empirical study of the maximum pseudo-likelihood for discrete Markov random fields.
    Master's thesis, Norwegian University of Science and Technology, chapter 5.

    The book's chapter *The thesis, rerun*.
    """
    study = study if isinstance(study, Study) else load_study(study)
    study = copy.replace(
        study,
        replicates=study.replicates if replicates is None else replicates,
        seed=study.seed if seed is None else seed,
    )
    workers = None if workers is None else validate_integer("workers", workers, 1)
    scheduler = None if scheduler is None else validate_single_line("scheduler", scheduler)
    _check_result_memory(study)
    store = ResultStore(Path(out), study)
    setting_indices = range(len(study.settings))
    replicate_indices = range(study.replicates)
    # Interleave the settings, whose costs differ, so that the estimate of the remaining time is unbiased.
    keys = [(setting, replicate) for replicate in replicate_indices for setting in setting_indices]
    results = {key: result for key in keys if (result := store.load_replicate(*key)) is not None}
    if pending_keys := [key for key in keys if key not in results]:
        with open_executor(workers, scheduler) as executor:
            results |= _run_replicates(study, pending_keys, store, executor)
    else:
        store.initialise_directory()

    store.save_version_counts(results.values())
    results_by_setting = [
        [results[setting, replicate] for replicate in replicate_indices] for setting in setting_indices
    ]
    estimates, tables = aggregate_results(study, store.record, results_by_setting)
    timings = tabulate_timings(study, results_by_setting)
    write_table(store.directory / "estimates.csv", estimates)
    write_table(store.directory / "timings.csv", timings)
    tables.write_csv_files(store.directory)
    figures, report = redraw(store.directory, workers=workers)
    return StudyResults(estimates, tables.summary, tables.claims, timings, figures, report, store.directory)


def _run_replicates(
    study: Study, keys: list[ReplicateKey], store: ResultStore, executor: Executor
) -> dict[ReplicateKey, ReplicateResult]:
    """Run the replicates with these `keys`, and save each in `store` as it finishes."""
    setting_indices = sorted({setting_index for setting_index, _ in keys})
    settings = [study.settings[index] for index in setting_indices]
    plans = {}
    with _create_progress_bar("choosing samplers", len(settings), 0) as progress_bar:
        for task_index, plan in executor(create_sampling_plan, settings):
            plans[setting_indices[task_index]] = plan
            progress_bar.update()
    # After planning, so that the corrected version of an infeasible study can use the same directory.
    store.initialise_directory()
    tasks = [
        ReplicateTask(plans[setting_index], replicate_index, study.seed, mrftext.__version__)
        for setting_index, replicate_index in keys
    ]
    results = {}
    total_count = study.replicates * len(study.settings)
    with _create_progress_bar("replicates", total_count, total_count - len(tasks)) as progress_bar:
        for task_index, result in executor(run_replicate, tasks):
            store.save_replicate(*keys[task_index], result)
            results[keys[task_index]] = result
            progress_bar.update()
    return results


def _create_progress_bar(label: str, total_count: int, finished_count: int) -> tqdm:
    """Return a bar that shows the remaining time. A non-interactive stream is updated every 10 s."""
    stream = get_progress_stream()
    is_interactive = stream is not None
    return tqdm(
        desc=label,
        total=total_count,
        initial=finished_count,
        smoothing=0,
        miniters=1,
        file=stream,
        position=0,
        delay=0 if is_interactive else 2,
        mininterval=0.2 if is_interactive else 10,
        maxinterval=60,
        leave=not is_interactive,
        bar_format="{desc}: {n}/{total} |{bar}| {elapsed} elapsed, {remaining} remaining",
    )


def _check_result_memory(study: Study) -> None:
    """Raise ValueError if the results of `study` would exceed the memory limit."""
    statistic_count = sum(setting.fields[-1] * len(setting.model.names) for setting in study.settings)
    byte_count = study.replicates * (200 * len(study.cells()) + 24 * statistic_count)
    try:
        check_memory(byte_count, "the results of this study", "use fewer replicates or fields")
    except mrftext.InfeasibleError as error:
        raise ValueError(str(error)) from error
