"""``mrftext exercise``, and the format of an assignment's source."""

import csv
import re
from pathlib import Path

import jupytext
import nbformat
import pytest
from course_example import ASSIGNMENT_SOURCE, CORRECT_SUBMISSION

from mrftext.cli import main
from mrftext.course import detect_assignment, list_assignments, load_assignment
from mrftext.course.submission import read_source

GUIDES_DIRECTORY = Path(__file__).parents[2] / "docs" / "guides"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """A function that runs a command in an empty directory, checks its exit status and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, status=0):
        exit_status = main(["exercise", *command.split()])
        output = capsys.readouterr()
        assert exit_status == status, output
        return output.out + output.err

    return run_command


def write_file(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")


def test_list_output_matches_guide(run_command):
    lines = run_command("list").splitlines()
    assert [line.split()[:2] for line in lines] == [[str(k), n] for k, n in enumerate(list_assignments(), 1)]
    guide = (GUIDES_DIRECTORY / "assignments.rst").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^(\d)\. ``(\w+)``", guide) == [tuple(line.split()[:2]) for line in lines]


def test_check_output_matches_guide(run_command):
    assert "Wrote gibbs.py" in run_command("start gibbs")
    answer = """z = np.pad(2 * x - 1, 1)
    return alpha + 2 * beta * (z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:])"""
    starter = Path("gibbs.py").read_text(encoding="utf-8")
    write_file("gibbs.py", starter.replace("raise NotImplementedError", answer, 1))
    guide = (GUIDES_DIRECTORY / "assignments.rst").read_text(encoding="utf-8")
    assert " ".join(run_command("check gibbs.py --seed 1", status=1).split()) in " ".join(guide.split())


def test_renamed_solution_scores_full_marks(run_command):
    run_command("solution 1 --notebook")
    Path("enumeration_solution.ipynb").rename("final(2).ipynb.json")
    assert run_command("check final(2).ipynb.json").endswith("Total: 20/20\n")


@pytest.mark.parametrize("command", ["start 2", "start 3 --out gibbs.py", "solution 2 --out gibbs.py"])
def test_existing_file_is_not_overwritten(command, run_command):
    write_file("gibbs.py", "hours of work")
    assert "already exists" in run_command(command, status=1)
    assert Path("gibbs.py").read_text() == "hours of work"


@pytest.mark.parametrize("name", list_assignments())
def test_script_and_notebook_have_same_cells(name, run_command):
    run_command(f"start {name}")
    run_command(f"start {name} --notebook")
    notebook = nbformat.read(f"{name}.ipynb", 4)
    nbformat.validate(notebook)
    assert [cell.source for cell in notebook.cells] == [
        cell.source for cell in jupytext.read(f"{name}.py").cells
    ]
    assert detect_assignment(f"{name}.ipynb").name == name
    assert read_source(Path(f"{name}.py")) == Path(f"{name}.py").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "status", "expected_message"),
    [
        ("start gibs", 1, "no assignment 'gibs'; use enumeration, gibbs"),
        ("start 9", 1, "no assignment"),
        ("start 1 --out work.txt", 1, "must end in .py or .ipynb"),
        ("start 1 --notebook --out work.py", 2, "ends in .ipynb"),
        ("start 1 --out absent/work.py", 1, "No such file"),
        ("start bare.py --out work.py", 1, "not an assignment"),
        ("check absent.py", 1, "absent.py"),
        ("check gibbs", 1, "must be a script"),
        ("check bare.py", 1, "say which with --assignment"),
        ("check bare.py --assignment 1 --seconds 0", 1, "seconds must be positive"),
        ("check bare.py --assignment 1 --seed -1", 2, "--seed"),
        ("grade 1 absent", 1, "absent"),
    ],
)
def test_invalid_command_prints_one_line_error(command, status, expected_message, run_command):
    write_file("bare.py", CORRECT_SUBMISSION)
    [line] = run_command(command, status).splitlines()
    assert expected_message in line
    assert [path.name for path in Path().iterdir()] == ["bare.py"]


def test_check_reports_empty_file(run_command):
    write_file("work.py", "")
    assert "is empty" in run_command("check work.py", status=1)


def test_private_assignment_is_started_and_graded(run_command):
    write_file("private/pairs.py", ASSIGNMENT_SOURCE)
    write_file("class/ann.py", CORRECT_SUBMISSION)
    run_command("start private/pairs.py --out class/bob.ipynb")
    assert not re.search("SOLUTION|compare|return np", Path("class/bob.ipynb").read_text(encoding="utf-8"))
    assert "Mean 2.5/5; 1 scored nothing" in run_command("grade private/pairs.py class --seed 42 --workers 1")
    with Path("pairs-grades.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["student"], row["total"], row["seed"]) for row in csv.DictReader(file)]
    assert rows == [("ann", "5", "42"), ("bob", "0", "42")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    ", "\t"),
        (r"# (BEGIN|END)", r"### \1"),
        ("SOLUTION", "solution:"),
        ("SOLUTION", "SOLUTION (2 points)"),
    ],
)
def test_starter_omits_solution_with_variant_markers(old, new, run_command):
    write_file("pairs.py", re.sub(old, new, ASSIGNMENT_SOURCE))
    run_command("start pairs.py --out work.py")
    text = Path("work.py").read_text(encoding="utf-8")
    assert "    return" not in text.expandtabs(4)
    assert text.count("raise NotImplementedError") == 3


def test_start_rejects_unmarked_solution(run_command):
    write_file("pairs.py", re.sub(r" *# \w+ SOLUTION\n", "", ASSIGNMENT_SOURCE, count=2))
    assert "contain the solution of agreements" in run_command("start pairs.py --out work.py", status=1)
    assert not Path("work.py").exists()


def test_private_assignment_with_bundled_name_is_not_detected_as_bundled(run_command):
    write_file("private/gibbs.py", ASSIGNMENT_SOURCE)
    run_command("start private/gibbs.py")
    assert "private assignment" in run_command("check gibbs.py", status=1)


def test_check_accepts_source_without_solutions(run_command):
    write_file(
        "pairs.py",
        re.sub(r"(?s)# BEGIN SOLUTION.*?# END SOLUTION", "raise NotImplementedError", ASSIGNMENT_SOURCE),
    )
    write_file("work.py", CORRECT_SUBMISSION)
    assert "Total: 5/5" in run_command("check work.py --assignment pairs.py")


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("    # END SOLUTION\n", "", "do not pair up"),
        ("# BEGIN SOLUTION", "# BEGIN SOLUTON", "do not pair up"),
        ('@part("log_q"', '@part("redraw"', "same name"),
        ("points=1", "points=0", "points"),
        ("def check_log_q(answer, rng):", "def check_log_q(answer, rng)", "SyntaxError"),
        (' tags=["checks"]', "", "not an assignment"),
        ('@part("redraw"', '# %%\n@part("redraw"', "check_redraw would be handed out"),
        ("def check_log_q", "def check_agreements", "check_agreements is taken"),
        ("def check_log_q", "def log_q", "log_q is taken"),
        ('@part("log_q"', '@part("logq"', "logq, but no function"),
    ],
)
def test_load_assignment_rejects_invalid_source(old, new, expected_message, tmp_path):
    write_file(tmp_path / "pairs.py", ASSIGNMENT_SOURCE.replace(old, new, 1))
    with pytest.raises(ValueError, match=expected_message):
        load_assignment(tmp_path / "pairs.py")
