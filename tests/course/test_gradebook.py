"""Marking a class, and writing the gradebook as CSV or as a workbook."""

import csv
import os
import re

import openpyxl
import pytest
from course_example import (
    ASSIGNMENT_SOURCE,
    BUSY_LOOP_CODE,
    CORRECT_SUBMISSION,
    LARGE_ALLOCATION_CODE,
    LIMITS,
    OUTPUT_FLOOD_CODE,
    build_notebook,
    inject_fault,
    load_pairs_assignment,
)

from mrftext.course import grade, load_assignment
from mrftext.course.gradebook import _select_submission_files, write_gradebook
from mrftext.course.submission_directory import find_submissions

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1", "a;=1+1", 'a";=1', "a\n=1", "a\r=1"]
CONVERTIBLE_TEXTS = ["007", "1e5", "12345678901234567", "1/2", "TRUE", "Mar 1", "SEPT2"]


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return directory


def read_gradebook(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


@pytest.mark.slow
def test_grade_isolates_failures_between_students(tmp_path):
    files = {
        "Åse Ødegård_17_assignsubmission_file_/pairs (1).ipynb": build_notebook(CORRECT_SUBMISSION),
        "best/draft.py": inject_fault("return 0"),
        "best/final.py": CORRECT_SUBMISSION,
        "exits.py": inject_fault("import os\nos._exit(0)"),
        "hangs.py": inject_fault(BUSY_LOOP_CODE),
        "allocates.py": inject_fault(LARGE_ALLOCATION_CODE),
        "prints.py": inject_fault(OUTPUT_FLOOD_CODE),
        "syntax.py": inject_fault("if"),
        "=1+1.py": inject_fault("raise Exception('a;=1+1')"),
        "damaged.ipynb": "{",
        "zipped.zip": "PK",
    }
    directory = write_files(tmp_path / "class", files)
    load_pairs_assignment().write(directory / "starter.py")
    load_assignment("cftp").write(directory / "mixed up.py")
    load_pairs_assignment().write(directory / "copied.ipynb", solution=True)
    paths_before = sorted(directory.rglob("*"))
    reports = grade(
        load_pairs_assignment(), directory, tmp_path / "grades.csv", seed=5, limits=LIMITS, workers=2
    )
    rows = read_gradebook(tmp_path / "grades.csv")
    expected = {
        "Åse Ødegård_17": (5, "All correct."),
        "best": (5, "All correct. This was the best of 2 files."),
        "mixed up": (0, "from the assignment cftp"),
        "copied": (5, "began as the published solution"),
        "exits": (4, "log_q: Python exited"),
        "hangs": (4, "time limit"),
        "allocates": (4, "memory"),
        "prints": (4, "time limit"),
        "syntax": (4, "syntax.py, line 8"),
        "'=1+1": (4, "a;'=1+1"),
        "damaged": (0, "damaged notebook"),
        "zipped": (0, "Found zipped.zip"),
        "starter": (0, "agreements, log_q, redraw: Not attempted yet."),
    }
    assert set(rows) == set(expected)
    for student, (total, expected_feedback) in expected.items():
        assert int(rows[student]["total"]) == reports[student.lstrip("'")].score == total
        assert expected_feedback in rows[student]["feedback"]
    assert list(rows["best"].values())[:-1] == ["best", "best/final.py", "2", "1", "2", "5", "5", "5"]
    assert sorted(directory.rglob("*")) == paths_before


def test_find_submissions_ignores_system_files(tmp_path):
    submitted_names = ["a.smith.py", "a.smith.pdf", "bo/week 2/work.IPYNB", "cy.py.txt", "di.zip"]
    ignored_names = [
        ".DS_Store",
        "Thumbs.db",
        "__MACOSX/bo/._parallel.py",
        "bo/.ipynb_checkpoints/w.ipynb",
        "old.csv",
    ]
    write_files(
        tmp_path, dict.fromkeys([*submitted_names, *ignored_names, "bo/venv/Lib/site-packages/x.py"], "")
    )
    (tmp_path / "eve").mkdir()
    assert {name: [file.name for file in files] for name, files in find_submissions(tmp_path).items()} == {
        "a.smith": ["a.smith.pdf", "a.smith.py"],
        "bo": ["work.IPYNB"],
        "cy": ["cy.py.txt"],
        "di": ["di.zip"],
        "eve": [],
    }


@pytest.mark.parametrize(
    "students",
    [
        {
            "Zoë Li_12": [
                "Zoë Li_12_assignsubmission_file_/a.py",
                "Zoë Li_12_assignsubmission_onlinetext_/t.html",
            ],
            "Zoë Li_13": ["Zoë Li_13_assignsubmission_file_a.py", "Zoë Li_13_assignsubmission_file_b.pdf"],
        },
        {
            "Lab 1_jd12": [
                "Lab 1_jd12_attempt_2027-01-04-10-00-00.txt",
                "Lab 1_jd12_attempt_2027-01-05-09-00-00_a.py",
            ],
            "Lab 1_j_d": ["Lab 1_j_d_attempt_2027-01-04-10-00-00_a.py"],
        },
        {
            "lichen_101": ["lichen_101_9001_a.py", "lichen_101_9002_b.pdf", "lichen_LATE_101_9005_a-1.py"],
            "lichen_102": ["lichen_102_9003_a.py"],
            "o_brien_103": ["o_brien_late_103_9004_1_2_a.py"],
        },
        {"Zoë": ["Zoë.py", "Zoe\u0308.pdf"]},
        # These names resemble Canvas's, but belong to different students.
        {name: [f"{name}.py"] for name in ["hw_2027_01_ada", "hw_2027_02_bo", "work", "work (1)"]},
        {name: [f"{name}.py"] for name in ["hw_2027_01_ada", "hw_2027_02_bo", "lab_2027_03_cy"]},
        {name: [f"{name}.py"] for name in ["hw_1_7_ada", "hw_1_7_bo", "lab_2_8_cy"]},
    ],
)
def test_find_submissions_groups_platform_files_by_student(students, tmp_path):
    write_files(tmp_path, {name: "" for names in students.values() for name in names})
    assert {name: len(files) for name, files in find_submissions(tmp_path).items()} == {
        name: len(files) for name, files in students.items()
    }


def test_file_selection_prefers_own_file_to_published_solution(tmp_path):
    write_files(tmp_path, {"plots.py": "import matplotlib"})
    load_pairs_assignment().write(tmp_path / "solution.py", solution=True)
    assert _select_submission_files(load_pairs_assignment(), list(tmp_path.iterdir())) == (
        [tmp_path / "solution.py"],
        True,
    )
    load_pairs_assignment().write(tmp_path / "mine.ipynb")
    assert _select_submission_files(load_pairs_assignment(), list(tmp_path.iterdir())) == (
        [tmp_path / "mine.ipynb"],
        False,
    )


def test_file_selection_keeps_newest_files(tmp_path):
    files = [tmp_path / f"{k}.py" for k in range(7)]
    for age, file in enumerate(files):
        file.write_text(CORRECT_SUBMISSION, encoding="utf-16")
        os.utime(file, (10**9, 10**9 - 10 * age))
    assert _select_submission_files(load_pairs_assignment(), files[::-1])[0] == files[:5]


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_csv_gradebook_escapes_formulas(delimiter, tmp_path):
    write_gradebook([["x", text, 3] for text in FORMULAS], tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file, delimiter=delimiter))
    assert len(rows) == len(FORMULAS)
    assert not [cell for row in rows for cell in row if re.match(r'[\s"]*[-=+@＝]', cell)]


def test_csv_gradebook_escapes_numbers_and_dates(tmp_path):
    names = ["Åse", "Mark", "May Li", "O'Neil", 'a "b", c', "李"]
    write_gradebook(
        [["student", "total"], *([text, 3] for text in CONVERTIBLE_TEXTS + names)], tmp_path / "a.csv"
    )
    assert list(read_gradebook(tmp_path / "a.csv")) == [f"'{text}" for text in CONVERTIBLE_TEXTS] + names
    assert (tmp_path / "a.csv").read_bytes().startswith(b'\xef\xbb\xbf"student","total"\r\n"\'007",3\r\n')


def test_workbook_stores_strings_as_text_cells(tmp_path):
    texts = ["=1+1", "#N/A", *CONVERTIBLE_TEXTS]
    write_gradebook([[text, 3] for text in [*texts, "bell\a\udcff"]], tmp_path / "a.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows)
    assert [name.value for name, _ in rows] == [*texts, "bell  "]
    assert {(name.data_type, score.value) for name, score in rows} == {("s", 3)}


@pytest.mark.parametrize(
    ("directory", "out", "expected_message"),
    [
        ("class", "old.csv", "exists already"),
        ("class", "new.txt", r"\.csv or \.xlsx"),
        ("class", "absent/new.csv", "cannot write"),
        ("zipped", "new.csv", "unpack"),
        ("wrapped", "new.csv", "download, which would be marked as one student"),
        ("absent", "new.csv", "absent"),
    ],
)
def test_grade_rejects_invalid_paths(directory, out, expected_message, tmp_path):
    write_files(tmp_path, {"class/a.py": CORRECT_SUBMISSION, "zipped/all.zip": "PK", "old.csv": "kept"})
    write_files(
        tmp_path / "wrapped",
        {"download.zip": "PK", "download/ann/a.py": CORRECT_SUBMISSION, "download/bo.py": CORRECT_SUBMISSION},
    )
    with pytest.raises((ValueError, OSError), match=expected_message):
        grade(load_pairs_assignment(), tmp_path / directory, tmp_path / out)
    assert (tmp_path / "old.csv").read_text() == "kept"
    assert not list(tmp_path.glob("new*"))


def test_grade_raises_if_solution_fails_checks(tmp_path):
    write_files(
        tmp_path,
        {
            "class/a.py": CORRECT_SUBMISSION,
            "broken.py": ASSIGNMENT_SOURCE.replace("beta * agreements", "agreements"),
        },
    )
    with pytest.raises(ValueError, match="solution itself fails log_q"):
        grade(
            load_assignment(tmp_path / "broken.py"), tmp_path / "class", tmp_path / "new.csv", limits=LIMITS
        )
    assert not (tmp_path / "new.csv").exists()
