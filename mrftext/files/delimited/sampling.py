"""Split only the start and the end of a large text into cells, which suffices to detect its layout."""

import io
import re
from typing import NamedTuple

import numpy as np

from mrftext._arguments import Array
from mrftext.files.cells import Cells
from mrftext.files.delimited.separators import split_records
from mrftext.files.delimited.splitting import parse_records

#: The number of lines that are sampled at each end.
SAMPLE_LINE_COUNT = 100
#: A text with fewer lines than this multiple of `SAMPLE_LINE_COUNT` is split whole.
MIN_SAMPLE_MULTIPLE = 50
_CHUNK_LENGTH = 2**18
_IRREGULAR_LINE_PATTERN = re.compile(r"\n[ \t]*(?:#[^\n]*|\r?)(?=\n)")


class TextSample(NamedTuple):
    """The cells at both ends of a text, with their true line numbers, and the whole text.

    `irregular_lines` has the span of each line that is blank or starts with #, with the preceding line feed,
    by its line number. Those lines are also sampled, so `cells` has any of them that are rows.
    """

    cells: Cells
    text: str
    line_count: int
    irregular_lines: dict[int, slice]

    def remove_lines(self, line_numbers: list[int]) -> TextSample:
        """Return the sample with a text that lacks the irregular lines in the sorted `line_numbers`."""
        spans = [self.irregular_lines[number] for number in line_numbers]
        starts = [0, *(span.stop for span in spans)]
        stops = [*(span.start for span in spans), len(self.text)]
        text = "".join([self.text[start:stop] for start, stop in zip(starts, stops)])
        return self._replace(text=text, line_count=self.line_count - len(spans), irregular_lines={})

    def is_near_end(self, line_numbers: Array) -> Array:
        """Return the mask of the `line_numbers` that are in the first or the last part of the sample."""
        return (line_numbers <= SAMPLE_LINE_COUNT) | (line_numbers > self.line_count - SAMPLE_LINE_COUNT)

    def find_span(self, first_line_number: int, last_line_number: int) -> slice:
        """Return the span of the lines from one in the first part of the sample to one in the last."""
        start = _find_line_start(self.text, first_line_number - 1)
        return slice(start, _find_line_end(self.text, self.line_count - last_line_number))


class SpanReader(io.TextIOBase):
    """A stream of `prefix` and then a span of `text`. Unlike `io.StringIO`, it does not copy the text."""

    def __init__(self, prefix: str, text: str, span: slice) -> None:
        self._prefix = prefix
        self._text = text
        self._offset = span.start
        self._stop = span.stop

    def read(self, size: int | None = -1, /) -> str:
        """Return what remains of the prefix, or else at most `size` characters of the span."""
        if prefix := self._prefix:
            self._prefix = ""
            return prefix
        start = self._offset
        self._offset = self._stop if size is None or size < 0 else min(start + size, self._stop)
        return self._text[start : self._offset]


def sample_text(text: str, has_header: bool | None) -> TextSample | None:
    """Return the sample, or None if `text` is short or the sample has no rows or an error at either end."""
    line_count, irregular_lines = _scan_lines(text)
    if line_count < MIN_SAMPLE_MULTIPLE * SAMPLE_LINE_COUNT:
        return None
    head = text[: _find_line_start(text, SAMPLE_LINE_COUNT)]
    tail = text[_find_line_end(text, SAMPLE_LINE_COUNT) + 1 :]
    tail_line_number = line_count - SAMPLE_LINE_COUNT + 1
    middle_records = {
        number: text[span][1:].removesuffix("\r")
        for number, span in irregular_lines.items()
        if SAMPLE_LINE_COUNT < number < tail_line_number
    }
    if any("\r" in part.replace("\r\n", "") for part in (head, tail, *middle_records.values())):
        return None  # the line numbers count only LF
    if any(line.count('"') % 2 for line in middle_records.values()):
        return None  # a quoted cell may continue on another line
    try:
        records = split_records(head) | middle_records | split_records(tail, tail_line_number)
        cells = parse_records(records, has_header)
    except ValueError:
        return None  # the sample may end inside a quoted cell, so only the whole text proves an error
    is_two_sided = cells.line_numbers[0] < SAMPLE_LINE_COUNT < tail_line_number <= cells.line_numbers[-1]
    return TextSample(cells, text, line_count, irregular_lines) if is_two_sided and cells.separator else None


def count_character(text: str, character: str, span: slice) -> int:
    """Count an ASCII character in a span of `text`, several times faster than `str.count`."""
    chunks = (
        text[start : min(start + _CHUNK_LENGTH, span.stop)].encode()
        for start in range(span.start, span.stop, _CHUNK_LENGTH)
    )
    return sum(int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character))) for chunk in chunks)


def _scan_lines(text: str) -> tuple[int, dict[int, slice]]:
    """Return the number of lines, and the attribute `irregular_lines` of `TextSample`."""
    irregular_lines = {}
    line_count = 1
    start = 0
    while start < len(text):
        stop = text.find("\n", start + _CHUNK_LENGTH)
        stop = len(text) if stop < 0 else stop
        codes = np.frombuffer(text[start:stop].encode() + b"\n", np.uint8)
        is_line_feed = codes[:-1] == ord("\n")
        # The pattern is several times slower than this test, which most chunks fail.
        if (is_line_feed & ((codes[1:] <= ord(" ")) | (codes[1:] == ord("#")))).any():
            line_number = line_count
            for match in _IRREGULAR_LINE_PATTERN.finditer(text, start, stop + 1):
                line_number += text.count("\n", start, match.end())
                irregular_lines[line_number] = slice(*match.span())
                start = match.end()
        line_count += int(np.count_nonzero(is_line_feed))
        start = stop
    return line_count, irregular_lines


def _find_line_start(text: str, skipped_line_count: int) -> int:
    """Return the offset that follows the first `skipped_line_count` lines."""
    offset = 0
    for _ in range(skipped_line_count):
        offset = text.index("\n", offset) + 1
    return offset


def _find_line_end(text: str, skipped_line_count: int) -> int:
    """Return the offset of the line feed that precedes the last `skipped_line_count` lines."""
    offset = len(text)
    for _ in range(skipped_line_count):
        offset = text.rindex("\n", 0, offset)
    return offset
