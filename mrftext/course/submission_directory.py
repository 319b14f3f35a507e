"""Group the files in a directory by student. The directory may be a learning platform's download."""

import re
import unicodedata
from pathlib import Path

from mrftext.course.submission import SUBMISSION_SUFFIX

_IGNORED_NAMES = {"__MACOSX", "__pycache__", "site-packages", "Thumbs.db", "desktop.ini"}
_MOODLE_NAME = re.compile(r"(.+?_\d+)_assignsubmission_")
_BLACKBOARD_NAME = re.compile(r"(.+?)_attempt_\d{4}(?:-\d\d){5}")
_CANVAS_NAME = re.compile(r"(?P<name>\D+?)_(?:(?i:late)_)?(?P<user>\d+)_(?P<upload>\d+)_")


def find_submissions(directory: Path) -> dict[str, list[Path]]:
    """Return the files that each student submitted. A gradebook in `directory` is ignored."""
    entries = [
        entry
        for entry in sorted(directory.iterdir())
        if not (_is_ignored(entry.name) or (entry.is_file() and entry.suffix.lower() in (".csv", ".xlsx")))
    ]
    canvas_students = _parse_canvas_students(entries)
    files_by_student: dict[str, list[Path]] = {}
    for entry in entries:
        student = _parse_platform_student(entry) or canvas_students.get(entry) or _get_default_student(entry)
        paths = sorted(entry.rglob("*")) if entry.is_dir() else [entry]
        files_by_student.setdefault(unicodedata.normalize("NFC", student), []).extend(
            path
            for path in paths
            if path.is_file() and not any(map(_is_ignored, path.relative_to(directory).parts))
        )
    return files_by_student


def validate_submission_directory(directory: Path, files_by_student: dict[str, list[Path]]) -> None:
    """Raise ValueError if `directory` has no submission, or if one subdirectory seems to contain them all."""
    submissions = [
        file for files in files_by_student.values() for file in files if SUBMISSION_SUFFIX.search(file.name)
    ]
    if not submissions:
        raise ValueError(f"{directory} contains no .py or .ipynb files; unpack any archives first")
    entry, *other_entries = {directory / file.relative_to(directory).parts[0] for file in submissions}
    if len(submissions) > 1 and not other_entries and not _parse_platform_student(entry):
        raise ValueError(
            f"all the submissions are in {entry}, which would be marked as one student; "
            "pass that directory if it contains the class, or use 'mrftext exercise check' for one student"
        )


def _parse_platform_student(entry: Path) -> str:
    """Return the student in a Moodle or Blackboard file name, or an empty string for any other name."""
    match = _MOODLE_NAME.match(entry.name) or _BLACKBOARD_NAME.match(entry.name)
    return match[1] if match else ""


def _parse_canvas_students(entries: list[Path]) -> dict[Path, str]:
    """Parse names of the form ``name_user_upload_file``, if all of `entries` are consistent with it.

    Without that condition, ``hw_2027_01_ada.py`` and ``hw_2027_02_bo.py`` would belong to one student.
    """
    matches = {
        entry: match for entry in entries if entry.is_file() and (match := _CANVAS_NAME.match(entry.name))
    }
    students = {entry: f"{match['name']}_{match['user']}" for entry, match in matches.items()}
    names = {match["name"] for match in matches.values()}
    user_ids = {match["user"] for match in matches.values()}
    upload_ids = {match["upload"] for match in matches.values()}
    is_consistent = (
        len(names) > 1 and len(user_ids) == len(set(students.values())) and len(upload_ids) == len(matches)
    )
    return students if is_consistent else {}


def _get_default_student(entry: Path) -> str:
    if entry.is_dir():
        return entry.name
    return SUBMISSION_SUFFIX.sub("", entry.name) if SUBMISSION_SUFFIX.search(entry.name) else entry.stem


def _is_ignored(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _IGNORED_NAMES
