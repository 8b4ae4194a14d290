"""Conversions that the bindings would trap on, rather than raise, if they were left out."""

Bytes = bytes | bytearray | memoryview | str
"""A string stands for its UTF-8."""


def to_bytes(data: Bytes) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    raise TypeError(f"expected bytes or str, not {type(data).__name__}")


def to_text(value: object) -> str:
    """Like `str`, with no lone surrogate."""
    return str(value).encode(errors="backslashreplace").decode()
