"""The host's log, which adds the pipeline and the record to each line."""

from wit_world.imports.log import Level, write

from ._text import to_text


def debug(message: object) -> None:
    write(Level.DEBUG, to_text(message))


def info(message: object) -> None:
    write(Level.INFO, to_text(message))


def warn(message: object) -> None:
    write(Level.WARN, to_text(message))


def error(message: object) -> None:
    write(Level.ERROR, to_text(message))
