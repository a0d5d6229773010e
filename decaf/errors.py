"""Errors whose messages are safe to log: they quote names and counts, never a person's record."""

import difflib
import inspect
import traceback
import warnings
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path


class FairreleaseError(Exception):
    """The base of every error that fairrelease raises on purpose."""


class InputError(FairreleaseError, ValueError):
    """A setting or a table cannot be used as given. The message names the cause and the remedy."""


class PrivacyWarning(UserWarning):
    """A model may give away something that it cannot protect, or has had to replace a column."""


def warn_of_privacy(message: str) -> None:
    """Issue a `PrivacyWarning` that points at the line which called this package."""
    package = str(Path(__file__).parent)
    frames = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    inside = takewhile(lambda file: file.startswith(package) or "contextlib" in file, frames)
    warnings.warn(message, PrivacyWarning, stacklevel=len(list(inside)) + 1)


def did_you_mean(word: object, choices: Iterable[object], otherwise: str = ".") -> str:
    """The end of a sentence that suggests the choice nearest to a misspelt word."""
    spellings = {str(choice).casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).casefold(), spellings, n=1)
    return f"; did you mean {spellings[nearest[0]]!r}?" if nearest else otherwise


def require_list(names: Iterable[str], role: str) -> None:
    """Raise if a list of names is a bare name, which would be taken letter by letter."""
    if isinstance(names, str):
        raise InputError(f"`{role}` must be a list; write [{names!r}].")


def require_columns(wanted: Iterable[str], columns: Iterable[str], role: str) -> None:
    """Raise unless every wanted column exists. `role` is the setting that named them."""
    require_list(wanted, role)
    present = list(columns)
    for name in wanted:
        if name not in present:
            hint = did_you_mean(name, present, "; check its spelling against the table's header.")
            raise InputError(f"`{role}` names the column {name!r}, which the table lacks{hint}")


def require_choice(value: object, choices: Iterable[str], setting: str) -> None:
    """Raise unless a setting's value is one of its choices."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"`{setting}` must be one of {', '.join(allowed)}, not {value!r}.")
