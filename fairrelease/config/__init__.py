"""The config file: its keys, their defaults, and the checks that need no data."""

from fairrelease.config.base import Affects
from fairrelease.config.loader import (
    config_for_audit,
    config_from,
    detached_config,
    load_config,
    validated,
)
from fairrelease.config.options import Gates, Privacy, Retention, Schedule
from fairrelease.config.settings import Config, DefinitionName
from fairrelease.config.source import Column, ColumnType, Declaration, Source

__all__ = [
    "Affects",
    "Column",
    "ColumnType",
    "Config",
    "Declaration",
    "DefinitionName",
    "Gates",
    "Privacy",
    "Retention",
    "Schedule",
    "Source",
    "config_for_audit",
    "config_from",
    "detached_config",
    "load_config",
    "validated",
]
