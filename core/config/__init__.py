"""The config file: its keys, their defaults, and the checks that need no data."""

from fairrelease.core.config.dataset import Config, Definition
from fairrelease.core.config.loading import detached_config, load_config, validated
from fairrelease.core.config.options import Gates, Retention, Schedule
from fairrelease.core.config.source import Column, ColumnType, Source

__all__ = [
    "Column",
    "ColumnType",
    "Config",
    "Definition",
    "Gates",
    "Retention",
    "Schedule",
    "Source",
    "detached_config",
    "load_config",
    "validated",
]
