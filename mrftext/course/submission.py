"""Read a student's script or notebook, in any common encoding and under any common file name."""

import json
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

MAX_FILE_BYTES = 100 * 2**20
#: The suffix of a script or a notebook. Browsers and Notepad may add a second suffix.
SUBMISSION_SUFFIX = re.compile(r"(?i)\.(py|ipynb)(\.txt|\.json)?$")

#: A cell magic whose body is not Python, such as ``%%bash``.
_NON_PYTHON_CELL = re.compile(r"\s*%%(?!(time|capture|prun)\b)")


def validate_submission_path(path: Path) -> None:
    """Raise ValueError unless `path` is a script or a notebook of at most `MAX_FILE_BYTES`."""
    if not SUBMISSION_SUFFIX.search(path.name) or path.is_dir():
        raise ValueError(f"{path} must be a script (.py) or a notebook (.ipynb)")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} exceeds the limit of {MAX_FILE_BYTES >> 20} MB; clear the notebook's outputs"
        )


def read_source(path: Path) -> str:
    """Return the text of `path`, with LF line endings."""
    data = path.read_bytes()
    # In a legacy encoding, non-ASCII characters are replaced. That is harmless in comments.
    text = data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig", "replace")
    return re.sub(r"\r+\n|\r", "\n", text)


def read_cells(path: Path) -> dict[str, str]:
    """Return a notebook's code cells, or a whole script, by name. The contents determine the format."""
    text = read_source(path)
    if not text.strip():
        raise ValueError(f"{path.name} is empty; has it been saved?")
    if "\0" in text or text.startswith(("%PDF", "<", r"{\rtf")):
        raise ValueError(f"{path.name} is not Python code or a notebook; save it again as .py or .ipynb")
    if not text.lstrip().startswith("{"):
        return {path.name: text}
    try:
        code_by_name = {
            f"cell {number}": "".join(cell["source"])
            for number, cell in enumerate(json.loads(text)["cells"], 1)
            if cell["cell_type"] == "code"
        }
    except ValueError, KeyError, TypeError:
        raise ValueError(f"{path.name} is a damaged notebook; save it again from Jupyter") from None
    return {name: code for name, code in code_by_name.items() if not _NON_PYTHON_CELL.match(code)}
