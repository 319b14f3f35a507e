"""Parse an assignment's source, and write its starter and its solution.

The source is a script in jupytext's percent format. Cells tagged ``checks`` are omitted from both outputs.
The starter also omits the text between ``BEGIN SOLUTION`` and ``END SOLUTION``.
"""

import ast
import re
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import NamedTuple

lazy import jupytext
lazy from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from mrftext._atomic import write_atomically
from mrftext.course.checks import Part
from mrftext.course.program import Program
from mrftext.course.submission import read_source, validate_submission_path

#: Follows the label in a file that was written as the solution.
SOLUTION_LABEL_SUFFIX = " (the published solution)"

_LABEL_PREFIX = "# mrftext assignment: "
# An unmatched marker would leave the solution in the starter, so accept any case, indentation or punctuation.
_MARKER_TEMPLATE = r"[^\w\n]*({})[ \t]+SOLUTION\b.*"
_MARKER_LINE = re.compile("(?im)^" + _MARKER_TEMPLATE.format("BEGIN|END"))
_SOLUTION_BLOCK = re.compile(
    rf"(?im)^(?P<indent>[ \t]*){_MARKER_TEMPLATE.format('BEGIN')}\n"
    rf"(?P<body>(?s:.*?))^{_MARKER_TEMPLATE.format('END')}"
)
_JUPYTER_KERNEL_SPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}


class Cell(NamedTuple):
    """A cell of a source, whose `kind` is "markdown", "code" or "checks"."""

    kind: str
    text: str


@dataclass(frozen=True, repr=False)
class Assignment:
    """An assignment, as `load_assignment` returns it.

    Parameters
    ----------
    name : str
        The name of a bundled assignment, or the stem of a private assignment's file name.
    path : str
        The absolute path of the source.
    cells : tuple
        The kind and the text of each cell of the source.
    """

    name: str
    path: str
    cells: tuple[Cell, ...]

    def __repr__(self) -> str:
        return f"<Assignment {self.name}: {self.title}>"

    @property
    def title(self) -> str:
        """The first heading."""
        text = "\n".join(cell.text for cell in self.cells if cell.kind == "markdown")
        heading = re.search(r"(?m)^# +(.+)", text)
        return heading[1] if heading else self.name

    @cached_property
    def program(self) -> Program:
        """The code of the solution and the checks."""
        code_by_name = {
            f"{Path(self.path).name}, cell {number}": cell.text
            for number, cell in enumerate(self.cells, 1)
            if cell.kind != "markdown"
        }
        return Program(code_by_name, self.path)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """The parts that are marked, in order."""
        if self.program.syntax_errors:
            raise ValueError(self.program.syntax_errors[0][1])
        checks = self._parse_cells("checks")
        code = self._parse_cells("code")
        namespace = self.program.load_names(name for each in checks.statements for name in each.writes)
        for error in self.program.load_errors:
            raise ValueError(f"the checks in {self.path} do not load: {error!r}") from error
        parts = tuple(value for value in namespace.values() if isinstance(value, Part))
        if not parts:
            raise ValueError(f'{self.path} is not an assignment: it has no @part in a cell tagged "checks"')
        if len({part.name for part in parts}) < len(parts):
            raise ValueError(f"{self.path} has two parts with the same name")
        if untagged_names := _find_check_names(code):
            raise ValueError(f'{self.path}: {untagged_names[0]} would be handed out; tag its cell "checks"')
        names = _find_check_names(checks) + [part.name for part in parts]
        if duplicate_names := [name for name in names if names.count(name) > 1]:
            raise ValueError(
                f"{self.path}: each check needs a unique name, but {duplicate_names[0]} is taken"
            )
        for part in parts:
            if not any(part.name in statement.writes for statement in code.statements):
                raise ValueError(f"{self.path} has a check for {part.name}, but no function of that name")
        return parts

    @property
    def points(self) -> int:
        """The maximum score."""
        return sum(part.points for part in self.parts)

    def write(self, path: str | PathLike[str], *, solution: bool = False) -> None:
        """Write the starter or the solution to a new file.

        Parameters
        ----------
        path : str or path
            A file that does not exist yet. The suffix ``.py`` selects a script, and ``.ipynb`` a notebook.
        solution : bool
            Whether to write the solution instead of the starter.
        """
        path = Path(path)
        if path.suffix.lower() not in (".py", ".ipynb"):
            raise ValueError(f"the name {path} must end in .py or .ipynb")
        if not solution:
            self._validate_starter()
        cells = [
            (new_code_cell if cell.kind == "code" else new_markdown_cell)(_render_cell(cell, solution))
            for cell in self.cells
            if cell.kind != "checks"
        ]
        first_code_cell = next(cell for cell in cells if cell.cell_type == "code")
        # A private assignment named "gibbs" must not be marked with the bundled assignment's checks.
        label = self.name if Path(self.path) in _find_bundled_sources().values() else f"private/{self.name}"
        if solution:
            label += SOLUTION_LABEL_SUFFIX
        first_code_cell.source = f"{_LABEL_PREFIX}{label}\n{first_code_cell.source}"
        if path.suffix.lower() == ".ipynb":
            notebook = new_notebook(cells=cells, metadata={"kernelspec": _JUPYTER_KERNEL_SPEC})
            text = jupytext.writes(notebook, "ipynb")
        else:
            notebook = new_notebook(cells=cells, metadata={"jupytext": {"notebook_metadata_filter": "-all"}})
            text = jupytext.writes(notebook, "py:percent")
        write_atomically(path, text.encode(), overwrite=False)

    def _parse_cells(self, kind: str, *, is_solution: bool = True) -> Program:
        """Return the code in the cells of one `kind`, as it is in the solution or in the starter."""
        texts = [_render_cell(cell, is_solution) for cell in self.cells if cell.kind == kind]
        return Program({str(index): text for index, text in enumerate(texts)})

    def _validate_starter(self) -> None:
        """Raise ValueError if a part has the same implementation in the starter as in the solution."""
        solution_texts = {ast.unparse(statement.node) for statement in self._parse_cells("code").statements}
        for statement in self._parse_cells("code", is_solution=False).statements:
            text = ast.unparse(statement.node)
            for name in statement.definitions.intersection(part.name for part in self.parts):
                if text in solution_texts and "NotImplementedError" not in text:
                    raise ValueError(
                        f"{self.path}: the starter would contain the solution of {name}; "
                        "put its body between # BEGIN SOLUTION and # END SOLUTION"
                    )


def list_assignments() -> list[str]:
    """Return the names of the assignments that are bundled with mrftext, in the order of the course.

    Returns
    -------
    list of str

    Examples
    --------
    >>> from mrftext.course import list_assignments
    >>> list_assignments()[:3]
    ['enumeration', 'gibbs', 'cftp']
    """
    return list(_find_bundled_sources())


def load_assignment(which: str | PathLike[str]) -> Assignment:
    """Load a bundled or a private assignment.

    Parameters
    ----------
    which : str or path
        The name or the number of a bundled assignment, or the path of a source, which ends in ``.py``.

    Returns
    -------
    Assignment

    Examples
    --------
    >>> from mrftext.course import load_assignment
    >>> load_assignment("3").name
    'cftp'
    """
    bundled_sources = _find_bundled_sources()
    names_by_number = {str(number): name for number, name in enumerate(bundled_sources, 1)}
    name = names_by_number.get(str(which), str(which))
    if name in bundled_sources:
        path = bundled_sources[name]
    elif name.endswith(".py"):
        path = Path(name).expanduser().resolve()
        name = path.stem
    else:
        raise ValueError(
            f"there is no assignment {name!r}; use {', '.join(bundled_sources)}, or a source's path"
        )
    cells: list[Cell] = []
    for cell in jupytext.reads(read_source(path), "py:percent").cells:
        markers = [marker.upper() for marker in _MARKER_LINE.findall(cell.source)]
        if markers != ["BEGIN", "END"] * len(_SOLUTION_BLOCK.findall(cell.source)):
            raise ValueError(f"{path}, cell {len(cells) + 1}: BEGIN SOLUTION and END SOLUTION do not pair up")
        kind = "code" if cell.cell_type == "code" else "markdown"
        cells.append(Cell("checks" if "checks" in cell.metadata.get("tags", []) else kind, cell.source))
    assignment = Assignment(name, str(path), tuple(cells))
    _ = assignment.parts  # validate the source now, before a starter is written
    return assignment


def detect_assignment(path: str | PathLike[str]) -> Assignment:
    """Return the bundled assignment that the label in the student's file at `path` names."""
    validate_submission_path(Path(path))
    text = read_source(Path(path))
    if not text.strip():
        raise ValueError(f"{path} is empty; has it been saved?")
    label = read_label(text)
    if label == "private":
        raise ValueError(f"{path} is from a private assignment; pass its source with --assignment")
    if label not in _find_bundled_sources():
        raise ValueError(f"{path} does not name one of mrftext's assignments; say which with --assignment")
    return load_assignment(label)


def read_label(text: str) -> str:
    """Return the label in a submission's `text`: a bundled assignment's name, "private" or ""."""
    label = re.search(f"{_LABEL_PREFIX}([\\w-]+)", text)
    return label[1] if label else ""


def _find_check_names(program: Program) -> list[str]:
    """Return the names of the functions that are decorated with ``@part``."""
    functions = [each.node for each in program.statements if isinstance(each.node, ast.FunctionDef)]
    return [
        function.name
        for function in functions
        if any(re.match(r"([\w.]+\.)?part\(", ast.unparse(each)) for each in function.decorator_list)
    ]


def _find_bundled_sources() -> dict[str, Path]:
    """Return the path of each bundled assignment by name, in the order of the course."""
    paths = sorted(Path(str(entry)).resolve() for entry in files("mrftext.exercises").iterdir())
    return {path.stem[3:]: path for path in paths if re.fullmatch(r"\d\d_\w+\.py", path.name)}


def _render_cell(cell: Cell, is_solution: bool) -> str:
    """Return the text of `cell`, with each solution block replaced by its body or by a placeholder."""

    def render_block(match: re.Match[str]) -> str:
        if is_solution:
            return match["body"].rstrip()
        if cell.kind == "markdown":
            return "*Your answer here.*"
        indent = match["indent"]
        return f"{indent}raise NotImplementedError  # your code here" if indent else "# Your code here."

    return _SOLUTION_BLOCK.sub(render_block, cell.text)
