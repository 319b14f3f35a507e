"""The encoding of text."""

import pytest

from mrftext.files import read_field, read_table


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("cp1250", "łąka"), ("shift_jis", "草地"), ("utf-16-le", "łąka"), ("mac-roman", "forêt")],
)
def test_encoding_option_decodes_labels_and_is_logged(file_writer, caplog, encoding, label):
    path = file_writer(f"x,y,habitat\n1,1,{label}\n2,1,las\n".encode(encoding))
    assert read_table(path, encoding=encoding)["habitat"].tolist() == [label, "las"]
    assert caplog.messages == [f"{path}: decoded as {encoding}"]
    assert read_field(path, encoding=encoding, positive=label).tolist() == [[1, 0]]


def test_assumed_encoding_is_logged_with_option_name(file_writer, caplog):
    read_table(file_writer("habitat,x\nforêt,1\n".encode("cp1252")))
    assert "decoded as windows-1252" in caplog.text
    assert "--encoding" in caplog.text


@pytest.mark.parametrize("encoding", [None, "UTF8", "utf-8-sig"])
@pytest.mark.parametrize("prefix", ["", "\ufeff"])
def test_utf8_is_not_logged(file_writer, caplog, encoding, prefix):
    assert list(read_table(file_writer(f"{prefix}łąka,x\n1,1\n"), encoding=encoding)) == ["łąka", "x"]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("contents", "encoding", "message"),
    [
        ("habitat,x\nforêt,1\n".encode("cp1252"), "utf-8", "not text in utf-8"),
        ("habitat,x\nťuhýk,1\n".encode("cp1250"), None, "--encoding"),
        ("x,y\n1,1\n".encode("utf-16-le"), None, "--encoding"),
        (b"x,y\n1,1\n", "polish", "must name a text encoding"),
        (b"x,y\n1,1\n", "base64", "must name a text encoding"),
    ],
)
def test_wrong_encoding_raises_instead_of_guessing(file_writer, contents, encoding, message):
    with pytest.raises(ValueError, match=message):
        read_table(file_writer(contents), encoding=encoding)
