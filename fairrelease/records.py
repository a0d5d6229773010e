"""What every stored or handed-over value builds on."""

import hashlib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable, and blind to keys that a later version may add."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
