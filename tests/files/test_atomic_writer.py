"""The atomic writer under real I/O failures, and a check that the package writes files only through it."""

import ast
import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mrftext as mrf
from mrftext._atomic import check_writable, write_atomically, write_files_atomically
from mrftext.cli import main

REPOSITORY = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and resource limits")


@pytest.fixture
def path(tmp_path):
    """An existing file."""
    path = tmp_path / "map.csv"
    path.write_bytes(b"old")
    return path


@pytest.fixture(params=["hard links", "no hard links"])
def link_support(request, monkeypatch):
    def reject_link(source, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "no hard links":
        monkeypatch.setattr(os, "link", reject_link)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def run_with_size_limit(statement, directory, max_bytes):
    """Run `statement` in a subprocess in which the kernel fails any write beyond `max_bytes`."""
    script = f"""
import resource, sys
from pathlib import Path
import numpy as np
import mrftext as mrf
from mrftext.cli import main
x = np.random.default_rng(0).integers(2, size=(40, 40))
resource.setrlimit(resource.RLIMIT_FSIZE, ({max_bytes}, {max_bytes}))
{statement}
"""
    command = [sys.executable, "-B", "-c", script]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)


@posix_only
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".png", ".npy"])
def test_failed_write_field_preserves_old_file(tmp_path, suffix):
    mrf.write_field(tmp_path / f"map{suffix}", np.eye(3))
    expected = read_directory(tmp_path)
    result = run_with_size_limit(f"mrf.write_field('map{suffix}', x)", tmp_path, 160)
    assert result.stderr.endswith(f"{os.strerror(errno.EFBIG)}: 'map{suffix}'\n")
    assert read_directory(tmp_path) == expected


@posix_only
@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("main(['sample', '--out', 'new.csv'])", "new.csv"),
        ("main(['exercise', 'start', '1', '--out', 'new.py'])", "new.py"),
        (
            "from mrftext.course.gradebook import write_gradebook\n"
            "write_gradebook([['student', 1]] * 100, Path('new.csv'))",
            "new.csv",
        ),
    ],
    ids=["sample", "assignment", "gradebook"],
)
def test_failed_write_creates_no_file(tmp_path, statement, name):
    message = run_with_size_limit(statement, tmp_path, 160).stderr.splitlines()[-1]
    assert name in message
    assert os.strerror(errno.EFBIG) in message
    assert read_directory(tmp_path) == {}


@posix_only
def test_restore_replaces_neither_output_if_second_write_fails(tmp_path):
    for name in "in.csv", "out.csv", "p.csv":
        mrf.write_field(tmp_path / name, np.eye(8))
    expected = read_directory(tmp_path)
    arguments = "restore in.csv --out out.csv --probabilities p.csv --fix beta=1 --fix p=0.3 --force"
    result = run_with_size_limit(f"sys.exit(main({arguments.split()}))", tmp_path, 300)
    assert result.returncode == 1
    assert result.stderr == f"mrftext: p.csv: {os.strerror(errno.EFBIG)}\n"
    assert read_directory(tmp_path) == expected


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.EIO, "I/O error")], ids=repr)
@pytest.mark.parametrize("function_name", ["fsync", "replace"])
def test_fsync_or_replace_failure_preserves_old_file(path, monkeypatch, function_name, error):
    def raise_error(*arguments):
        raise error

    monkeypatch.setattr(os, function_name, raise_error)
    with pytest.raises(type(error)):
        write_atomically(path, b"new")
    assert read_directory(path.parent) == {path.name: b"old"}


def test_contents_are_synchronised_before_rename(path, monkeypatch):
    snapshots = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: snapshots.append(read_directory(path.parent)))
    write_atomically(path, b"new")
    assert snapshots[0].pop(path.name) == b"old"
    assert list(snapshots[0].values()) == [b"new"]
    assert read_directory(path.parent) == {path.name: b"new"}


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o666, 0o755], ids=oct)
def test_existing_file_keeps_mode_and_new_file_follows_umask(path, mode):
    new_path = path.with_name("new.csv")
    path.chmod(mode)
    previous_umask = os.umask(0o027)
    try:
        write_files_atomically({path: b"new", new_path: b"new"})
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert stat.S_IMODE(new_path.stat().st_mode) == 0o640


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only the superuser can change an owner")
def test_existing_file_keeps_owner(path):
    os.chown(path, 1234, 5678)
    write_atomically(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@posix_only
@pytest.mark.parametrize("target_name", ["map.csv", "absent.csv"])
def test_symbolic_link_is_followed(path, target_name):
    link = path.parent / "links" / "link.csv"
    link.parent.mkdir()
    link.symlink_to(f"../{target_name}")
    with pytest.raises(FileExistsError):
        write_atomically(link, b"new", overwrite=False)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert path.with_name(target_name).read_bytes() == b"new"


@posix_only
def test_named_pipe_is_written_directly(tmp_path):
    pipe = tmp_path / "pipe.csv"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        mrf.write_field(pipe, [[1, 0]])
        assert reader.read() == b"1,0\n"
    assert pipe.is_fifo()


def test_read_only_file_is_not_replaced(path, capsys):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        mrf.write_field(path, [[1, 0]])
    assert main(["sample", "--out", str(path), "--force"]) == 1
    assert capsys.readouterr() == ("", f"mrftext: {path}: the file is read-only\n")
    assert read_directory(path.parent) == {path.name: b"old"}


@pytest.mark.usefixtures("link_support")
def test_exclusive_write_creates_file_once(tmp_path):
    write_atomically(tmp_path / "new", b"first", overwrite=False)
    with pytest.raises(FileExistsError):
        write_atomically(tmp_path / "new", b"second", overwrite=False)
    assert read_directory(tmp_path) == {"new": b"first"}


@pytest.mark.usefixtures("link_support")
def test_exclusive_write_preserves_concurrently_created_file(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: (tmp_path / "new").write_bytes(b"concurrent"))
    with pytest.raises(FileExistsError):
        write_atomically(tmp_path / "new", b"late", overwrite=False)
    assert read_directory(tmp_path) == {"new": b"concurrent"}


def test_failed_exclusive_write_removes_reservation(tmp_path, monkeypatch):
    def raise_error(source, target):
        raise OSError(errno.EIO, "I/O error")

    monkeypatch.setattr(os, "link", raise_error)
    monkeypatch.setattr(os, "replace", raise_error)
    with pytest.raises(OSError, match="I/O error"):
        write_atomically(tmp_path / "new", b"new", overwrite=False)
    assert read_directory(tmp_path) == {}


@pytest.mark.parametrize("name", ["absent/map.csv", "map.csv/map.csv", "."])
def test_error_names_target_path(path, name):
    target = path.parent / name
    for operation in check_writable, lambda target: write_atomically(target, b"new"):
        with pytest.raises(OSError, match=r"^\[(Errno|WinError)") as caught:
            operation(target)
        assert caught.value.filename == str(target)
        assert "partial" not in str(caught.value)
    assert read_directory(path.parent) == {path.name: b"old"}


@posix_only
def test_write_field_accepts_file_name_of_maximum_length(tmp_path):
    name = "m" * (os.pathconf(tmp_path, "PC_NAME_MAX") - 4) + ".csv"
    mrf.write_field(tmp_path / name, [[1, 0]])
    assert read_directory(tmp_path) == {name: b"1,0\n"}


#: Functions that always write to the file system.
FILE_WRITERS = {
    "write_text", "write_bytes", "touch", "tofile", "copyfile", "copy2", "copytree", "move", "copy_into",
    "move_into", "mkstemp", "NamedTemporaryFile", "memmap", "open_memmap", "urlretrieve", "FileIO",
}  # fmt: skip
#: Functions that write to their first argument, which must therefore be an in-memory buffer.
SERIALISERS = {
    "save", "savez", "savez_compressed", "savetxt", "savefig", "imsave", "imwrite", "dump", "to_csv",
    "to_excel", "to_json", "to_html", "to_pickle", "to_parquet", "to_file", "to_netcdf", "ExcelWriter",
}  # fmt: skip
QUALIFIED_WRITERS = {"os.open", "os.rename", "os.replace", "os.link", "shutil.copy", "jupytext.write"}
#: Channels between the marker's processes, inside a private temporary directory, and one false positive.
EXEMPT_CALLS = {
    ("marking.py", "(job_directory / 'job').write_bytes"),
    ("marking.py", "(job_directory / 'hints').touch"),
    ("worker.py", "(job_directory / 'hints').open"),
}


def find_direct_writes(source):
    """Return the callee of each call in `source` that may write a file."""
    nodes = list(ast.walk(ast.parse(source)))
    buffer_names = {
        ast.unparse(node.targets[0])
        for node in nodes
        if isinstance(node, ast.Assign)
        and ast.unparse(node.value).startswith(("io.BytesIO(", "io.StringIO("))
    }
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    return [ast.unparse(call.func) for call in calls if may_write_file(call, buffer_names)]


def may_write_file(call, buffer_names):
    callee = ast.unparse(call.func)
    name = callee.rpartition(".")[2]
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if name in FILE_WRITERS or callee in QUALIFIED_WRITERS:
        return True
    if name in SERIALISERS:
        path_keywords = keywords.keys() & {"path", "path_or_buf", "buf", "file", "filename", "fname", "fp"}
        targets = [*call.args[:1], *(keywords[key] for key in path_keywords)]
        return any(ast.unparse(target) not in buffer_names for target in targets)
    if name in ("open", "fdopen", "ZipFile"):
        is_function = callee.partition(".")[0] in ("open", "ZipFile", "zipfile", "io", "os", "gzip", "Image")
        modes = [keywords["mode"]] if "mode" in keywords else call.args[int(is_function) :][:1]
        return any(not isinstance(mode, ast.Constant) or set(mode.value) - set("rbt") for mode in modes)
    return False


def test_package_writes_files_only_through_atomic_writer():
    paths = [*(REPOSITORY / "mrftext").rglob("*.py"), *(REPOSITORY / "examples").glob("*.py")]
    direct_writes = {
        (path.name, callee)
        for path in paths
        if path.name != "_atomic.py"
        for callee in find_direct_writes(path.read_text(encoding="utf-8"))
    }
    assert direct_writes == EXEMPT_CALLS


@pytest.mark.parametrize(
    "source",
    [
        "open(path, 'w')",
        "path.open('xb')",
        "path.open(mode=mode)",
        "path.write_text(text)",
        "np.save(path, x)",
        "figure.savefig(fname=path)",
        "table.to_csv(path)",
        "shutil.copy(source, path)",
    ],
)
def test_source_check_detects_direct_write(source):
    assert len(find_direct_writes(source)) == 1
