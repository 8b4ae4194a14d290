"""The pipeline's settings."""

from wit_world.imports import config as config_table
from wit_world.imports import secrets


def config(name: str) -> str | None:
    """A value from the manifest's `[config]` table."""
    return config_table.get(name)


def secret(name: str) -> str | None:
    """A value from the manifest's `[secrets]` table."""
    return secrets.get(name)
