"""The command ``mrftext exercise`` and its subcommands."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mrftext.cli.console import print_text
from mrftext.cli.options import UsageError, WorkersOption
lazy from mrftext import course

app = typer.Typer(help="Start, check and mark the assignments.")

_NAME_HELP = "An assignment's name or number, or the path of a private one's source."
NameArgument = Annotated[str, Argument(metavar="NAME", help=_NAME_HELP)]
OutputOption = Annotated[Path | None, Option("--out", metavar="FILE", help="A new .py or .ipynb file.")]
NotebookOption = Annotated[bool, Option("--notebook", help="Write a Jupyter notebook, not a script.")]
SeedOption = Annotated[
    int | None, Option(min=0, metavar="S", help="Fixes the checks' inputs. By default, new.")
]
SecondsOption = Annotated[float, Option(metavar="T", help="The processor time for each part.")]
MegabytesOption = Annotated[int, Option(metavar="M", help="The memory for each submission.")]


@app.command("list")
def list_assignments() -> None:
    """List the assignments."""
    for number, name in enumerate(course.list_assignments(), 1):
        print_text(f"{number:2}  {name:17} {course.load_assignment(name).title}")


@app.command("start")
def start_assignment(
    name: NameArgument, output_path: OutputOption = None, is_notebook: NotebookOption = False
) -> None:
    """Write an assignment to a new file, for you to fill in."""
    path = _write_assignment(name, output_path, is_notebook, is_solution=False)
    print_text(f"Wrote {path}. Fill it in, and mark it with 'mrftext exercise check'.")


@app.command("check")
def check_submission(
    submission_path: Annotated[Path, Argument(metavar="FILE", help="Your script or notebook.")],
    name: Annotated[
        str | None, Option("--assignment", metavar="NAME", help=f"{_NAME_HELP} By default the file's.")
    ] = None,
    seed: SeedOption = None,
    seconds: SecondsOption = 15,
    megabytes: MegabytesOption = 2048,
) -> None:
    """Score each part of your work, with a hint for each that fails. Exits with 1 below full marks."""
    submission_path = submission_path.expanduser()
    assignment = course.detect_assignment(submission_path) if name is None else course.load_assignment(name)
    report = course.check(assignment, submission_path, seed=seed, limits=course.Limits(seconds, megabytes))
    print_text(f"{assignment.title} (seed {report.seed})")
    for mark in report.marks:
        print_text(f"  {mark.score}/{mark.points}  {mark.part}")
        if mark.hint:
            print_text(textwrap.indent(textwrap.fill(mark.hint, 64), " " * 7))
    print_text(f"Total: {report.score}/{report.points}")
    raise typer.Exit(int(report.score < report.points))


@app.command("solution")
def write_solution(
    name: NameArgument, output_path: OutputOption = None, is_notebook: NotebookOption = False
) -> None:
    """Write an assignment's worked solution to a new file."""
    print_text(f"Wrote {_write_assignment(name, output_path, is_notebook, is_solution=True)}.")


@app.command("grade")
def grade_submissions(
    name: NameArgument,
    submission_directory: Annotated[
        Path, Argument(metavar="FOLDER", help="Contains a file or a directory for each student.")
    ],
    output_path: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="A new .csv or .xlsx file. By default NAME-grades.csv."),
    ] = None,
    seed: SeedOption = None,
    seconds: SecondsOption = 15,
    megabytes: MegabytesOption = 2048,
    workers: WorkersOption = None,
) -> None:
    """Mark a class into a gradebook. This runs the students' code as you: it is not a sandbox."""
    assignment = course.load_assignment(name)
    output_path = (output_path or Path(f"{assignment.name}-grades.csv")).expanduser()
    limits = course.Limits(seconds, megabytes)
    submission_directory = submission_directory.expanduser()
    reports = course.grade(
        assignment, submission_directory, output_path, seed=seed, limits=limits, workers=workers
    )
    scores = [report.score for report in reports.values()]
    print_text(f"Marked {len(scores)} with seed {next(iter(reports.values())).seed}.")
    print_text(f"Mean {sum(scores) / len(scores):.1f}/{assignment.points}; {scores.count(0)} scored nothing.")
    print_text(f"Gradebook: {output_path}")


def _write_assignment(name: str, output_path: Path | None, is_notebook: bool, *, is_solution: bool) -> Path:
    """Write the assignment `name`, or its solution, to a new file, and return the path."""
    if is_notebook and output_path and output_path.suffix.lower() != ".ipynb":
        raise UsageError(f"--notebook requires an --out that ends in .ipynb, not {output_path}")
    assignment = course.load_assignment(name)
    default_name = f"{assignment.name}{'_solution' * is_solution}{'.ipynb' if is_notebook else '.py'}"
    path = (output_path or Path(default_name)).expanduser()
    try:
        assignment.write(path, solution=is_solution)
    except FileExistsError:
        raise ValueError(f"{path} already exists; specify a new file with --out") from None
    return path
