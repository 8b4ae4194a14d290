"""A handler's answers."""

from dataclasses import dataclass

from wit_world.imports import pull

from ._text import Bytes, to_bytes


@dataclass(slots=True)
class Verdict:
    """What becomes of a record. It follows anything that the handler emitted."""

    outcome: pull.Outcome


_FORWARD = Verdict(pull.Outcome_Forward())
_TOMBSTONE = Verdict(pull.Outcome_Tombstone())
_SKIP = Verdict(pull.Outcome_Done())


def forward() -> Verdict:
    """Write the record as it is."""
    return _FORWARD


def replace(value: Bytes) -> Verdict:
    """Write the record with this value."""
    return Verdict(pull.Outcome_Replace(to_bytes(value)))


def tombstone() -> Verdict:
    """Write the record with a null value."""
    return _TOMBSTONE


def skip() -> Verdict:
    """Write nothing but what was emitted."""
    return _SKIP


class Retry(Exception):
    """The record may succeed later, no sooner than `after` seconds. Spends an attempt."""

    def __init__(self, message: str, *, after: float | None = None) -> None:
        super().__init__(message)
        most_ms = 2**32 - 1
        self.after_ms = round(min(max(after * 1000, 0), most_ms)) if after else None


class Reject(Exception):
    """The record will never succeed."""


@dataclass(slots=True)
class Acknowledgement:
    """How much of a batch is done."""

    done: int
    failure: Exception | None


def acknowledge(done: int, failure: Exception | None = None) -> Acknowledgement:
    """The first `done` records succeeded, and the rest come again.

    `failure` is that of the record after those.
    """
    if done not in range(2**32):
        raise ValueError(f"{done!r} is not a number of records")
    return Acknowledgement(int(done), failure)
