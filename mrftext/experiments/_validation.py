"""Validation of the labels and lists that define a study."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any


def validate_single_line(name: str, value: Any) -> str:
    """Return `value` if it is a non-blank, printable string, which can label a row or a panel."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {value!r}")
    if not value.strip() or not value.isprintable():
        raise ValueError(f"{name} must be one line of printable text, not {value!r}")
    return value


def validate_sequence[Item](
    name: str, values: Any, item_type: type[Item], *, can_be_empty: bool = False
) -> tuple[Item, ...]:
    """Return `values` as a tuple if every item is an instance of `item_type`."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, not {values!r}")
    items = tuple(values)
    if not items and not can_be_empty:
        raise ValueError(f"{name} must not be empty")
    for item in items:
        if not isinstance(item, item_type):
            raise TypeError(f"each item of {name} must be of type {item_type.__name__}, not {item!r}")
    return items


def check_unique_values(name: str, values: Sequence[Any]) -> None:
    """Raise ValueError if `values` contains a duplicate."""
    for index, value in enumerate(values):
        if value in values[:index]:
            raise ValueError(f"duplicate value {value!r} in {name}")


def check_known_values(name: str, values: Iterable[Any], choices: Collection[Any]) -> None:
    """Raise ValueError if one of `values` is not in `choices`, and suggest the closest match."""
    for value in values:
        if value in list(choices):  # a list, because `value` may be unhashable
            continue
        matches = get_close_matches(value, list(map(str, choices)), 1) if isinstance(value, str) else []
        hint = f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(map(repr, choices))}"
        raise ValueError(f"unknown {name} {value!r}; {hint}")


@contextmanager
def prefix_errors(location: str) -> Iterator[None]:
    """Prefix the message of a ValueError or TypeError with `location`."""
    try:
        yield
    except (ValueError, TypeError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"{location}: {error}") from error


def set_frozen_attributes(instance: object, **values: Any) -> None:
    """Set attributes of a frozen dataclass, from its ``__post_init__``."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)
