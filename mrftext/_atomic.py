"""The atomic writer, through which the package writes every output file (guide: *Files*).

The contents go to a temporary file in the target's directory, which is synchronised to disk and then
renamed. A reader therefore finds either the old file or the complete new one.

Callers pass bytes, not a callback on an open file: NumPy and Pillow write to a file descriptor from C, and
do not report every failure with its errno.
"""

import errno
import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

#: A temporary name omits the target's name, which may already have the maximum length.
_TEMPORARY_PREFIX = ".mrftext-partial-"
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def write_atomically(path: str | os.PathLike[str], contents: bytes, *, overwrite: bool = True) -> None:
    """Write `contents` to `path` completely, or leave `path` unchanged.

    Parameters
    ----------
    path : str or path
        A symbolic link is followed. An existing file keeps its permission bits, and its owner and group
        where the process may set them. A new file follows the umask.
    contents : bytes
        The complete contents of the file.
    overwrite : bool
        If false, `path` must not exist, even if another process creates it during the call.

    Raises
    ------
    OSError
        With `path` as its ``filename``. It is a PermissionError if the existing file is read-only, and a
        FileExistsError if `path` exists and `overwrite` is false.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from mrftext.files import write_atomically
    >>> with TemporaryDirectory() as directory:
    ...     write_atomically(Path(directory, "notes.txt"), b"beta = 0.4")
    ...     Path(directory, "notes.txt").read_text()
    'beta = 0.4'
    """
    write_files_atomically({Path(path): contents}, overwrite=overwrite)


def write_files_atomically(contents_by_path: Mapping[Path, bytes], *, overwrite: bool = True) -> None:
    """Write each file as `write_atomically` does, in order, and rename none until all are on disk."""
    with ExitStack() as stack:
        temporary_paths = {}
        for path, contents in contents_by_path.items():
            with _attribute_errors_to(path):
                temporary_paths[path] = stack.enter_context(_stage_contents(path, contents, overwrite))
        for path, temporary_path in temporary_paths.items():
            with _attribute_errors_to(path):
                if temporary_path is None:
                    path.write_bytes(contents_by_path[path])
                else:
                    _commit_file(temporary_path, path, overwrite)


def check_writable(path: Path, *, overwrite: bool = True) -> None:
    """Raise the OSError that `write_atomically` would raise before writing, and leave `path` unchanged."""
    with _attribute_errors_to(path), _stage_contents(path, b"", overwrite):
        pass


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files that a killed process left in `directory`."""
    for path in directory.glob(f"{_TEMPORARY_PREFIX}*"):
        path.unlink(missing_ok=True)


@contextmanager
def _stage_contents(path: Path, contents: bytes, overwrite: bool) -> Iterator[Path | None]:
    """Yield a temporary file with `contents`, or None for a device or a pipe, which has no old data."""
    status = _validate_target(path, overwrite)
    if status is not None and not stat.S_ISREG(status.st_mode):
        yield None
        return
    temporary_path = path.resolve().with_name(f"{_TEMPORARY_PREFIX}{secrets.token_hex(8)}")
    # The umask only clears bits, so the temporary file is never more permissive than the target.
    mode = 0o666 if status is None else status.st_mode & 0o777
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=mode)) as file:
            if status is not None:
                _copy_permissions(status, temporary_path)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        yield temporary_path
    finally:
        with suppress(OSError):  # already renamed, or never created
            temporary_path.unlink()


def _validate_target(path: Path, overwrite: bool) -> os.stat_result | None:
    """Return the status of `path`, or None if it does not exist. Raise if it must not be replaced."""
    try:
        status = path.stat(follow_symlinks=overwrite)
    except FileNotFoundError:
        return None
    if not overwrite:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    # A rename needs permission only on the directory, and os.access is always true for the superuser.
    if not (status.st_mode & _WRITE_BITS and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "the file is read-only")
    return status


def _copy_permissions(status: os.stat_result, path: Path) -> None:
    """Copy the group, permission bits and owner, as far as the process and the file system allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, status.st_gid)
        with suppress(OSError):
            os.chown(path, status.st_uid, -1)
    with suppress(OSError):
        path.chmod(status.st_mode & 0o777)


def _commit_file(temporary_path: Path, path: Path, overwrite: bool) -> None:
    """Give the temporary file its final name, and synchronise the directory entry."""
    if overwrite:
        temporary_path.replace(path.resolve())
    else:
        _create_exclusive_link(temporary_path, path)
    with suppress(OSError):  # Windows and some network file systems cannot synchronise a directory
        descriptor = os.open(temporary_path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _create_exclusive_link(temporary_path: Path, path: Path) -> None:
    """Create `path` from the temporary file, or raise FileExistsError. A rename would overwrite it."""
    try:
        os.link(temporary_path, path)
    except FileExistsError:
        raise
    except OSError:  # no hard links, as on FAT: reserve the name, then rename over the reservation
        path.touch(exist_ok=False)
        try:
            temporary_path.replace(path)
        except BaseException:
            path.unlink()
            raise


@contextmanager
def _attribute_errors_to(path: Path) -> Iterator[None]:
    """Re-raise an OSError with `path` as its filename, instead of the temporary path or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
