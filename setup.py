"""Build the Cython kernels.

Set MRFTEXT_CHECKED=1 to check every array index in them. MRFTEXT_FLAGS is passed to the compiler after
the flags here, so unlike CFLAGS it can override them.
"""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

is_checked = os.environ.get("MRFTEXT_CHECKED") == "1"
# Changing a directive does not regenerate the C, so each kind of build has its own directory.
build_directory = "build/checked" if is_checked else "build/fast"
# Loops with comparisons are vectorised only if floating-point traps may be ignored.
flags = ["/O2"] if sys.platform == "win32" else ["-O3", "-g0", "-fno-trapping-math"]

kernels = [
    Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix()],
        extra_compile_args=flags + os.environ.get("MRFTEXT_FLAGS", "").split(),
        define_macros=[("MRFTEXT_PORTABLE", "1")] if is_checked else [],
    )
    for path in sorted(Path("mrftext").rglob("*.pyx"))
]

setup(
    packages=[*find_packages(include=["mrftext*"]), "mrftext.data", "mrftext.exercises"],
    ext_modules=cythonize(
        kernels,
        build_dir=build_directory,
        compiler_directives={
            "language_level": 3,
            "boundscheck": is_checked,
            "initializedcheck": is_checked,
            "wraparound": False,
            "cdivision": True,
            "autotestdict": False,
            "show_performance_hints": not is_checked,
        },
    ),
    options={"build": {"build_base": build_directory}, "build_ext": {"parallel": os.cpu_count()}},
)
