"""The book's source: every example is run and can fail, and every exercise has its solution."""

import doctest
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from mrftext.experiments import load_study

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted(DOCS.rglob("*.rst"))
    if not any(part.startswith("_") or part == "generated" for part in path.relative_to(DOCS).parts)
}
DIRECTIVE_PATTERN = re.compile(r"^( *)\.\. ([\w:-]+):: *(.*)\n((?:\1 +.*\n|\n)*)", re.MULTILINE)
PYTHON_LANGUAGES = {"", "py", "python", "python3", "pycon", "ipython"}


def iterate_directives(text, *directive_names):
    """Yield the argument and body of each directive in `directive_names`, at any depth."""
    for _, directive_name, argument, body in DIRECTIVE_PATTERN.findall(text):
        if directive_name in directive_names:
            yield argument, body
        yield from iterate_directives(body, *directive_names)


def find_unchecked_fragments(text):
    """Return the fragments of `text` that could be incorrect while its doctests pass."""
    examples = doctest.DocTestParser().get_examples(text)
    fragments = [example.source for example in examples if example.options]
    # An ellipsis is allowed in an exception's message, but not in a value.
    fragments += [example.want for example in examples if not example.exc_msg and "..." in example.want]
    fragments += re.findall(r"^.*[^\s`].*(?<!`)>>> .*$|^ *>>>\S.*$", text, re.MULTILINE)
    fragments += [body for _, body in iterate_directives(text, "testcode", "testsetup", "testoutput")]
    code_blocks = iterate_directives(text, "code", "code-block", "sourcecode")
    return fragments + [
        body for language, body in code_blocks if language in PYTHON_LANGUAGES and ">>> " not in body
    ]


@pytest.mark.parametrize("name", PAGES)
def test_every_example_is_checked_by_doctest(name):
    assert not find_unchecked_fragments(PAGES[name])


@pytest.mark.parametrize(
    "text",
    [
        ">>> 1 + 1  # doctest: +SKIP\n3\n",
        ">>> 2 / 3\n0.6...\n",
        "* >>> 1 + 1\n  3\n",
        ".. solution:: a\n\n   .. code-block:: python\n\n      print(1)\n",
        ".. testcode::\n\n   print(1)\n",
    ],
)
def test_find_unchecked_fragments_detects_each_pattern(text):
    assert find_unchecked_fragments(text)


def test_pytest_collects_every_page_with_an_example():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider", "docs"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    collected_pages = set(re.findall(r"(\S+\.rst)::", output))
    assert {name for name, text in PAGES.items() if ">>> " in text} == collected_pages


def test_default_testpaths_include_docs(pytestconfig):
    assert "docs" in pytestconfig.getini("testpaths")


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if ".. exercise::" in text])
def test_exercises_are_sorted_by_difficulty_and_have_doctest_solutions(name):
    exercises = list(iterate_directives(PAGES[name], "exercise"))
    difficulties = [["(easy)", "(moderate)", "(hard)"].index(title.split()[-1]) for title, _ in exercises]
    assert difficulties == sorted(difficulties)
    solutions = dict(iterate_directives(PAGES[name], "solution"))
    assert list(solutions) == [re.search(r":label: (\S+)", body)[1] for _, body in exercises]
    assert not [label for label, body in solutions.items() if ":class: dropdown" not in body]
    assert not [label for label, body in solutions.items() if ">>> " not in body]


def test_every_figure_script_is_run_by_a_page():
    script_names = {
        Path(script).name
        for text in PAGES.values()
        for script, _ in iterate_directives(text, "plot")
        if script
    }
    assert script_names == {path.name for path in DOCS.glob("figures/[!_]*.py")}


def test_study_specification_in_guide_loads(tmp_path):
    code_blocks = iterate_directives(PAGES["docs/guides/studies.rst"], "code-block")
    (toml,) = [body for language, body in code_blocks if language == "toml"]
    (tmp_path / "study.toml").write_text(textwrap.dedent(toml), encoding="utf-8")
    assert [setting.name for setting in load_study(tmp_path / "study.toml").settings] == ["free", "torus"]
