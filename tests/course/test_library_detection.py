"""The marker detects a call into mrftext through every module path, including the compiled kernels."""

import gc
import importlib
import inspect
from functools import cache
from pathlib import Path

import pytest
from course_example import inject_fault, load_pairs_assignment

import mrftext
from mrftext._parallel import iterate_chunks
from mrftext.course import check
from mrftext.course.answer import LIBRARY_CALL_HINT, Answer
from mrftext.course.checks import Part
from mrftext.course.kernel_references import KERNEL_MODULE_NAMES
from mrftext.course.program import Program
from mrftext.course.worker import check_part

REPOSITORY = Path(__file__).parents[2]


def list_module_names(suffix):
    """Return the qualified name of each module in the source tree whose file has `suffix`."""
    paths = [path.relative_to(REPOSITORY) for path in (REPOSITORY / "mrftext").rglob(f"*{suffix}")]
    return sorted(".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths)


PYX_MODULE_NAMES = list_module_names(".pyx")
KERNEL_IMPORT_TEMPLATES = [
    "import {package}.{kernel}\ndef f(): return mrftext",
    "import {package}.{kernel} as k\ndef f(): return k",
    "from {package} import {kernel}\ndef f(): return {kernel}",
    "lazy from {package} import {kernel} as k\ndef f(): return k",
    "from {package}.{kernel} import *\ndef f(): pass",
    "def f():\n    from {package} import (__name__ as name, {kernel} as k)",
    "import {package} as p\ndef f(): return p.{kernel}",
    "import mrftext\ndef f(): return {package}.{kernel}",
    "import importlib\ndef f(): return importlib.import_module('{package}.{kernel}')",
]
#: ``import_kernel`` is not needed by ``f``, so the marker never runs it.
UNUSED_KERNEL_TEMPLATE = "def import_kernel(): import {package}.{kernel}\ndef {kernel}(): pass\nf = {kernel}"


def compute_hint(code, *, is_library_allowed=False):
    """Return the hint from a check that only calls ``f()``."""
    part = Part("f", 1, is_library_allowed, lambda answer, rng: answer())
    return check_part(Program({"work.py": code}), part, {}, [0])


@cache
def list_module_attributes():
    """Return (module name, attribute name, value) for every global of mrftext's Python modules."""
    attributes = []
    for module in map(importlib.import_module, list_module_names(".py")):
        for name in dir(module):
            if (module.__name__, name) != ("mrftext.course.worker", "resource"):  # absent on Windows
                attributes.append((module.__name__, name, getattr(module, name)))
    return attributes


def test_kernel_module_names_match_pyx_files():
    assert sorted(KERNEL_MODULE_NAMES) == PYX_MODULE_NAMES != []


@pytest.mark.parametrize("module_name", PYX_MODULE_NAMES)
def test_kernel_import_is_rejected_unless_library_is_allowed(module_name):
    importlib.import_module(module_name)
    package, _, kernel = module_name.rpartition(".")
    for template in KERNEL_IMPORT_TEMPLATES:
        code = template.format(package=package, kernel=kernel)
        assert compute_hint(code) == LIBRARY_CALL_HINT.format(kernel), code
        assert compute_hint(code, is_library_allowed=True) == "", code


@pytest.mark.parametrize("module_name", PYX_MODULE_NAMES)
def test_own_function_with_kernel_name_is_allowed(module_name):
    package, _, kernel = module_name.rpartition(".")
    assert compute_hint(UNUSED_KERNEL_TEMPLATE.format(package=package, kernel=kernel)) == ""


def test_kernel_member_is_rejected_through_importing_module():
    members = [
        (module_name, name, value.__module__.rpartition(".")[2])
        for module_name, name, value in list_module_attributes()
        if callable(value) and getattr(value, "__module__", "") in PYX_MODULE_NAMES
    ]
    assert members
    for module_name, name, kernel in members:
        for code in [
            f"from {module_name} import {name} as f",
            f"from {module_name} import *\ndef f(): return {name}()",
            f"def f():\n    import {module_name} as m\n    return m.{name}()",
        ]:
            assert compute_hint(code) == LIBRARY_CALL_HINT.format(kernel), code


@pytest.mark.parametrize(
    "function_name", [name for name in mrftext.__all__ if inspect.isfunction(getattr(mrftext, name))]
)
def test_public_function_is_rejected_through_every_module_path(function_name):
    function = getattr(mrftext, function_name)
    paths = [
        (module_name, name) for module_name, name, value in list_module_attributes() if value is function
    ]
    assert {"mrftext", function.__module__} <= {module_name for module_name, _ in paths}
    # The call is intercepted on entry, so the arguments only have to match the signature.
    arguments = ", ".join(
        f"{parameter.name}=None" if parameter.kind is parameter.KEYWORD_ONLY else "None"
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
    )
    for module_name, name in paths:
        code = f"from {module_name} import {name}\ndef f(): return {name}({arguments})"
        assert "calls the library (work.py, line 2)" in compute_hint(code), code


@pytest.mark.parametrize(
    ("statement", "is_rejected"), [("mrftext.CRITICAL_BETA", False), ("mrftext.onsager(0.5)", True)]
)
def test_lazy_import_in_new_worker_is_distinguished_from_call(statement, is_rejected, tmp_path):
    # In this process the lazy imports are already resolved. A concatenated name also defers them past the
    # search for kernels, so the import runs inside the traced call.
    code = inject_fault(f"mrftext = __import__('mrf' + 'text')\n{statement}")
    (tmp_path / "work.py").write_text(code, encoding="utf-8")
    first, second, third = check(load_pairs_assignment(), tmp_path / "work.py", seed=1).marks
    assert first.hint == third.hint == ""
    if is_rejected:
        assert "calls the library" in second.hint
    else:
        assert second.hint == ""


def test_garbage_collection_of_library_generator_is_allowed():
    answer = Answer(lambda: gc.collect(), "collect", is_library_allowed=False)
    cycle = [iterate_chunks(0, 9, 1)]
    next(cycle[0])
    cycle.append(cycle)
    del cycle
    assert answer() > 0
