"""What a user says about a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from .schema.rows import RARE_BELOW


@dataclass(frozen=True)
class TableSpec:
    """The columns' roles, and what to keep and to hide. `Decaf.fit` explains each field."""

    target: str | None = None
    protected: Sequence[str] = ()
    rules: Sequence[str] = ()
    relations: bool = True
    ignore_relations: Sequence[str] = ()
    public: Sequence[str] = ()
    rare_below: int = RARE_BELOW

    @property
    def roles(self) -> list[str]:
        """The target, if there is one, and the protected columns."""
        return [*([] if self.target is None else [self.target]), *self.protected]
