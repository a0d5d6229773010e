"""What a survey starts from. It is apart so that `check` and a refusal need no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .domain import Domain
from .known import Known


@dataclass(frozen=True)
class Plan:
    """What is public before any row is read."""

    blanks: Sequence[Domain]
    target: str | None = None
    favourable: Any = None
    protected: Sequence[str] = ()
    known: Mapping[str, Known] = field(default_factory=dict)
    is_keyed: bool = False  # or else each row is a person
    rows_per_person: int | None = None  # None to have it chosen

    def place(self, name: str) -> int:
        return [blank.name for blank in self.blanks].index(name)
