"""Write a wasmill handler in Python.

In `handler.py`, define `handle(record)`, which returns a verdict, or `handle_batch(records)`,
which returns an acknowledgement. `print`, `time`, `random`, `open` and `urllib.request` work
within what the manifest grants.
"""

from . import log, metrics
from ._record import Header, Record, map_json
from ._settings import config, secret
from ._state import State
from ._text import Bytes
from ._verdict import (
    Acknowledgement,
    Reject,
    Retry,
    Verdict,
    acknowledge,
    forward,
    replace,
    skip,
    tombstone,
)

__all__ = [
    "Acknowledgement",
    "Bytes",
    "Header",
    "Record",
    "Reject",
    "Retry",
    "State",
    "Verdict",
    "acknowledge",
    "config",
    "forward",
    "log",
    "map_json",
    "metrics",
    "replace",
    "secret",
    "skip",
    "tombstone",
]
