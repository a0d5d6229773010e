"""The ways a release can fail. Their messages hold no real row and no secret."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fairrelease.decaf.errors import FairreleaseError, InputError

__all__ = ["BlockedError", "FairreleaseError", "InputError", "IntegrityError", "TransientError"]


class BlockedError(FairreleaseError):
    """A gate or an expectation failed, so nothing was published."""


class IntegrityError(FairreleaseError):
    """A stored file is missing or differs from its record."""


class TransientError(FairreleaseError):
    """Storage or the network failed in a way that another try may not."""


class ManyProblemsError(InputError):
    """Several things are wrong with an input. The message lists them under a heading."""

    def __init__(self, heading: str, problems: Sequence[str] = ()) -> None:
        super().__init__("\n- ".join([heading, *problems]))
        self.problems = list(problems)


class SourceSettingError(InputError):
    """A table cannot be read, and its two arguments are the cause and a remedy under `source`.

    They are kept apart because the remedy does not apply to a table other than the source.
    """

    def __str__(self) -> str:
        return "; ".join(self.args)


class Problems:
    """Gathers what is wrong with an input, so that one try shows all of it."""

    def __init__(self) -> None:
        self.found: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Note an `InputError` that the block raises, and carry on after the block."""
        try:
            yield
        except InputError as error:
            self.found = list(dict.fromkeys([*self.found, *problems_of(error)]))

    @contextmanager
    def raised_together(self) -> Iterator[None]:
        """Run the block, then raise all that was noted, with whatever stopped the block."""
        with self.noted():
            yield
        self.raise_any()

    def raise_any(self) -> None:
        """Raise one `InputError` for all that was noted, if anything was."""
        if len(self.found) > 1:
            raise ManyProblemsError(f"{len(self.found)} problems:", self.found)
        if self.found:
            raise InputError(self.found[0])


def problems_of(error: Exception) -> list[str]:
    """The separate problems that an error reports: one, unless it lists several."""
    return error.problems if isinstance(error, ManyProblemsError) else [str(error)]
