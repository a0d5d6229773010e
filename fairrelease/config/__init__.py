"""The config file: its keys, their defaults, and the checks that need no data."""

from fairrelease.config.loader import (
    config_for_audit,
    config_from,
    detached_config,
    load_config,
    validated,
)
from fairrelease.config.sections import (
    Affects,
    ChildTable,
    Column,
    ColumnType,
    Declaration,
    Gates,
    Privacy,
    Retention,
    Schedule,
    Source,
)
from fairrelease.config.settings import Config, DefinitionName

__all__ = [
    "Affects",
    "ChildTable",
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
