"""Every entry of ``interface.txt``, the inventory of the released interface, still exists."""

import ast
import inspect
import re
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

import mrftext as mrf
from mrftext import course, experiments

DIRECTORY = Path(__file__).parent
MODEL = mrf.Ising((4, 5), 0.3)
CONFIGURATION = np.array([[1, 1, 0, 0, 0], [1, 1, 0, 1, 0], [0, 1, 1, 1, 1], [0, 0, 1, 0, 1]])
ROWS, COLUMNS = np.indices(CONFIGURATION.shape).reshape(2, -1)
SURVEY_ARGUMENTS = (pd.DataFrame({"y": CONFIGURATION.ravel(), "i": ROWS, "j": COLUMNS}), "y", ("i", "j"))
HIDDEN_MODEL = mrf.HiddenField(MODEL, mrf.FlipNoise(0.1))

#: Factories for results, and for the classes whose attributes exist only on an instance.
FACTORIES = {
    "Autologistic": lambda: mrf.Autologistic((1, 3), {"wet": [[-1, 0, 1]]}),
    "ExtendedIsing": lambda: mrf.ExtendedIsing((2, 2)),
    "Fit": lambda: mrf.mple(MODEL, CONFIGURATION, rng=0),
    "FlipNoise": mrf.FlipNoise,
    "GaussianNoise": mrf.GaussianNoise,
    "Graph": lambda: mrf.Graph([[0, 1], [1, 0]]),
    "HiddenField": lambda: HIDDEN_MODEL,
    "Ising": lambda: MODEL,
    "Lattice": lambda: mrf.Lattice((2, 2)),
    "Model": lambda: MODEL,
    "Pairwise": lambda: mrf.Pairwise((3, 3), [(0, 1)]),
    "Survey": lambda: mrf.Survey(*SURVEY_ARGUMENTS),
    "SurveyFit": lambda: mrf.fit_survey(*SURVEY_ARGUMENTS, "1", method="mple", rng=0),
    "Term": lambda: mrf.Term([(0, 0)]),
    "course.Assignment": lambda: course.load_assignment("gibbs"),
    "estimate_log_partition": lambda: mrf.estimate_log_partition(MODEL, rng=0, workers=1),
    "estimate_marginals": lambda: mrf.estimate_marginals(MODEL, rng=0, workers=1),
    "experiments.Tables": lambda: experiments.Tables.read(DIRECTORY / "fixtures/finished_study"),
    "importance_sampling": lambda: mrf.importance_sampling(MODEL, mrf.approximate(MODEL), rng=0),
    "independence_metropolis": lambda: mrf.independence_metropolis(MODEL, mrf.approximate(MODEL), 5, rng=0),
    "likelihood_ratio_test": lambda: mrf.likelihood_ratio_test(
        mrf.mle(MODEL, CONFIGURATION, {"beta": 0}), mrf.mle(MODEL, CONFIGURATION)
    ),
    "moments": lambda: mrf.moments(MODEL),
    "optimisation.restoration.Restoration": lambda: mrf.restore(
        HIDDEN_MODEL, CONFIGURATION, {"beta": 0.3, "p": 0.1}, rng=0
    ),
    "recursions.Contraction": lambda: mrf.contract(MODEL),
    "recursions.MarkovMesh": lambda: mrf.approximate(MODEL),
    "simulation.Sampler": lambda: mrf.choose_sampler(MODEL),
    "simulation.Trace": lambda: mrf.trace(MODEL, CONFIGURATION, 5, rng=0),
    "theory.Enumeration": lambda: mrf.enumerate_fields(mrf.Ising((2, 2))),
    "theory.Polynomial": lambda: MODEL.polynomial,
}


def read_section(title):
    text = (DIRECTORY / "interface.txt").read_text(encoding="utf-8")
    return text.split(f"\n[{title}]\n")[1].split("\n\n")[0].splitlines()


@cache
def get_instance(name):
    return FACTORIES[name.removeprefix("mrftext.")]()


def check_name(name):
    owner_name, _, attribute = name.rpartition(".")
    owner = resolve_name(owner_name)
    if not isinstance(owner, type):
        resolve_name(name)
    elif not hasattr(owner, attribute):
        if owner_name.removeprefix("mrftext.") in FACTORIES:
            assert isinstance(get_instance(owner_name), owner)
            assert hasattr(get_instance(owner_name), attribute)
        else:
            assert attribute in getattr(owner, "__dataclass_fields__", ())


def get_parameters(name):
    """Return the parameters that a caller passes, without ``self``."""
    owner_name, _, attribute = name.rpartition(".")
    owner = resolve_name(owner_name)
    target = resolve_name(name)
    has_self = isinstance(owner, type) and inspect.isfunction(inspect.getattr_static(owner, attribute))
    # The metaclass of the models hides the signature of __init__.
    if isinstance(target, type) and inspect.isfunction(target.__init__):
        target = target.__init__
        has_self = True
    return list(inspect.signature(target).parameters.values())[has_self:]


def check_signature(released, current):
    """Assert that every call which binds to the parameters `released` binds in the same way to `current`."""
    by_name = {parameter.name: parameter for parameter in current}
    matched_names = set()
    for index, old in enumerate(released):
        if old.kind in (old.VAR_POSITIONAL, old.VAR_KEYWORD):
            new = next((parameter for parameter in current if parameter.kind == old.kind), None)
        elif old.kind == old.POSITIONAL_ONLY:
            new = current[index] if index < len(current) else None
        else:
            new = by_name.get(old.name)
        assert new is not None, f"parameter {old.name} is missing"
        is_relaxed = new.kind == new.POSITIONAL_OR_KEYWORD
        assert new.kind == old.kind or is_relaxed, f"parameter {old.name} is now {new.kind.description}"
        if old.kind == old.POSITIONAL_OR_KEYWORD:
            assert current.index(new) == index, f"parameter {old.name} is no longer at index {index}"
        assert old.default is old.empty or new.default is not new.empty, f"{old.name} is now required"
        matched_names.add(new.name)
    for new in current:
        is_optional = new.default is not new.empty or new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD)
        assert is_optional or new.name in matched_names, f"new parameter {new.name} is required"


def parse_parameters(text):
    return list(inspect.signature(eval(f"lambda {text}: None")).parameters.values())


def check_entry(entry):
    if match := re.fullmatch(r"(\S+) < (\S+)", entry):
        assert issubclass(resolve_name(match[1]), resolve_name(match[2]))
    elif match := re.fullmatch(r"(\S+) -> tuple\((.*)\)", entry):
        result = get_instance(match[1])
        np.testing.assert_equal(list(result), [getattr(result, name) for name in match[2].split(", ")])
    elif match := re.fullmatch(r"(\S+) -> (\w+)", entry):
        assert hasattr(get_instance(match[1]), match[2])
    elif match := re.fullmatch(r"(\S+) \*\* (\w+)=(.*)", entry):
        options = {match[2]: ast.literal_eval(match[3])}
        if match[1] == "mrftext.fit_survey":
            fit = mrf.fit_survey(*SURVEY_ARGUMENTS, "1", method="mple", rng=0, **options)
            assert fit.params.equals(get_instance("SurveyFit").params)
        else:
            values = resolve_name(match[1])(DIRECTORY / "fixtures/field.csv", **options)
            np.testing.assert_array_equal(values, [[0, 1, 1], [1, 0, 0]])
    elif match := re.fullmatch(r"([\w.]+)\((.*)\)", entry):
        check_signature(parse_parameters(match[2]), get_parameters(match[1]))
    else:
        check_name(entry)


@pytest.mark.parametrize("section", ["documented", "accidental"])
def test_released_names_exist(section, subtests):
    entries = read_section(section)
    assert entries == sorted(set(entries))
    for entry in entries:
        with subtests.test(entry):
            check_entry(entry)


@pytest.mark.parametrize("entry", read_section("accidental, changed"))
def test_changed_section_lists_only_incompatible_entries(entry):
    with pytest.raises((AssertionError, AttributeError)):
        check_entry(entry)


def test_released_commands_and_options_exist(capsys):
    main = entry_points(group="console_scripts")["mrftext"].load()
    missing = []
    for entry in read_section("command line"):
        words = entry.split()[1:]
        options = [word for word in words if word.startswith("-")]
        exit_status = main([*(word for word in words if word not in options), "--help"])
        # Only the option column counts: a description may mention an option that no longer exists.
        columns = re.findall(r"(?m)^  (-\S+(?: \S+)*)", capsys.readouterr().out)
        if exit_status != 0 or not set(options) <= set(re.findall(r"-[\w-]+", " ".join(columns))):
            missing.append(entry)
    assert not missing


@pytest.mark.parametrize(
    ("current", "message"),
    [
        ("a, b=0", "c is missing"),
        ("a, b=0, **options", "c is missing"),
        ("a, renamed=0, *, c=0", "b is missing"),
        ("a, inserted=0, b=0, *, c=0", "b is no longer at index 1"),
        ("a, *, b=0, c=0", "b is now keyword-only"),
        ("a, /, b=0, *, c=0", "a is now positional-only"),
        ("a, b, *, c=0", "b is now required"),
        ("a, b=0, *, c=0, d", "new parameter d is required"),
    ],
)
def test_check_signature_rejects_incompatible_change(current, message):
    released = parse_parameters("a, b=..., *, c=...")
    check_signature(released, parse_parameters("a, b=0, added=0, *, c=0, d=0"))
    with pytest.raises(AssertionError, match=message):
        check_signature(released, parse_parameters(current))


@pytest.mark.parametrize(
    ("entry", "get_owner", "attribute"),
    [
        ("mrftext.course.draws.LEVEL", lambda: resolve_name("mrftext.course.draws"), "LEVEL"),
        ("mrftext.Fit.conf_int", lambda: mrf.Fit, "conf_int"),
    ],
)
def test_check_entry_rejects_removed_name(entry, get_owner, attribute, monkeypatch):
    check_entry(entry)
    monkeypatch.delattr(get_owner(), attribute)
    with pytest.raises((AssertionError, AttributeError)):
        check_entry(entry)


def test_check_entry_rejects_removed_instance_attribute(monkeypatch):
    check_entry("mrftext.Model.sites")
    monkeypatch.delitem(vars(MODEL), "sites")
    with pytest.raises(AssertionError):
        check_entry("mrftext.Model.sites")
