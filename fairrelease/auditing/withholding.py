"""Withhold whatever is not known to be safe from a sentence or record that leaves the workspace."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from fairrelease.records import Record

R = TypeVar("R", bound=Record)

_DIGITS = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?%?"
_NUMBER = rf"(?<![\w./:-]){_DIGITS}(?![\w/-]|[.:]\w)"  # and not part of a name, a path or a URL
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # a column, a group or a rule
_LABEL = rf"\b(?i:release|line|row|expectation|answered) {_DIGITS}"
_LIMIT_WORDS = "at least|at most|under|fewer than|above|top|probability|limit of"
_LIMIT = rf"\b(?i:{_LIMIT_WORDS}) {_DIGITS}(?: of the {_DIGITS})?"  # the config's or the code's


def has_number(text: str, names: Iterable[str] = ()) -> bool:
    """Whether a sentence has a number, other than in quotes, in a label or in one of `names`."""
    return _masked(text, names) != text


def without_numbers(text: str, names: Iterable[str] = ()) -> str:
    """Put "…" for each such number, but for limits. It is for text that cannot be left out."""
    return _masked(text, names, _LIMIT)


def without_findings(expectation: str) -> str:
    """Leave out the clauses that say what was found, as in "at least 100 rows, not 60"."""
    expected, *others = expectation.split(", ")
    return ", ".join(
        [without_numbers(expected), *(clause for clause in others if not has_number(clause))]
    )


def rebuilt(record: R, unchanged: str, **blurred: Any) -> R:
    """Make a record anew from the fields that `unchanged` names, and the `blurred` ones.

    Any other field gets its default, so one that is added later is withheld until it is named.
    """
    return type(record)(**{name: getattr(record, name) for name in unchanged.split()}, **blurred)


def _masked(text: str, names: Iterable[str], *patterns: str) -> str:
    worded = [name for name in names if name in text and re.search(r"[^\W\d]", name)]
    whole = [rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(worded, key=len, reverse=True)]
    kept = "|".join([_QUOTED, _LABEL, *patterns, *whole])
    return re.sub(f"({kept})|{_NUMBER}", lambda found: found[1] or "…", text)
