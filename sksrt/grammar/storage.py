"""The grammar's private records as plain dictionaries, for saving.

The tags and the field names are the saved format. Changing one needs a new format number and a
migration in ``sksrt._state``.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

Record = TypeVar("Record", bound=type)

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


def stored_as(tag: str) -> Callable[[Record], Record]:
    """Register a dataclass under a name that does not depend on where it is defined."""

    def register(record: Record) -> Record:
        _CLASSES[tag], _TAGS[record] = record, tag
        return record

    return register


def field_values(record: Any) -> dict[str, Any]:
    """Return the arguments that would construct a dataclass again."""
    return {item.name: getattr(record, item.name) for item in fields(record) if item.init}


def to_plain(value: Any) -> Any:
    """Replace each registered record, at any depth of lists and dictionaries, by a dictionary."""
    if type(value) in _TAGS:
        value = {"sksrt_record": _TAGS[type(value)], **field_values(value)}
    return _within(value, to_plain)


def from_plain(value: Any) -> Any:
    """Undo ``to_plain``."""
    value = _within(value, from_plain)
    if isinstance(value, dict) and "sksrt_record" in value:
        return _CLASSES[value.pop("sksrt_record")](**value)
    return value


def _within(value: Any, convert: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: convert(item) for key, item in value.items()}
    return [convert(item) for item in value] if type(value) is list else value
