"""Withhold whatever is not known to be safe from a sentence or record that leaves the workspace."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from fairrelease.core.records import Record

R = TypeVar("R", bound=Record)

WITHHELD = "…"
_DIGITS = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?%?"
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # a column, a group or a rule
# After these words comes a limit that the config or the code sets, or a number that only labels.
_LIMIT = "at least|at most|under|fewer than|above|top|probability|limit of"
_LABEL = "release|line|row|expectation|answered"
_SAFE = rf"{_QUOTED}|\b(?i:{_LIMIT}|{_LABEL}) {_DIGITS}"
_NUMBER = rf"(?<![\w./:-]){_DIGITS}(?![\w/-]|[.:]\w)"  # and not part of a name, a path or a URL


def without_numbers(text: str, names: Iterable[str] = ()) -> str:
    """Put "…" for each number in a sentence, but for those in quotes, in limits and in `names`."""
    worded = sorted((name for name in names if re.search(r"[^\W\d]", name)), key=len, reverse=True)
    kept = "|".join(
        [_SAFE, *(rf"(?<!\w){re.escape(name)}(?!\w)" for name in worded if name in text)]
    )
    return re.sub(f"({kept})|{_NUMBER}", lambda found: found[1] or WITHHELD, text)


def rebuilt(record: R, unchanged: str, **blurred: Any) -> R:
    """Make a record anew from the fields that `unchanged` names, and the `blurred` ones.

    Any other field gets its default, so one that is added later is withheld until it is named.
    """
    return type(record)(**{name: getattr(record, name) for name in unchanged.split()}, **blurred)
