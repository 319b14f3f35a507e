"""Each assignment accepts correct answers, and rejects incorrect ones with a hint that names the mistake."""

import os
import re
import subprocess
import sys
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest
from course_answers import ALTERNATIVE_SOLUTIONS, LIBRARY_CALLING_ANSWERS, SOLUTION_MUTATIONS
from scipy import special

import mrftext as mrf
from mrftext.course import check, draws, list_assignments, load_assignment
from mrftext.course.checks import WrongAnswerError
from mrftext.course.program import Program
from mrftext.course.worker import check_part

ASSIGNMENT_NAMES = list_assignments()
load_cached_assignment = cache(load_assignment)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # wrong answers overflow


def get_solution_code(name):
    return "\n".join(cell.text for cell in load_cached_assignment(name).cells if cell.kind == "code")


def compute_hint(name, part_name, text, seed=0):
    [part] = [part for part in load_cached_assignment(name).parts if part.name == part_name]
    return check_part(Program({"work.py": text}), part, {}, [seed])


def mark_slow_except(quick_name, cases):
    return [pytest.param(*case, marks=[] if case[0] == quick_name else [pytest.mark.slow]) for case in cases]


def test_every_assignment_and_part_has_test_submissions():
    assert (
        set(SOLUTION_MUTATIONS)
        == set(ALTERNATIVE_SOLUTIONS)
        == set(LIBRARY_CALLING_ANSWERS)
        == set(ASSIGNMENT_NAMES)
    )
    for name in ASSIGNMENT_NAMES:
        assert {case[0] for case in SOLUTION_MUTATIONS[name]} == {
            part.name for part in load_cached_assignment(name).parts
        }
        assert load_cached_assignment(name).points == 20


@pytest.mark.parametrize("name", ASSIGNMENT_NAMES)
def test_starter_omits_solutions_and_checks(name, tmp_path):
    load_cached_assignment(name).write(tmp_path / "work.py")
    text = (tmp_path / "work.py").read_text(encoding="utf-8")
    assert not re.search(r"SOLUTION|@part|mrftext\.course", text)
    assert text.count("raise NotImplementedError") == len(load_cached_assignment(name).parts)
    assert {compute_hint(name, part.name, text) for part in load_cached_assignment(name).parts} == {
        "Not attempted yet."
    }


@pytest.mark.parametrize(
    ("name", "suffix", "seed"),
    mark_slow_except(
        "enumeration",
        [(name, suffix, seed) for name in ASSIGNMENT_NAMES for seed, suffix in enumerate([".py", ".ipynb"])],
    ),
)
def test_solution_scores_full_marks(name, suffix, seed, tmp_path):
    path = tmp_path / f"work{suffix}"
    load_cached_assignment(name).write(path, solution=True)
    assert [
        mark.hint for mark in check(load_cached_assignment(name), path, seed=seed).marks if mark.hint
    ] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ASSIGNMENT_NAMES)
def test_solution_passes_further_seeds_with_documented_comparison_count(name, monkeypatch):
    bdtr = Mock(wraps=special.bdtr)  # compare_counts calls it once
    monkeypatch.setattr(draws, "bdtr", bdtr)
    for seed in range(2, 6):
        bdtr.reset_mock()
        assert {
            compute_hint(name, part.name, get_solution_code(name), seed)
            for part in load_cached_assignment(name).parts
        } == {""}
        assert bdtr.call_count == {"cftp": 3, "gibbs": 1, "denoising": 1}.get(name, 0)  # as in the guide


@pytest.mark.slow
@pytest.mark.parametrize("name", ASSIGNMENT_NAMES)
def test_alternative_solution_scores_full_marks(name, tmp_path):
    (tmp_path / "work.py").write_text(ALTERNATIVE_SOLUTIONS[name])
    assert [
        mark for mark in check(load_cached_assignment(name), tmp_path / "work.py", seed=1).marks if mark.hint
    ] == []


@pytest.mark.parametrize(
    ("name", "part", "old", "new", "expected_hint"),
    mark_slow_except(
        "enumeration", [(name, *case) for name in SOLUTION_MUTATIONS for case in SOLUTION_MUTATIONS[name]]
    ),
)
def test_hint_identifies_mutation(name, part, old, new, expected_hint):
    assert old in get_solution_code(name)
    for seed in (1, 2):
        assert expected_hint in compute_hint(name, part, get_solution_code(name).replace(old, new), seed)


@pytest.mark.parametrize("name", ASSIGNMENT_NAMES)
def test_answer_that_calls_library_is_rejected(name):
    part_name = re.match(r"def (\w+)", LIBRARY_CALLING_ANSWERS[name])[1]
    text = f"import mrftext as mrf\n{LIBRARY_CALLING_ANSWERS[name]}"
    assert re.search(r"calls the library \(work.py, line [23]\)", compute_hint(name, part_name, text))


@pytest.mark.parametrize(
    "text",
    [
        "from mrftext import lag_log_partition as lag_log_z",
        "lazy from mrftext import lag_log_partition as lag_log_z",
        "lazy import mrftext\ndef lag_log_z(f): return mrftext.lag_log_partition(f)",
        "from mrftext.recursions.elimination.lag_recursion import *\n"
        "lag_log_z = lambda f: lag_log_partition(f)",
        "def lag_log_z(f): return __import__('mrf' + 'text').lag_log_partition(f)",
        "import mrftext as m\ndef lag_log_z(f):\n try: return m.lag_log_partition(f)\n except: return 0",
        "import mrftext\nfrom concurrent.futures import ThreadPoolExecutor\n"
        "def lag_log_z(f): return ThreadPoolExecutor().submit(mrftext.lag_log_partition, f).result()",
        "from mrftext.recursions.elimination import _forward_backward as kernel\n"
        "def lag_log_z(f): return kernel.run(f)",
    ],
)
def test_indirect_library_call_is_rejected(text):
    assert "calls the library" in compute_hint("recursion", "lag_log_z", text)


def test_library_constants_and_experiments_are_allowed():
    code = get_solution_code("gibbs")
    text = code.replace("    f = series -", "    assert mrf.CRITICAL_BETA\n    f = series -")
    assert text != code
    assert compute_hint("gibbs", "autocorrelation", text) == ""


@pytest.mark.slow
@pytest.mark.parametrize("is_solution", [False, True])
@pytest.mark.parametrize("name", ASSIGNMENT_NAMES)
def test_starter_and_solution_run_without_warnings(name, is_solution, tmp_path):
    load_cached_assignment(name).write(tmp_path / "work.py", solution=is_solution)
    options = ["-W", "error", "-W", "ignore:FigureCanvasAgg"]
    subprocess.run(
        [sys.executable, *options, "work.py"],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "Agg"},
        check=True,
    )


def test_compare_counts_rejection_rate_is_at_most_level(monkeypatch):
    monkeypatch.setattr(draws, "LEVEL", 0.2)  # high enough for false rejections to occur
    rng = np.random.default_rng(1)
    rejection_count = 0
    p = mrf.enumerate_fields(mrf.Ising((1, 3), 1)).probabilities
    alternative = mrf.enumerate_fields(mrf.Ising((1, 3), 2)).probabilities
    for _ in range(1000):
        try:
            draws.compare_counts(rng.choice(8, 300, p=p), p, mistakes={"alternative": alternative})
        except WrongAnswerError:
            rejection_count += 1
    assert 0 < rejection_count <= 200
