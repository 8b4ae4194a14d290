"""Counters and histograms, served as `wasmill_handler_<name>`. Keywords are labels."""

import operator

from wit_world.imports import metrics

from ._text import to_text


def count(name: str, amount: int = 1, /, **labels: object) -> None:
    if operator.index(amount) < 0:
        raise ValueError(f"a counter cannot go down, as {name} would by {amount}")
    metrics.count(name, amount, _pairs(labels))


def observe(name: str, value: float, /, **labels: object) -> None:
    metrics.observe(name, float(value), _pairs(labels))


def _pairs(labels: dict[str, object]) -> list[tuple[str, str]]:
    return [(name, to_text(value)) for name, value in labels.items()]
