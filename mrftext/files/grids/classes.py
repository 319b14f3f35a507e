"""Encode a grid of class labels, such as H and D, as the indicator of one class."""

from string import ascii_lowercase
from unicodedata import normalize

import numpy as np
lazy import pandas as pd

from mrftext._arguments import Array
from mrftext.files.cell_parsing import SPREADSHEET_ERROR_PATTERN, parse_cell
from mrftext.files.cells import Cells
from mrftext.files.grids.labels import are_consecutive, create_ambiguity_error


def get_text_class(positive: object) -> str | None:
    """Return `positive` as a normalised label, or None if it is None or a number."""
    if positive is None or np.isfinite(parse_cell(str(positive), allow_booleans=False)):
        return None
    return _normalise_label(str(positive))


def encode_text_class(body: Array, text_class: str) -> Array:
    """Return 1 for `text_class`, 0 for other labels, NaN if missing and infinity for a spreadsheet error."""
    codes, distinct_cells = pd.factorize(body.ravel())
    labels = [_normalise_label(cell) for cell in distinct_cells]
    values = []
    for label in labels:
        if label != text_class and _fold_label(label) == _fold_label(text_class):
            raise ValueError(f"positive is {text_class!r}, but the grid has {label!r}; use one spelling")
        if label != text_class and np.isnan(parse_cell(label)):
            values.append(np.nan)
        else:
            values.append(
                np.inf if SPREADSHEET_ERROR_PATTERN.fullmatch(label) else float(label == text_class)
            )
    return np.array(values)[codes].reshape(body.shape)


def detect_class_grid_labels(text: Array, line_number: int, text_class: str) -> tuple[int, int]:
    """Return the number of label rows and of label columns around a grid of classes, each 0 or 1."""
    has_label_row = len(text) > 1 and _are_axis_labels(text[0], text[1:], text_class, f"line {line_number}")
    body = text[int(has_label_row) :]
    has_label_column = min(body.shape) > 1 and _are_axis_labels(
        body[:, 0], body[:, 1:], text_class, "the first column"
    )
    return int(has_label_row), int(has_label_column or (has_label_row and not text[0, 0].strip()))


def reject_truncated_rows(cells: Cells, body: Array) -> None:
    """Raise if a line that was dropped as a title or a footnote holds only classes that occur in `body`."""
    classes = _collect_classes(body) if cells.titles else set()
    for line_number, title in cells.titles.items():
        title_cells = [_normalise_label(cell) for cell in title if not np.isnan(parse_cell(cell))]
        if title_cells and classes.issuperset(title_cells):
            raise ValueError(
                f"line {line_number} has {len(title_cells)} label{'s' * (len(title_cells) != 1)} but the "
                f"grid has {body.shape[1]} columns; write NA for a missing value, and start a title with #"
            )


def _are_axis_labels(cells: Array, other_cells: Array, text_class: str, location: str) -> bool:
    """Return whether `cells` are distinct, and are not among the classes in `other_cells`."""
    labels = [_normalise_label(cell) for cell in cells]
    if len(set(labels)) < len(labels):
        return False
    classes = _collect_classes(other_cells) | {text_class}
    labels = [label for label in labels if not np.isnan(parse_cell(label))]
    if len(labels) > 1 and are_consecutive(labels):
        return True
    new_label_count = len(set(labels) - classes)
    if new_label_count == 1 == sum(not np.isfinite(parse_cell(label, False)) for label in classes):
        return False  # the new label is the only class apart from `text_class`
    # A sequence of letters, such as A, B, C, D, may include a class.
    are_consecutive_letters = len(labels) > 2 and "".join(labels).lower() in ascii_lowercase
    if new_label_count and (new_label_count == len(labels) or (are_consecutive_letters and len(labels) > 3)):
        return True
    if 2 * new_label_count > len(labels) or (new_label_count and are_consecutive_letters):
        raise create_ambiguity_error(location, labels)
    return False


def _collect_classes(cells: Array) -> set[str]:
    """Return the distinct labels in `cells`, without missing values."""
    return {_normalise_label(cell) for cell in set(cells.flat) if not np.isnan(parse_cell(cell))}


def _fold_label(label: str) -> str:
    """Return `label` without the differences that are typing errors: case, width and a trailing full stop."""
    return normalize("NFKC", label).casefold().rstrip(".")


def _normalise_label(cell: str) -> str:
    """Return `cell` in Unicode NFC form, without leading or trailing whitespace."""
    return normalize("NFC", cell.strip())
