"""Named values that belong to a record's key."""

import json
import math
from datetime import timedelta
from typing import Any

from wit_world.imports import state

from ._text import Bytes, to_bytes, to_json, to_text
from ._verdict import Retry

TimeToLive = timedelta | float | None
"""A number is in seconds. With None, a value stays until it is deleted."""


class State:
    """The values of one record's key.

    Writes are seen at once, and kept only if the record succeeds.
    """

    def __init__(self, index: int) -> None:
        self._index = index

    def get(self, name: str) -> bytes | None:
        """None if it was never set, was deleted or has expired."""
        return state.get(self._index, to_text(name))

    def set(self, name: str, value: Bytes, *, ttl: TimeToLive = None) -> None:
        state.set(self._index, to_text(name), to_bytes(value), _milliseconds(ttl))

    def delete(self, name: str) -> None:
        state.delete(self._index, to_text(name))

    def get_json(self, name: str, default: Any = None) -> Any:
        """A value that does not parse is a retry: the record is not to blame."""
        value = self.get(name)
        try:
            return default if value is None else json.loads(value.decode())
        except ValueError as error:
            message = f"the state {name} is not the JSON expected: {error}"
            raise Retry(message) from error

    def set_json(self, name: str, value: object, *, ttl: TimeToLive = None) -> None:
        self.set(name, to_json(value), ttl=ttl)


def _milliseconds(ttl: TimeToLive) -> int | None:
    if ttl is None:
        return None
    seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
    if not seconds >= 0:
        raise ValueError(f"{ttl!r} is not a time to live")
    # Rounded first, as 1.1 * 1000 is a little more than 1100.
    return math.ceil(min(round(seconds * 1000, 3), 2**64 - 1))
