"""The ways a release can fail. Their messages hold no real row and no secret."""

from collections.abc import Iterator
from contextlib import contextmanager

from fairrelease.decaf.errors import FairreleaseError, InputError

__all__ = ["BlockedError", "FairreleaseError", "InputError", "IntegrityError", "TransientError"]

_BULLET = "\n- "


class BlockedError(FairreleaseError):
    """A gate or an expectation failed, so nothing was published."""


class IntegrityError(FairreleaseError):
    """A stored file is missing or differs from its record."""


class TransientError(FairreleaseError):
    """Storage or the network failed in a way that another try may not."""


class Problems:
    """Gathers what is wrong with an input, so that one try shows all of it."""

    def __init__(self) -> None:
        self.found: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.found = list(dict.fromkeys([*self.found, *problems_of(error)]))

    @contextmanager
    def raised_together(self) -> Iterator[None]:
        """End with all that was noted, and with whatever stopped the work inside."""
        with self.noted():
            yield
        self.raise_any()

    def raise_any(self) -> None:
        if len(self.found) > 1:
            raise InputError(_BULLET.join([f"{len(self.found)} problems:", *self.found]))
        if self.found:
            raise InputError(self.found[0])


def problems_of(error: Exception) -> list[str]:
    return str(error).split(_BULLET)[1:] or [str(error)]
