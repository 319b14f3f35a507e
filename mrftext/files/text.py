"""Decode a text file."""

import codecs
import logging
from pathlib import Path

lazy from bs4 import UnicodeDammit

from mrftext.files.compression import read_contents

_DEFAULT_ENCODINGS = ["utf-8", "windows-1252"]


def read_text(path: Path, encoding: str | None = None) -> str:
    """Decompress and decode a file, and convert its line endings to LF."""
    return normalise_line_endings(decode_file(path, encoding))


def normalise_line_endings(text: str) -> str:
    """Return `text` with LF in place of CRLF and CR."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def decode_file(path: Path, encoding: str | None) -> str:
    """Decompress and decode a file, and keep its line endings.

    A byte-order mark overrides `encoding`. An encoding other than UTF-8 is logged as a warning.
    """
    encodings = _DEFAULT_ENCODINGS if encoding is None else [_validate_encoding(encoding)]
    contents = read_contents(path)
    if not contents:
        raise ValueError("the file has no values")
    decoded = UnicodeDammit(contents, user_encodings=encodings)
    text = decoded.unicode_markup
    # If these encodings fail, UnicodeDammit guesses another, which is often wrong.
    is_decoded = decoded.original_encoding in {*encodings, decoded.detector.sniffed_encoding}
    if text is None or decoded.contains_replacement_characters or not is_decoded or "\0" in text:
        raise ValueError(
            f"the file is not text in {' or '.join(encodings)}, and its format is not recognised; if it is "
            "text, remove any NUL characters or set encoding (--encoding), such as cp1250 or utf-16-le"
        )
    if decoded.original_encoding != "utf-8":
        is_assumed = encoding is None and not decoded.detector.sniffed_encoding
        hint = "; if labels are garbled, set encoding (--encoding)" if is_assumed else ""
        logging.getLogger("mrftext").warning("%s: decoded as %s%s", path, decoded.original_encoding, hint)
    return text.lstrip("\ufeff")


def _validate_encoding(encoding: str) -> str:
    """Return the canonical name of `encoding`."""
    try:
        "".encode(encoding)  # unlike codecs.lookup, this rejects codecs such as base64
    except LookupError:
        raise ValueError(f"encoding must name a text encoding, such as cp1250, not {encoding!r}") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")
