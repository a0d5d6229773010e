"""The ways a release can fail. Their messages hold no real row and no secret."""

from fairrelease.decaf.errors import FairreleaseError, InputError

__all__ = ["BlockedError", "FairreleaseError", "InputError", "IntegrityError", "TransientError"]


class BlockedError(FairreleaseError):
    """A gate or an expectation failed, so nothing was published."""


class IntegrityError(FairreleaseError):
    """A stored file is missing or differs from its record."""


class TransientError(FairreleaseError):
    """Storage or the network failed in a way that another try may not."""
