"""Submissions in various encodings, formats and states. These are marked in this process."""

import re
import sys

import pytest
from course_example import CORRECT_SUBMISSION, build_notebook, inject_fault, load_pairs_assignment

from mrftext.course import submission
from mrftext.course.program import Program
from mrftext.course.submission import read_cells, validate_submission_path
from mrftext.course.worker import check_part

SUBMISSION_WITHOUT_GREEK = CORRECT_SUBMISSION.replace("β", "beta")
FAIL_IF_RUN_CODE = "raise KeyboardInterrupt"  # Program.load_names does not catch it


@pytest.fixture
def compute_hints(tmp_path):
    """A function that marks a submission in this process, and returns the hint for each part."""

    def compute_hints(contents, name="work.py"):
        path = tmp_path / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        validate_submission_path(path)
        return [
            check_part(Program(read_cells(path)), part, {}, [1]) for part in load_pairs_assignment().parts
        ]

    return compute_hints


CONTENTS_BY_FILE_NAME = {
    "plain.py": CORRECT_SUBMISSION,
    "byte order mark.py": CORRECT_SUBMISSION.encode("utf-8-sig"),
    "windows.PY": CORRECT_SUBMISSION.replace("\n", "\r\n"),
    "old mac.py": CORRECT_SUBMISSION.replace("\n", "\r"),
    "powershell.py": CORRECT_SUBMISSION.replace("\n", "\r\n").encode("utf-16"),
    "western.py": SUBMISSION_WITHOUT_GREEK.encode("cp1252"),
    "chinese.py": f"# coding: gbk\n# 伊辛模型 亍\n{SUBMISSION_WITHOUT_GREEK.replace('å', 'a')}".encode("gbk"),
    "tabs.py": CORRECT_SUBMISSION.replace("    ", "\t").rstrip(),
    "notepad.py.txt": CORRECT_SUBMISSION,
    "Åse's work (1).v2.ipynb": build_notebook(*CORRECT_SUBMISSION.split("\n\n")),
    "browser.ipynb.json": build_notebook(CORRECT_SUBMISSION),
    "renamed notebook.py": build_notebook(CORRECT_SUBMISSION),
    "renamed script.ipynb": CORRECT_SUBMISSION,
    "exported.py": f"# In[1]:\nget_ipython().run_line_magic('matplotlib', 'inline')\n{CORRECT_SUBMISSION}",
    "magics.ipynb": build_notebook(
        "%matplotlib inline\n!pip install mrftext\nnp.sum?\nfiles = !ls",
        "%%bash\nlog_q=3",
        f"%%time\n{CORRECT_SUBMISSION}",
        "for k in range(3):\n    %time y = log_q(x, k)",
    ),
}


@pytest.mark.parametrize("name", CONTENTS_BY_FILE_NAME)
def test_submission_passes_in_any_encoding_and_format(name, compute_hints):
    assert compute_hints(CONTENTS_BY_FILE_NAME[name], name) == ["", "", ""]


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        (build_notebook(CORRECT_SUBMISSION)[:-40], "damaged notebook"),
        ('{"worksheets": []}', "damaged notebook"),
        ("<!DOCTYPE html><pre>def agreements(x):", "not Python code"),
        ("\n", "is empty"),
        (b"%PDF-1.7\n", "not Python code"),
        (r"{\rtf1\ansi def agreements(x):", "not Python code"),
        (b"PK\x03\x04\x14\x00\x00\x00\xff\xd8", "not Python code"),
    ],
)
def test_read_cells_rejects_non_python_file(contents, expected_message, compute_hints):
    with pytest.raises(ValueError, match=expected_message):
        compute_hints(contents, "work.ipynb")


def test_oversized_file_is_rejected(compute_hints, monkeypatch):
    monkeypatch.setattr(submission, "MAX_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="exceeds the limit"):
        compute_hints(CORRECT_SUBMISSION)


def test_hint_reports_missing_function(compute_hints):
    assert all("There is no function" in hint for hint in compute_hints("import math"))


@pytest.mark.parametrize(
    "experiment",
    [
        FAIL_IF_RUN_CODE,
        f"for x in range(3):\n    β = x\n    {FAIL_IF_RUN_CODE}",
        f"if __name__ == '__main__':\n    log_q = 3\n    {FAIL_IF_RUN_CODE}",
        "import sys\nsys.exit()",
        "import a_package_that_is_absent",
        "print('unfinished'",
        'text = """never closed',
        "return 3",
    ],
)
def test_experiments_do_not_affect_marks(experiment, compute_hints):
    assert compute_hints(f"{CORRECT_SUBMISSION}\n{experiment}\n") == ["", "", ""]
    assert compute_hints(build_notebook(experiment, CORRECT_SUBMISSION), "work.ipynb") == ["", "", ""]


def test_dependencies_of_answer_are_executed(compute_hints):
    setup_code = "STEPS = []\nfor axis in (0, 1):\n    STEPS.append(axis)\nWEIGHT = {}\nWEIGHT['pair'] = 1\n"
    answer = (
        "def agreements(x): return WEIGHT['pair'] * sum((np.diff(x, axis=k) == 0).sum() for k in STEPS)\n"
    )
    assert compute_hints(CORRECT_SUBMISSION + answer + setup_code) == ["", "", ""]


def test_last_definition_of_part_is_checked(compute_hints):
    assert compute_hints("def redraw(eta, rng): return 0\n" + CORRECT_SUBMISSION)[2] == ""
    assert "right distribution" in compute_hints(CORRECT_SUBMISSION + "def redraw(eta, rng): return 0\n")[2]


@pytest.mark.parametrize(
    ("fault", "pattern"),
    [
        ("if β", r"work\.py, line 8: SyntaxError"),
        ("print(β", r"work\.py, line 8: SyntaxError"),
        ("print(“β”)", r"line 8: SyntaxError: invalid character"),
        ("  y = 1", r"line 9: SyntaxError: unindent"),
        (
            "x[99]",
            r"work\.py, line 8: IndexError.*rows and columns.*The last call was log_q\(<5×8 array>, 0\.",
        ),
        ("raise SystemExit(0)", "do not exit"),
        ("return log_q(x, β)", "RecursionError"),
        ("return", "returned None"),
        ("return 'three'", "Expected a number"),
        ("return np.nan", "not finite"),
        ("raise ValueError('x' * 10**5)", r"^work.py, line 8: ValueError: x{700}\."),
        ("raise NotImplementedError", "Not attempted"),
    ],
)
def test_error_in_function_fails_only_its_part(fault, pattern, compute_hints):
    first, second, third = compute_hints(inject_fault(fault))
    assert first == third == ""
    assert re.search(pattern, second)


def test_hint_names_missing_package(compute_hints):
    text = "import absent_package as fast\n" + inject_fault("fast.run()")
    assert "No module named 'absent_package'" in compute_hints(text)[1]


@pytest.mark.parametrize(
    "experiment",
    [
        "log_q = log_q(np.eye(3), 1)",
        "agreements = [agreements(np.eye(k)) for k in (2, 3)]",
        f"for ONE in range(5):\n    {FAIL_IF_RUN_CODE}",
        "math = 'hard'",
    ],
)
def test_experiment_may_reassign_global_name(experiment, compute_hints):
    text = "ONE = 1\n" + inject_fault("β *= ONE")
    assert compute_hints(f"{text}\n{experiment}\n") == ["", "", ""]


def test_hint_reports_original_error_after_reassignment(compute_hints):
    assert "returned None" in compute_hints(inject_fault("return") + "log_q = 3")[1]


def test_global_name_may_be_assigned_after_function(compute_hints):
    assert compute_hints("ONE = None\n" + inject_fault("β *= ONE") + "ONE = 1")[1] == ""
    stub = inject_fault("raise NotImplementedError")
    assert compute_hints(stub + "log_q = lambda x, b: b * agreements(x)")[1] == ""
    assert "Expected" in compute_hints(stub + "log_q = lambda x, b: -1")[1]


def test_last_definition_of_helper_is_used(compute_hints):
    assert "Expected" in compute_hints(CORRECT_SUBMISSION + "def agreements(x): return -1")[1]


def test_argument_mutation_does_not_affect_check(compute_hints):
    assert compute_hints(inject_fault("x *= 2"))[1] == ""


def test_check_restores_trace_function(compute_hints):
    trace_function = sys.gettrace()
    compute_hints(inject_fault("import mrftext\nmrftext.Ising(x.shape)"))
    assert sys.gettrace() is trace_function
