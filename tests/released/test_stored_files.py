"""Study directories, a study specification and a private assignment from mrftext 0.1.0 still open.

Commit 8388511 wrote everything in ``fixtures/``; never regenerate it. ``finished_study`` lacks only its
figures and report, and ``interrupted_study`` was stopped after 10 of its 18 replicates.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import mrftext as mrf
from mrftext.course import check, load_assignment
from mrftext.experiments import Tables, load_study, redraw, run_study

FIXTURES = Path(__file__).parent / "fixtures"
SPECIFICATION = FIXTURES / "specification.toml"
#: Estimates are iterative, so they agree only to the solver's step tolerance.
ESTIMATE_TOLERANCE = 1e-6


def read_replicates(directory):
    return {path.name: path.read_bytes() for path in (directory / "replicates").iterdir()}


def read_report(path):
    return " ".join(path.read_text(encoding="utf-8").split())


def test_released_specification_loads():
    study = load_study(SPECIFICATION)
    assert (study.name, study.replicates, study.seed, len(study.claims)) == ("released", 6, 11, 1)
    assert [setting.model.params.to_dict() for setting in study.settings] == [
        {"beta": 0.5},
        {"alpha": 0.2, "beta_1": 0.4, "beta_2": -0.3},
        {"corner": 0.5},
    ]


def test_redraw_reads_finished_study(tmp_path):
    source = FIXTURES / "finished_study"
    figures, report = redraw(source, tmp_path)
    assert len(figures) == 7
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in figures)
    columns = ["statement", "verdict"]
    assert pd.read_csv(tmp_path / "claims.csv")[columns].equals(pd.read_csv(source / "claims.csv")[columns])
    assert "with mrftext 0.1.0." in read_report(report)
    assert "Mixed versions" not in read_report(report)


@pytest.mark.parametrize(
    ("name", "version_counts"), [("interrupted_study", {"0.1.0": 10, "99.0": 8}), ("finished_study", None)]
)
def test_study_resumes_under_another_version(name, version_counts, tmp_path, monkeypatch):
    directory = shutil.copytree(FIXTURES / name, tmp_path / name)
    monkeypatch.setattr(mrf, "__version__", "99.0")
    results = run_study(SPECIFICATION, directory, workers=1)

    assert len(read_replicates(directory)) == 18
    assert read_replicates(FIXTURES / name).items() <= read_replicates(directory).items()
    for table_name in ("estimates.csv", "summary.csv", "efficiency.csv"):
        expected = pd.read_csv(FIXTURES / "finished_study" / table_name)
        actual = pd.read_csv(directory / table_name)[expected.columns]
        pd.testing.assert_frame_equal(actual, expected, rtol=ESTIMATE_TOLERANCE, atol=ESTIMATE_TOLERANCE)

    record = Tables.read(directory).record
    assert record.pop("replicates_by_version", None) == version_counts
    assert record == json.loads((FIXTURES / name / "study.json").read_bytes())
    notice = "Of the 18 replicates in all, mrftext 0.1.0 computed 10 and mrftext 99.0 computed 8."
    assert (notice in read_report(results.report)) == (version_counts is not None)


@pytest.fixture
def assignment(tmp_path):
    # The fixtures end in .txt so that neither pytest nor ruff collects them.
    return load_assignment(shutil.copy(FIXTURES / "private_assignment.txt", tmp_path / "pairs.py"))


@pytest.mark.parametrize("kind", ["starter", "solution"])
def test_private_assignment_is_written_unchanged(assignment, kind, tmp_path):
    assignment.write(tmp_path / "written.py", solution=kind == "solution")
    expected = (FIXTURES / f"private_{kind}.txt").read_text(encoding="utf-8")
    assert (tmp_path / "written.py").read_text(encoding="utf-8") == expected


@pytest.mark.parametrize(("kind", "score"), [("starter", 0), ("solution", 5)])
def test_private_assignment_marks_stored_submission(assignment, kind, score, tmp_path):
    submission = shutil.copy(FIXTURES / f"private_{kind}.txt", tmp_path / "submission.py")
    report = check(assignment, submission, seed=1)
    assert (report.score, report.points, len(report.marks)) == (score, 5, 3)
