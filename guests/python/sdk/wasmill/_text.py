"""Conversions that the bindings would trap on, rather than raise, if they were left out."""

import json

Bytes = bytes | bytearray | memoryview | str
"""A string stands for its UTF-8."""

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def to_bytes(data: Bytes) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    raise TypeError(f"expected bytes or str, not {type(data).__name__}")


def to_text(value: object) -> str:
    """Like `str`, with no lone surrogate."""
    return str(value).encode(errors="backslashreplace").decode()


def to_json(value: object) -> bytes:
    # A lone surrogate has no UTF-8, and its backslash form is its JSON escape.
    return _ENCODER.encode(value).encode(errors="backslashreplace")
