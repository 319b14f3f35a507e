"""Find references to mrftext's compiled kernels in a student's code.

A compiled function creates no Python frame, so the trace function in `mrftext.course.answer` cannot detect
a call to it. The code is therefore inspected before it runs.
"""

import ast
import pkgutil
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType

import mrftext

_PACKAGE_DIRECTORY = Path(mrftext.__file__).parent

#: The qualified name of each extension module in the installed package.
KERNEL_MODULE_NAMES = frozenset(
    ".".join([*path.parent.relative_to(_PACKAGE_DIRECTORY.parent).parts, path.name.partition(".")[0]])
    for path in _PACKAGE_DIRECTORY.rglob("_*")
    if path.name.endswith(tuple(EXTENSION_SUFFIXES))
)


def find_kernel_reference(tree: ast.Module) -> str:
    """Return the unqualified name of a kernel module that `tree` refers to, or an empty string.

    Examples
    --------
    >>> import ast
    >>> from mrftext.course.kernel_references import find_kernel_reference
    >>> find_kernel_reference(ast.parse("from mrftext.recursions import graph_cut as g; g._max_flow"))
    '_max_flow'
    >>> find_kernel_reference(ast.parse("def _max_flow(): pass"))
    ''
    """
    # "package._kernel" is recognisable in any expression or string, such as an argument of import_module.
    code = ast.unparse(tree)
    for module_name in sorted(KERNEL_MODULE_NAMES):
        *_, package_name, kernel_name = module_name.split(".")
        if f"{package_name}.{kernel_name}" in code:
            return kernel_name
    # An alias, or a kernel's function that another module imports, is recognisable only by its value.
    for qualified_name in _iterate_library_names(tree):
        module_name = _find_defining_module(qualified_name)
        if module_name in KERNEL_MODULE_NAMES:
            return module_name.rpartition(".")[2]
    return ""


def _iterate_library_names(tree: ast.Module) -> Iterator[str]:
    """Yield the qualified names in mrftext that the imports and dotted names in `tree` may refer to."""
    imports = [(name, target) for name, target in _iterate_imports(tree) if target.split(".")[0] == "mrftext"]
    dotted_names = {
        ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute)
    }
    for bound_name, target in imports:
        if bound_name != "*":
            yield target
        for dotted_name in sorted(dotted_names):
            if bound_name == "*":
                yield target.removesuffix("*") + dotted_name
            elif dotted_name.startswith(f"{bound_name}."):
                yield target + dotted_name.removeprefix(bound_name)


def _iterate_imports(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Yield the name that each import in `tree` binds, in any scope, and the qualified name of its value."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module}.{alias.name}"
        elif isinstance(node, ast.Import):
            for alias in node.names:
                top_package = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top_package, top_package)


def _find_defining_module(qualified_name: str) -> str:
    """Return the name of the module that defines `qualified_name`, or an empty string if there is none."""
    try:
        value = pkgutil.resolve_name(qualified_name)
    except AttributeError, ImportError, ValueError:
        return ""
    return value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
