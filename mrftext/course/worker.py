"""The process in which a student's code runs. `mrftext.course.marking` starts, monitors and terminates it.

The worker reads the file ``job`` in the directory given on its command line. It appends one line to the
file ``hints`` when it is ready, and then one line for each part: the hint, which is empty if the part passes.
"""

import ast
import json
import os
import pickle
import random
import re
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from types import LazyImportType
from typing import Any
lazy import resource  # absent on Windows

import numpy as np
import psutil

from mrftext.course.answer import LIBRARY_CALL_HINT, Answer
from mrftext.course.assignment import Assignment
from mrftext.course.checks import Part, WrongAnswerError
from mrftext.course.kernel_references import find_kernel_reference
from mrftext.course.marking import Limits
from mrftext.course.program import Program
from mrftext.course.submission import read_cells

_MAX_HINT_LENGTH = 700
_NOT_ATTEMPTED_HINT = "Not attempted yet."
_ADVICE_BY_EXCEPTION_TYPE = {
    SystemExit: " Return a value; do not exit.",
    EOFError: " Standard input is closed, so do not call input().",
    MemoryError: " It needs too much memory.",
    IndexError: " Check the edges, and that rows and columns are not swapped.",
    OverflowError: " Work with logarithms.",
}


def main(job_directory: Path) -> None:
    """Mark the parts for which the job in `job_directory` has no hint yet."""
    assignment, path, seed, hints, limits, parent_pid = pickle.loads((job_directory / "job").read_bytes())
    watchdog = threading.Thread(target=_exit_on_parent_termination, args=(parent_pid,), daemon=True)
    watchdog.start()
    warnings.simplefilter("ignore")
    parts = assignment.parts
    worker_pid = os.getpid()
    _set_resource_limits(limits, len(parts))
    sys.path.append(str(path.parent))  # for the student's own modules
    with (job_directory / "hints").open("a", encoding="ascii", buffering=1) as hints_file:
        print("null", file=hints_file)
        read_error_hint = ""
        try:
            program = Program(read_cells(path), str(path))
        except (OSError, ValueError, SyntaxError, RecursionError, MemoryError) as error:
            read_error_hint = f"The file cannot be read: {error}"
        for index, part in enumerate(parts[len(hints) :], len(hints)):
            failed_names = [earlier_part.name for earlier_part, hint in zip(parts, hints) if hint]
            hints.append(
                read_error_hint or _mark_part(assignment, program, part, failed_names, [seed, index])
            )
            if os.getpid() != worker_pid:  # the student's code forked
                os._exit(0)
            print(json.dumps(hints[-1]), file=hints_file)
    watchdog.join()  # block, so that the parent can still find the remaining descendants of this process


def _mark_part(
    assignment: Assignment, program: Program, part: Part, failed_names: list[str], seed: list[int]
) -> str:
    """Return the hint for `part`.

    The assignment's solution replaces the functions in `failed_names`, so that a mistake is penalised once.
    """
    statements = program.find_dependencies([part.name])
    read_names = {name for each in statements for name in each.immediate_reads | each.deferred_reads}
    solutions = assignment.program.load_names(read_names.intersection(failed_names))
    overrides = {name: solutions[name] for name in failed_names if name in read_names and name in solutions}
    hint = check_part(program, part, overrides, seed)
    if hint and overrides:  # the student's functions may have other signatures than the solution's
        return hint if check_part(program, part, {}, seed) else ""
    return hint


def check_part(program: Program, part: Part, overrides: dict[str, Any], seed: list[int]) -> str:
    """Run the check of `part` in this process, and return the hint.

    The part passes if the function is correct with the global variables as they are at its definition, or
    as they are at the end of the file. The values in `overrides` replace the program's own.
    """
    program_at_definition = program.slice_at_definition(part.name, overrides)
    hint = _run_check(program_at_definition, part, overrides, seed)
    if hint and program_at_definition.statements != program.find_dependencies([part.name], overrides):
        hint_at_end = _run_check(program, part, overrides, seed)
        return hint_at_end if not hint_at_end or hint == _NOT_ATTEMPTED_HINT else hint
    return hint


def _run_check(program: Program, part: Part, overrides: dict[str, Any], seed: list[int]) -> str:
    tree = ast.Module([statement.node for statement in program.find_dependencies([part.name], overrides)])
    if not part.library and (kernel_name := find_kernel_reference(tree)):
        return LIBRARY_CALL_HINT.format(kernel_name)
    rng = np.random.default_rng(seed)
    random.seed(int(rng.integers(2**32)))  # so that marks are reproducible even if an answer ignores its rng
    np.random.seed(rng.integers(2**32))  # noqa: NPY002
    answer = Answer(print, part.name, part.library)
    try:
        function = program.load_names([part.name], overrides).get(part.name)
        if isinstance(function, LazyImportType):  # a dictionary lookup does not resolve a lazy import
            function = function.resolve()
        if not callable(function):
            return _format_missing_function_hint(program, part.name)
        answer = Answer(function, part.name, part.library)
        part.check(answer, rng)
    except NotImplementedError:
        return _NOT_ATTEMPTED_HINT
    except WrongAnswerError as error:
        hint = str(error)[:_MAX_HINT_LENGTH] or "The answer is wrong."
    except BaseException as error:
        hint = _format_exception_hint(error, program)
        if isinstance(error, NameError):
            hint += " " + _explain_undefined_name(program, error.name or "")
    else:
        return ""
    last_call = answer.format_last_call()
    return f"{hint.strip()} The last call was {last_call}." if last_call else hint


def _format_missing_function_hint(program: Program, name: str) -> str:
    cause = _explain_undefined_name(program, name) or "Keep the name that the starter gave it."
    return f"There is no function {name}. {cause}"


def _explain_undefined_name(program: Program, name: str) -> str:
    """Return the first syntax error or load error that may have left `name` undefined, if any."""
    definition = re.compile(rf"(def|class|import|as)\s+{re.escape(name)}\b|\b{re.escape(name)}\s*=")
    causes = [message for text, message in program.syntax_errors if definition.search(text)]
    causes += [_format_exception_hint(error, program) for error in program.load_errors]
    return causes[0] if causes else ""


def _format_exception_hint(error: BaseException, program: Program) -> str:
    """Describe `error` and the innermost line of `program` in its traceback."""
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in program.source_names
    ]
    location = (
        f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else "While calling or checking it"
    )
    advice = next(
        (text for error_type, text in _ADVICE_BY_EXCEPTION_TYPE.items() if isinstance(error, error_type)), ""
    )
    if "broadcast" in str(error):
        advice = " Are rows and columns swapped? The checks use lattices that are not square."
    description = f"{type(error).__name__}: {str(error)[:_MAX_HINT_LENGTH]}".strip(":. ")
    return f"{location}: {description}.{advice}"


def _exit_on_parent_termination(parent_pid: int) -> None:
    with suppress(psutil.Error):
        psutil.Process(parent_pid).wait()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(1)


def _set_resource_limits(limits: Limits, part_count: int) -> None:
    """Set operating system limits, for usage that grows between the parent's polls or after it exits."""
    if sys.platform != "win32":
        limit_by_resource = {
            resource.RLIMIT_DATA: (2 * limits.megabytes + 1024) << 20,  # reserved memory exceeds resident
            resource.RLIMIT_CPU: int(part_count * limits.seconds) + 60,
            resource.RLIMIT_FSIZE: 256 << 20,
            resource.RLIMIT_CORE: 0,
        }
        for resource_id, limit in limit_by_resource.items():
            with suppress(ValueError, OSError, OverflowError):  # a lower limit exists, or none is supported
                resource.setrlimit(resource_id, (limit, limit))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
