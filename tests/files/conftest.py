"""Fixtures shared by the tests of the readers."""

import pytest


@pytest.fixture
def file_writer(tmp_path):
    """A function that writes text or bytes to a file with no suffix, and returns its path."""

    def write_file(contents):
        path = tmp_path / "input"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write_file
