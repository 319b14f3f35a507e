"""The modules that importing the package loads, and the portability of its kernels."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from mrftext.optimisation.pseudolikelihood import _hash_counter

ROOT = Path(__file__).parents[1]


def find_msvc_incompatibilities(source):
    """Find ``long``, which has 32 bits on Windows, and names that only GCC, Clang or POSIX provides."""
    code = re.sub(r'(?s:""".*?""")|#.*', "", source)
    unguarded = re.sub(r"(?s)#if[^\n]*__GNUC__.*?#else", "", source)
    return re.findall(r"\bu?long\b", code) + re.findall(r"__builtin_\w+|__int128|posix\.\w+", unguarded)


def test_package_import_defers_large_dependencies():
    code = "import sys, mrftext\nprint(*{name.split('.')[0] for name in sys.modules})"
    package_names = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert not {"scipy", "pandas", "matplotlib", "PIL", "joblib", "tqdm", "typer"} & set(
        package_names.split()
    )


def test_loaded_kernel_matches_requested_build_variant():
    for build_variant in ("checked", "sanitised"):
        is_requested = os.environ.get(f"MRFTEXT_{build_variant.upper()}") == "1"
        assert (f"build{os.sep}{build_variant}" in _hash_counter.__file__) == is_requested


@pytest.mark.parametrize("path", sorted(ROOT.glob("mrftext/**/*.p[yx][xd]")), ids=lambda path: path.name)
def test_kernel_source_is_msvc_compatible(path):
    assert find_msvc_incompatibilities(path.read_text(encoding="utf-8")) == []


def test_find_msvc_incompatibilities_detects_long_and_builtins():
    source = 'cdef long n  # a long loop\n"""A long row."""\nn = __builtin_ctz(<unsigned long> n)\n'
    assert find_msvc_incompatibilities(source) == ["long", "long", "__builtin_ctz"]
