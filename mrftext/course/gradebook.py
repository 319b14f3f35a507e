"""Mark a directory of submissions, and write the gradebook."""

import csv
import errno
import io
import os
import tempfile
import unicodedata
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

lazy from openpyxl import Workbook

from mrftext._arguments import validate_integer
from mrftext._atomic import write_atomically
from mrftext._parallel import Job, count_available_cores
from mrftext.course.assignment import SOLUTION_LABEL_SUFFIX, Assignment, list_assignments, read_label
from mrftext.course.marking import Limits, Mark, Report, check, choose_seed
from mrftext.course.submission import MAX_FILE_BYTES, SUBMISSION_SUFFIX, read_source
from mrftext.course.submission_directory import find_submissions, validate_submission_directory
lazy from mrftext.files.spreadsheet_text import escape_spreadsheet_text

MAX_FILES_PER_STUDENT = 5

type Row = list[str | int]


class _StudentResult(NamedTuple):
    """The name and the report of a student's highest-scoring file, and the feedback on it."""

    file_name: str
    report: Report
    feedback: str


def grade(
    assignment: Assignment,
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    seed: int | None = None,
    limits: Limits | None = None,
    workers: int | None = None,
) -> dict[str, Report]:
    """Mark a class on the same inputs, and write a gradebook.

    Parameters
    ----------
    assignment : Assignment
        The assignment whose checks are run.
    folder : str or path
        A directory with a file or a subdirectory for each student. If a student has several files, the
        highest score counts.
    out : str or path
        A ``.csv`` or ``.xlsx`` file that does not exist yet.
    seed : int, optional
        Determines the inputs of the checks. By default, a new random seed. The gradebook records it.
    limits : Limits, optional
        By default, ``Limits()``.
    workers : int, optional
        The number of submissions that are marked concurrently. By default, the number of cores.

    Returns
    -------
    dict
        Each student's `Report`.
    """
    directory = Path(folder)
    output_path = Path(out)
    seed = choose_seed(seed)
    worker_count = count_available_cores() if workers is None else validate_integer("workers", workers, 1)
    _validate_output_path(output_path)
    files_by_student = find_submissions(directory)
    validate_submission_directory(directory, files_by_student)
    _verify_solution(assignment, seed, limits)

    def mark_student(files: list[Path]) -> _StudentResult:
        selected_files, is_published_solution = _select_submission_files(assignment, files)
        reports = {file: check(assignment, file, seed=seed, limits=limits) for file in selected_files}
        if not reports:
            file_names = ", ".join(file.name for file in files[:MAX_FILES_PER_STUDENT]) or "nothing"
            hint = f"No readable .py or .ipynb file of at most {MAX_FILE_BYTES >> 20} MB. Found {file_names}."
            marks = tuple(Mark(part.name, part.points, hint) for part in assignment.parts)
            return _StudentResult("", Report(marks, seed), hint)
        best_file = max(reports, key=lambda file: reports[file].score)
        report = reports[best_file]
        feedback = _format_feedback(report)
        if is_published_solution:
            feedback += " This file began as the published solution."
        if len(reports) > 1:
            feedback += f" This was the best of {len(reports)} files."
        label = read_label(read_source(best_file))
        if label != assignment.name and label in list_assignments() and not report.score:
            feedback += f" This file is from the assignment {label}."
        return _StudentResult(best_file.relative_to(directory).as_posix(), report, feedback)

    results = {}
    # Threads suffice, because each one only waits for a worker process.
    with Job("marking", len(files_by_student)) as job, ThreadPool(worker_count) as pool:
        for student, result in zip(files_by_student, pool.imap(mark_student, files_by_student.values())):
            results[student] = result
            job.report_progress(1)
    part_names = [part.name for part in assignment.parts]
    rows: list[Row] = [["student", "file", *part_names, "total", "out of", "seed", "feedback"]]
    for student, (file_name, report, feedback) in results.items():
        scores = [mark.score for mark in report.marks]
        rows.append([student, file_name, *scores, report.score, report.points, _format_seed(seed), feedback])
    write_gradebook(rows, output_path)
    return {student: result.report for student, result in results.items()}


def write_gradebook(rows: list[Row], path: Path) -> None:
    """Write `rows` to a new file, so that a spreadsheet imports every string as text."""
    rows = [[_replace_unprintable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    contents = _encode_csv(rows) if path.suffix.lower() == ".csv" else _encode_workbook(rows)
    write_atomically(path, contents, overwrite=False)


def _encode_csv(rows: list[Row]) -> bytes:
    buffer = io.StringIO(newline="")
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow(escape_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row)
    return buffer.getvalue().encode("utf-8-sig")  # Excel needs the byte order mark


def _encode_workbook(rows: list[Row]) -> bytes:
    workbook = Workbook()
    sheet = workbook.worksheets[0]
    for row in rows:
        sheet.append(row)
        for cell in sheet[sheet.max_row]:
            if isinstance(cell.value, str):
                cell.data_type = "s"
                cell.number_format = "@"
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def _validate_output_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"the gradebook must be a .csv or .xlsx file, not {path}")
    if os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, "the gradebook exists already; choose another name", str(path))
    if not os.access(path.absolute().parent, os.W_OK):
        raise ValueError(f"cannot write in {path.parent}; the directory must exist and be writable")


def _verify_solution(assignment: Assignment, seed: int, limits: Limits | None) -> None:
    """Raise ValueError if the assignment's own solution fails with `seed` and `limits`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "solution.py")
        assignment.write(path, solution=True)
        for mark in check(assignment, path, seed=seed, limits=limits).marks:
            if mark.hint:
                raise ValueError(
                    f"no submission was marked, because the solution itself fails {mark.part}: {mark.hint}"
                )


def _select_submission_files(assignment: Assignment, files: list[Path]) -> tuple[list[Path], bool]:
    """Return the `files` to mark, and whether they are labelled as the published solution.

    Files that define a part are preferred, and among them those without the solution's label.
    """
    ranks = {}
    part_counts = {}
    for file in files:
        if (
            SUBMISSION_SUFFIX.search(file.name)
            and os.access(file, os.R_OK)
            and file.stat().st_size <= MAX_FILE_BYTES
        ):
            text = read_source(file)
            part_counts[file] = sum(f"def {part.name}" in text for part in assignment.parts)
            ranks[file] = (not part_counts[file], SOLUTION_LABEL_SUFFIX in text)
    best_rank = min(ranks.values(), default=(True, False))
    _, is_published_solution = best_rank
    candidates = [file for file, rank in ranks.items() if rank == best_rank]
    candidates.sort(key=lambda file: (-part_counts[file], -file.stat().st_mtime))
    return candidates[:MAX_FILES_PER_STUDENT], is_published_solution


def _format_feedback(report: Report) -> str:
    part_names_by_hint: dict[str, list[str]] = {}
    for mark in report.marks:
        if mark.hint:
            part_names_by_hint.setdefault(mark.hint, []).append(mark.part)
    entries = [f"{', '.join(names)}: {hint}" for hint, names in part_names_by_hint.items()]
    return " | ".join(entries) or "All correct."


def _format_seed(seed: int) -> str | int:
    return seed if seed < 10**11 else str(seed)  # a spreadsheet would round a larger number


def _replace_unprintable(text: str) -> str:
    normalised_text = unicodedata.normalize("NFC", text)
    return "".join(character if character.isprintable() else " " for character in normalised_text)
