"""Run only those statements of a script or notebook that one function depends on.

A student's file contains the functions to be marked among experiments that may run for hours. This module
computes a backward slice: the global names that a function reads, the statements that assign those names,
and so on recursively. No other statement runs.
"""

import __future__

import ast
import copy
import re
import symtable
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

_MUTATING_METHODS = {
    "add", "append", "extend", "fill", "insert", "pop", "remove", "setdefault", "sort", "update",
}  # fmt: skip
_DEFINITION_TYPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_IPYTHON_LINE = re.compile(r"(\s*)(?:%time\s+(.*)|(?:[\w, ]+=\s*)?[%!?].*|.*\?\s*)")
#: Where to split text that does not parse: first between cells, and then between statements.
_SPLIT_PATTERNS = (r"(?m)^(?=# ?%%)", r"(?m)^(?!(?:else|elif|except|finally)\b)(?=[^\s#)\]}])")


@dataclass(frozen=True)
class Statement:
    """A top-level statement, with the global names that it writes and reads.

    Attributes
    ----------
    node : ast.stmt
    source_name : str
        The name of its file or cell.
    writes : set of str
        The names that it assigns or mutates, and ``"*"`` if any statement may depend on it.
    definitions : set of str
        The names in `writes` that it binds to a function, a class or an import.
    immediate_reads : set of str
        The names that it reads when it runs.
    deferred_reads : set of str
        The names that its nested scopes read, as when a function that it defines is called.
    """

    node: ast.stmt
    source_name: str
    writes: set[str]
    definitions: set[str]
    immediate_reads: set[str]
    deferred_reads: set[str]


class Program:
    """The top-level statements of a script or notebook.

    Parameters
    ----------
    cells : dict
        Maps the name by which messages refer to a file or cell to its code.
    path : str
        The program's ``__file__``.

    Examples
    --------
    >>> from mrftext.course.program import Program
    >>> program = Program({"work.py": "K = 3; slow = sum(range(10**12)); f = lambda x: K * x"})
    >>> program.load_names(["f"])["f"](2)
    6
    """

    def __init__(self, cells: Mapping[str, str], path: str = "") -> None:
        self.source_names = set(cells)
        self.path = path
        self.syntax_errors: list[tuple[str, str]] = []  # the invalid code, and a message
        self.load_errors: list[BaseException] = []  # from the last call of load_names
        self.statements = [
            statement
            for source_name, text in cells.items()
            for statement in self._parse_statements(text, source_name, _SPLIT_PATTERNS)
        ]

    def load_names(self, names: Iterable[str], overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return a new namespace that defines `names`. The values in `overrides` replace the program's."""
        overrides = overrides or {}
        module = ModuleType(f"_program_{id(self)}")
        sys.modules[module.__name__] = module  # dataclasses and pickle look it up
        del module.__spec__  # Python 3.15 warns in a traceback if it is None
        module.__file__ = self.path
        namespace = module.__dict__
        namespace.update(overrides)
        self.load_errors = []
        for statement in self.find_dependencies(names, overrides):
            try:
                tree = ast.Module([statement.node], [])
                code = compile(tree, statement.source_name, "exec", __future__.annotations.compiler_flag)
                exec(code, namespace)
            except (Exception, SystemExit) as error:
                self.load_errors.append(error)
            namespace.update(overrides)
        return namespace

    def find_dependencies(
        self, names: Iterable[str], overridden_names: Iterable[str] = ()
    ) -> list[Statement]:
        """Return the statements on which `names` depend, in source order."""
        root_indices = [index for name in [*names, "*"] for index in self._find_writer_indices(name)]
        return self._compute_slice(root_indices, overridden_names, is_at_definition=False)

    def slice_at_definition(self, name: str, overridden_names: Iterable[str] = ()) -> Program:
        r"""Return the statements on which `name` depends, without later reassignments of their names.

        An experiment may contain ``mle = mle(x)``, or reuse the name ``K`` of a kernel as a loop variable.
        In the result, a name that is bound before a function's definition keeps that value, unless it is
        defined or imported again.

        Examples
        --------
        >>> from mrftext.course.program import Program
        >>> program = Program({"work.py": "K = 3\ndef f(x): return K * x\nK = 5; f = f(2)"})
        >>> program.slice_at_definition("f").load_names(["f"])["f"](2)
        6
        """
        definition_indices = [index for index, each in enumerate(self.statements) if name in each.definitions]
        root_indices = self._find_writer_indices(name, max(definition_indices, default=None))
        root_indices += self._find_writer_indices("*")
        program = copy.copy(self)
        program.statements = self._compute_slice(root_indices, overridden_names, is_at_definition=True)
        return program

    def _find_writer_indices(self, name: str, cutoff_index: int | None = None) -> list[int]:
        """Return the indices of the statements that write `name`.

        If `name` is written at or before `cutoff_index`, only definitions are included after that index.
        """
        indices = [index for index, statement in enumerate(self.statements) if name in statement.writes]
        if cutoff_index is None or not indices or indices[0] > cutoff_index:
            return indices
        return [
            index for index in indices if index <= cutoff_index or name in self.statements[index].definitions
        ]

    def _compute_slice(
        self, root_indices: list[int], overridden_names: Iterable[str], *, is_at_definition: bool
    ) -> list[Statement]:
        """Return the statements at `root_indices` and their transitive dependencies, in source order."""
        overridden_names = set(overridden_names)
        pending_indices = list(root_indices)
        visited_indices = set()
        while pending_indices:
            index = pending_indices.pop()
            if index not in visited_indices:
                visited_indices.add(index)
                for name in self.statements[index].immediate_reads - overridden_names:
                    pending_indices += [each for each in self._find_writer_indices(name) if each < index]
                for name in self.statements[index].deferred_reads - overridden_names:
                    pending_indices += self._find_writer_indices(name, index if is_at_definition else None)
        return [self.statements[index] for index in sorted(visited_indices)]

    def _parse_statements(
        self, text: str, source_name: str, split_patterns: tuple[str, ...], line_offset: int = 0
    ) -> list[Statement]:
        """Parse `text`. After a syntax error, split it at `split_patterns` and keep the valid chunks."""
        try:
            tree = _parse_without_magics("\n" * line_offset + text)
            return [_analyse_statement(node, source_name) for node in tree.body]
        except SyntaxError as error:
            if not split_patterns:
                message = f"{source_name}, line {error.lineno}: SyntaxError: {error.msg}"
                self.syntax_errors.append((text, message))
                return []
        statements = []
        chunk = ""
        for fragment in re.split(split_patterns[0], text):
            chunk += fragment
            if not fragment.startswith("@"):  # a decorator stays with its function
                statements += self._parse_statements(chunk, source_name, split_patterns[1:], line_offset)
                line_offset += chunk.count("\n")
                chunk = ""
        return statements


def _parse_without_magics(text: str) -> ast.Module:
    """Parse `text`, omitting each IPython magic, shell or help line that causes a syntax error."""
    lines = text.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines))
        except SyntaxError as error:
            index = min(error.lineno or 1, len(lines)) - 1
            magic = _IPYTHON_LINE.fullmatch(lines[index])
            if not magic:
                raise
            lines[index] = magic[1] + (magic[2] or "pass")


def _analyse_statement(node: ast.stmt, source_name: str) -> Statement:
    try:
        table = symtable.symtable(ast.unparse(node), source_name, "exec")
    except SyntaxError as error:
        error.lineno = node.lineno
        raise
    symbols = table.get_symbols()
    writes = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    definitions = {symbol.get_name() for symbol in symbols if symbol.is_namespace() or symbol.is_imported()}
    reads = {symbol.get_name() for symbol in symbols if symbol.is_referenced()}
    if isinstance(node, ast.For):  # the loop variable does not depend on an earlier loop's
        reads -= {target.id for target in ast.walk(node.target) if isinstance(target, ast.Name)}
    mutated_names = set(_iterate_mutated_names(node))
    if "sys" in mutated_names or (isinstance(node, ast.ImportFrom) and node.names[0].name == "*"):
        writes.add("*")  # any statement may depend on this one
    deferred_reads = set(_iterate_nested_globals(table))
    return Statement(node, source_name, writes | mutated_names, definitions, reads, deferred_reads)


def _iterate_nested_globals(table: symtable.SymbolTable) -> Iterator[str]:
    for child in table.get_children():
        yield from (symbol.get_name() for symbol in child.get_symbols() if symbol.is_global())
        yield from _iterate_nested_globals(child)


def _iterate_mutated_names(node: ast.AST) -> Iterator[str]:
    """Yield the names of the objects that `node` mutates, as by ``a[0] = 1`` or ``a.append(1)``."""
    if isinstance(node, _DEFINITION_TYPES):
        return
    if isinstance(node, ast.Subscript | ast.Attribute) and (
        isinstance(node.ctx, ast.Store) or getattr(node, "attr", None) in _MUTATING_METHODS
    ):
        root = node.value
        while isinstance(root, ast.Subscript | ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id not in ("np", "numpy"):  # np.sort(a) does not mutate np
            yield root.id
    for child in ast.iter_child_nodes(node):
        yield from _iterate_mutated_names(child)
