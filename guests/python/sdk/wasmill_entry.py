"""Turns an author's function into a world's export. Its top level runs during the build."""

import importlib
import io
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from wasmill import Acknowledgement, Record, Reject, Retry, Verdict, _project
from wasmill._text import to_text
from wit_world.imports import pull
from wit_world.imports import wasmill_handler_types as types

# The standard library imports these only on first use, when there are no files to import from.
_IMPORTED_LATE = ["_strptime", "encodings.ascii", "encodings.idna", "encodings.latin_1"]
_IMPORTED_LATE += ["encodings.cp1252", "encodings.utf_8_sig", "encodings.utf_16"]

for _name in _IMPORTED_LATE:
    importlib.import_module(_name)
_project.prepare("handler")
if "urllib.request" in sys.modules:
    from wasmill import _http

    _http.install()
if isinstance(sys.stdout, io.TextIOWrapper):
    # So that a line is logged with the record that printed it.
    sys.stdout.reconfigure(line_buffering=True)


class WitWorld:
    def run(self) -> None:
        outcome: pull.Outcome | None = None
        while (input := pull.next(outcome)) is not None:
            try:
                verdict = _load("handle")(Record(input, 0))
                if not isinstance(verdict, Verdict):
                    expected = "forward(), replace(value), skip() or tombstone()"
                    raise _wrong_answer(verdict, expected)
                outcome = verdict.outcome
            except BaseException as error:  # noqa: BLE001
                outcome = pull.Outcome_Failed(_failure(error))

    def handle_batch(self, inputs: list[types.Input]) -> types.Acknowledgement:
        try:
            records = [Record(input, index) for index, input in enumerate(inputs)]
            answer = _load("handle_batch")(records)
            if not isinstance(answer, Acknowledgement):
                raise _wrong_answer(answer, "acknowledge(count)")
        except BaseException as error:  # noqa: BLE001
            # A raised rejection does not say whose it is. As an exception it makes the host split
            # the batch.
            anonymous = isinstance(error, Reject) and len(inputs) > 1
            lower = _exception if anonymous else _failure
            return types.Acknowledgement(0, lower(error))
        failure = None if answer.failure is None else _failure(answer.failure)
        return types.Acknowledgement(answer.done, failure)


@cache
def _load(function: str) -> Callable[[Any], object]:
    if "random" in sys.modules:
        # It was seeded during the build, so every instance would repeat it.
        sys.modules["random"].seed()
    module = importlib.import_module("handler")
    handle: Callable[[Any], object] = getattr(module, function)
    return handle


def _wrong_answer(answer: object, expected: str) -> TypeError:
    given = "None" if answer is None else f"a value of type {type(answer).__name__}"
    return TypeError(f"the handler returned {given}; it must return {expected}")


def _failure(error: BaseException) -> types.Failure:
    if isinstance(error, Retry):
        return types.Failure_Retry(types.RetryRequest(error.after_ms, to_text(error)))
    if isinstance(error, Reject):
        return types.Failure_Reject(to_text(error))
    return _exception(error)


def _exception(error: BaseException) -> types.Failure:
    """The message and then the frames, innermost first, since long messages are cut at the end."""
    frames = []
    entry = error.__traceback__
    while entry is not None:
        code = entry.tb_frame.f_code
        if code.co_filename != __file__ and "importlib" not in code.co_filename:
            place = f"{code.co_filename}:{entry.tb_lineno}"
            frames.append(f"\n    at {code.co_qualname} ({place})")
        entry = entry.tb_next
    message = f"{type(error).__name__}: {error}{''.join(reversed(frames))}"
    return types.Failure_Exception(to_text(message))
