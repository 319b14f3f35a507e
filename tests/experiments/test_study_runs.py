"""End-to-end runs of small studies."""

import copy
import csv
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import mrftext as mrf
from mrftext.experiments import Check, Claim, Setting, Study, Tables, figures, redraw, run_study, runner
from mrftext.experiments.replicate import (
    ReplicateTask,
    create_replicate_rng,
    create_sampling_plan,
    run_replicate,
)
from mrftext.experiments.result_store import ResultStore
from mrftext.experiments.tables import read_table, unpack, write_table

#: Contains characters that are special in a spreadsheet, CSV, HTML, mathtext and a path, and a missing glyph.
SPECIAL_LABEL = "=1+1, <b>$\\x$</b> ../北"
TORUS = mrf.Lattice((8, 8), "torus")
STUDY = Study(
    "<i>small</i>",
    [
        Setting("0.40", mrf.Ising(TORUS, 0.4), ["mple", "mgple2", "mle"], [1, 3, 8], SPECIAL_LABEL, 2, [3]),
        Setting(SPECIAL_LABEL, mrf.Ising((3, 3), 1.5), ["mple", "mle"], [1, 3, 8], SPECIAL_LABEL),
    ],
    replicates=6,
    seed=5,
    claims=[
        Claim("@<u>More</u> is better.", [Check("sd", {"fields": 8}, {"fields": 3}, ["setting"], below=1)])
    ],
)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run_study(STUDY, tmp_path_factory.mktemp("study"), workers=1)


@pytest.fixture
def study_directory(results, tmp_path):
    """A copy of the output directory, which a test may modify."""
    return shutil.copytree(results.folder, tmp_path / "copy")


@pytest.fixture
def redraw_stub(monkeypatch):
    monkeypatch.setattr(runner, "redraw", lambda *_, **__: ((), None))


def test_incremental_estimates_match_independent_fits(results):
    estimators = {"mple": mrf.mple, "mgple2": lambda model, x: mrf.mgple(model, x, 2), "mle": mrf.mle}
    models = {setting.name: setting.model for setting in STUDY.settings}
    assert len(results.estimates) == 6 * 5 * 3
    for row in results.estimates.itertuples():
        model = models[row.setting]
        x = mrf.sample(model, 8, rng=create_replicate_rng(5, row.setting, row.replicate))[: row.fields]
        if row.status == "ok":
            assert row.estimate == pytest.approx(estimators[row.estimator](model, x).model.beta, abs=1e-7)
        else:
            assert np.isnan(row.estimate)
            with pytest.raises(mrf.NoEstimateError):
                estimators[row.estimator](model, x)


def test_incremental_mle_includes_known_external_field():
    model = mrf.Ising((4, 5), 0.3).with_field(0.5)
    plan = create_sampling_plan(Setting("a", model, ["mle"], [9]))
    result = run_replicate(ReplicateTask(plan, 0, 0, mrf.__version__))
    fit = mrf.mle(model, mrf.sample(model, 9, rng=create_replicate_rng(0, "a", 0)))
    assert result.estimates.item() == pytest.approx(fit.model.beta, abs=1e-7)


def test_random_streams_differ_by_seed_setting_and_replicate():
    keys = [(0, "a", 0), (1, "a", 0), (0, "b", 0), (0, "a", 1)]
    assert len({create_replicate_rng(*key).random() for key in keys}) == 4


def test_missing_estimates_are_counted_in_summary_figure_and_report(results):
    failure_count = (results.estimates["status"] == "no estimate").sum()
    assert results.summary["missing"].sum() == failure_count > 0
    tables = Tables.read(results.folder)
    assert sum(bar.get_width() for bar in figures.missing(tables).axes[0].patches) == failure_count
    assert f"{results.summary['missing'].max()} of 6" in results.report.read_text(encoding="utf-8")


def test_sd_figure_plots_standard_deviations_and_bound(results):
    ax = figures.curves(Tables.read(results.folder), SPECIAL_LABEL, "sd").axes[0]
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    block_estimates = results.estimates.query("estimator == 'mgple2'").groupby("fields")["estimate"]
    np.testing.assert_allclose(lines["2×2 MGPLE"], block_estimates.std())
    variance = mrf.kaufman((8, 8), 0.4, 0.4)[2].sum()
    np.testing.assert_allclose(lines["Cramér–Rao bound"], (variance * np.array([1, 3, 8])) ** -0.5)


def test_stored_image_equals_first_sampled_field(results):
    image = Tables.read(results.folder).pictures.to_dict("records")[0]
    expected = mrf.sample(STUDY.settings[0].model, 8, rng=create_replicate_rng(5, "0.40", 0))[0]
    np.testing.assert_array_equal(unpack(image), expected)


def test_labels_are_escaped_and_report_is_self_contained(results):
    text_nodes = []
    links = []

    class ReportParser(HTMLParser):
        def handle_data(self, data):
            text_nodes.append(data)

        def handle_starttag(self, tag, attributes):
            links.extend(value for name, value in attributes if name in ("src", "href"))

    ReportParser().feed(results.report.read_text(encoding="utf-8"))
    assert {SPECIAL_LABEL, STUDY.name, STUDY.claims[0].statement} <= set(text_nodes)
    assert all(link.startswith(("#", "data:image/png")) for link in links)
    assert sum(link.startswith("data:") for link in links) == len(results.figures) == 8
    assert set(results.figures) == set((results.folder / "figures").iterdir())
    for path in results.folder.glob("*.csv"):
        rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)


def test_tables_round_trip_exactly(results, tmp_path):
    pd.testing.assert_frame_equal(Tables.read(results.folder).summary, results.summary, check_exact=True)
    names = ["NA", "0.40", "'quoted'", "-1", " =x", 'a,"b"']
    write_table(tmp_path / "names.csv", pd.DataFrame({"setting": names}))
    assert read_table(tmp_path / "names.csv")["setting"].tolist() == names


def test_redraw_requires_only_summary_tables(results, study_directory, tmp_path):
    shutil.rmtree(study_directory / "replicates")
    (study_directory / "estimates.csv").unlink()
    redraw(study_directory, tmp_path / "redrawn")
    redrawn_files = read_files(tmp_path / "redrawn")
    assert len(redrawn_files) == 10
    assert redrawn_files.items() <= read_files(results.folder).items()


def test_output_records_version_seed_parameters_and_sampler(results):
    record = json.loads((results.folder / "study.json").read_bytes())
    assert (record["format"], record["mrftext"], record["seed"]) == (1, mrf.__version__, 5)
    assert record["settings"][1]["parameters"] == {"beta": 1.5}
    assert Tables.read(results.folder).settings["sampler"].str.endswith(", exact").all()


def test_resume_reruns_only_missing_and_corrupt_replicates(
    results, study_directory, monkeypatch, redraw_stub
):
    paths = sorted((study_directory / "replicates").iterdir())
    paths[1].unlink()
    paths[2].write_bytes(paths[2].read_bytes()[:-40])
    paths[9].write_bytes(b"")
    (study_directory / "summary.csv").unlink()
    (study_directory / ".mrftext-partial-0").write_text("truncated")
    rerun_indices = []

    def record_replicate(task):
        rerun_indices.append(task.replicate_index)
        return run_replicate(task)

    monkeypatch.setattr(runner, "run_replicate", record_replicate)
    run_study(STUDY, study_directory, workers=1)
    assert rerun_indices == [1, 2, 3]
    assert read_files(study_directory).keys() == read_files(results.folder).keys()
    for name in ("estimates.csv", "summary.csv", "efficiency.csv", "comparisons.csv"):
        assert (study_directory / name).read_bytes() == (results.folder / name).read_bytes()


def replace_model(model):
    """Return `STUDY` with `model` in its second setting."""
    return copy.replace(STUDY, settings=[STUDY.settings[0], copy.replace(STUDY.settings[1], model=model)])


@pytest.mark.parametrize(
    ("other_study", "message"),
    [
        (copy.replace(STUDY, seed=6), "seed: stored 5, requested 6"),
        (copy.replace(STUDY, replicates=7), "replicates"),
        (copy.replace(STUDY, settings=STUDY.settings[:1]), "number of settings"),
        (replace_model(mrf.Ising((3, 3), 1.5 + 1e-12)), "setting 2 parameters beta"),
        (replace_model(mrf.Ising((3, 3), 1.5).with_field(0.1)), "setting 2 structure"),
        (replace_model(mrf.Ising((3, 3), 1.5).given(np.where(np.eye(3), 1, np.nan))), "setting 2 structure"),
    ],
)
def test_different_study_raises_and_leaves_directory_unchanged(study_directory, other_study, message):
    expected_files = read_files(study_directory)
    with pytest.raises(FileExistsError, match=f"different study .*{message}"):
        run_study(other_study, study_directory)
    assert read_files(study_directory) == expected_files


def test_worker_version_mismatch_raises():
    with pytest.raises(OSError, match=r"a worker has mrftext .* runs on 0\.0"):
        run_replicate(ReplicateTask(create_sampling_plan(STUDY.settings[1]), 0, 0, "0.0"))


@pytest.mark.parametrize(
    ("record", "message"), [('{"format": 2}', "format 2"), ('{"format": 1}', "no package version")]
)
def test_unreadable_record_raises(study_directory, record, message):
    (study_directory / "study.json").write_text(record)
    with pytest.raises(ValueError, match=message):
        run_study(STUDY, study_directory)


def test_version_counts_match_stored_replicates(study_directory, monkeypatch, redraw_stub):
    def resume_study(version, deletion_pattern):
        for path in (study_directory / "replicates").glob(deletion_pattern):
            path.unlink()
        monkeypatch.setattr(mrf, "__version__", version)
        run_study(STUDY, study_directory, workers=1)
        return Tables.read(study_directory).record.get("replicates_by_version")

    original_version = mrf.__version__
    assert resume_study("98", "none") is None
    assert resume_study("98", "000-00001.npz") == {original_version: 11, "98": 1}
    assert resume_study("99", "*-00002.npz") == {original_version: 9, "98": 1, "99": 2}
    assert resume_study(original_version, "*-0000[12].npz") is None
    assert resume_study("99", "*.npz") == {"99": 12}
    html = redraw(study_directory)[1].read_text(encoding="utf-8")
    assert "with mrftext 99." in html
    assert "Mixed versions" not in html


def test_settings_table_lists_every_sampler(study_directory, redraw_stub):
    store = ResultStore(study_directory, STUDY)
    result = store.load_replicate(0, 3)
    store.save_replicate(0, 3, copy.replace(result, sampler=np.array("other, exact")))
    run_study(STUDY, study_directory, workers=1)
    assert Tables.read(study_directory).settings["sampler"][0] == f"{result.sampler}; other, exact"


def test_run_study_does_not_overwrite_unrelated_files(tmp_path):
    (tmp_path / "summary.csv").write_text("user data")
    with pytest.raises(FileExistsError, match=r"summary\.csv"):
        run_study(STUDY, tmp_path)
    with pytest.raises(NotADirectoryError):
        run_study(STUDY, tmp_path / "summary.csv")
    assert list(read_files(tmp_path).values()) == [b"user data"]


def test_concurrent_studies_cannot_share_directory(tmp_path):
    first_store = ResultStore(tmp_path, STUDY)
    second_store = ResultStore(tmp_path, copy.replace(STUDY, seed=6))
    first_store.initialise_directory()
    with pytest.raises(FileExistsError):
        second_store.initialise_directory()


def test_infeasible_study_raises_and_writes_no_files(tmp_path):
    for estimator in ("mgple20", "mle"):
        study = Study("infeasible", [Setting("large", mrf.Sisim((40, 40)), [estimator], [1])])
        with pytest.raises(ValueError, match=f"setting 'large' cannot use {estimator}"):
            run_study(study, tmp_path, workers=1)
    with pytest.raises(ValueError, match="fewer replicates"):
        run_study(STUDY, tmp_path, replicates=10**9)
    assert not read_files(tmp_path)


def test_report_is_written_when_all_estimates_are_missing(tmp_path):
    cycle_graph = mrf.Graph(np.roll(np.eye(5), 1, axis=0) + np.roll(np.eye(5), -1, axis=0))
    setting = Setting("frozen", mrf.Ising(cycle_graph, 30), ["mple"], [2], scored_fields=1)
    results = run_study(Study("degenerate", [setting], replicates=2), tmp_path, workers=1)
    assert results.summary["missing"].item() == 2
    assert results.summary[["sd", "bound"]].isna().all(axis=None)
    assert "2 of 2" in results.report.read_text(encoding="utf-8")
