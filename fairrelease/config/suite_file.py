"""The user's own Great Expectations suite, read without the cost of importing that library."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fairrelease.decaf.errors import InputError


def read_suite_file(path: str) -> list[dict[str, Any]]:
    """The expectations of a suite that was saved by `ExpectationSuite.to_json_dict()`."""
    try:
        listed = json.loads(Path(path).read_bytes())["expectations"]
    except OSError as error:
        raise InputError(f"Cannot read the suite {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        listed = None
    if not listed or not isinstance(listed, list):  # an empty suite would pass on anything
        raise InputError(
            f"{path} lists no `expectations`; save a suite as JSON, or remove the key."
        )
    return listed


def mentioned_columns(expectation: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    """Those of the names whose cells an expectation may read."""
    if str(expectation.get("type")).startswith("expect_table_column"):
        return []
    settings = " ".join(map(str, dict(expectation.get("kwargs") or {}).values()))
    return [name for name in names if name in settings]
