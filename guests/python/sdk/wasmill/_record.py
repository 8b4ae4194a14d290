"""The record that a handler is given."""

import json
import operator
from collections.abc import Callable, Iterable
from types import EllipsisType
from typing import Any, NamedTuple

from wit_world.imports import outputs, records
from wit_world.imports import wasmill_handler_types as types

from ._state import State
from ._text import Bytes, to_bytes, to_json, to_text
from ._verdict import Reject, Verdict, forward, replace


class Header(NamedTuple):
    """Names may repeat, and need not be UTF-8."""

    name: bytes
    value: bytes | None


class Record:
    """Changing its attributes changes no output."""

    partition: int
    offset: int
    timestamp: int | None
    """Milliseconds since the Unix epoch, if the record has a timestamp."""
    attempt: int
    """1 on the first try."""
    key: bytes | None
    value: bytes | None
    """None for a tombstone."""

    def __init__(self, input: types.Input, index: int) -> None:
        self.partition = input.partition
        self.offset = input.offset
        self.timestamp = input.timestamp
        self.attempt = input.attempt
        self.key = input.key
        self.value = input.value
        self._index = index

    @property
    def topic(self) -> str:
        return records.topic()

    @property
    def headers(self) -> list[Header]:
        """All headers, in order."""
        return [Header(h.name, h.value) for h in records.headers(self._index)]

    @property
    def state(self) -> State:
        """Needs `state = true` under `[allow]`.

        Using it for a record with no key rejects the record.
        """
        return State(self._index)

    @property
    def idempotency_key(self) -> str:
        """A UUID for an `Idempotency-Key` header.

        It is the same on every attempt of this record, and different for any other record or
        pipeline.
        """
        return records.idempotency_key(self._index)

    def header(self, name: Bytes) -> bytes | None:
        """The value of the last header with this name."""
        return records.header_value(self._index, to_bytes(name))

    def text(self) -> str | None:
        """The value as text, or None for a tombstone. Rejects one that is not UTF-8."""
        try:
            return None if self.value is None else self.value.decode()
        except UnicodeDecodeError as error:
            raise Reject("the value is not UTF-8") from error

    def json(self) -> Any:
        """The value as JSON, or None for a tombstone. Rejects one that does not parse."""
        text = self.text()
        try:
            return None if text is None else json.loads(text)
        except ValueError as error:
            raise Reject(f"the value is not the JSON expected: {error}") from error

    def emit(
        self,
        *,
        topic: str | None = None,
        key: Bytes | EllipsisType | None = ...,
        value: Bytes | EllipsisType | None = ...,
        headers: Iterable[tuple[Bytes, Bytes | None]] | None = None,
        timestamp: int | None = None,
    ) -> None:
        """Adds an output, which is written only if this record succeeds.

        All that is left out is the input's. A key or value of None is null. `topic` is one of
        the manifest's output topics, and `headers` take the place of the input's.
        """
        topic = None if topic is None else to_text(topic)
        timestamp = None if timestamp is None else operator.index(timestamp)
        lowered = None if headers is None else [_header(*pair) for pair in headers]
        output = outputs.Output(topic, _field(key), _field(value), lowered, timestamp)
        outputs.emit(self._index, output)

    def forward(self) -> None:
        """Emits this record as it is. For batches: outside them, return `forward()`."""
        outputs.forward(self._index)

    def replace(self, value: Bytes) -> None:
        """Emits this record with another value. For batches, as `forward` is."""
        outputs.replace(self._index, to_bytes(value))


def _field(data: Bytes | EllipsisType | None) -> outputs.Field:
    if data is ...:
        return outputs.Field_Inherited()
    if data is None:
        return outputs.Field_Absent()
    return outputs.Field_Bytes(to_bytes(data))


def _header(name: Bytes, value: Bytes | None) -> types.Header:
    return types.Header(to_bytes(name), None if value is None else to_bytes(value))


def map_json(record: Record, convert: Callable[[Any], object]) -> Verdict:
    """Replaces a record's JSON value with what `convert` makes of it.

    Tombstones are forwarded untouched.
    """
    if record.value is None:
        return forward()
    value = record.json()
    converted = convert(value)
    if converted is None and value is not None:
        raise TypeError(
            "map_json's function returned None; "
            "to drop a record return skip() or tombstone() from the handler"
        )
    return replace(to_json(converted))
