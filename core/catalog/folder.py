"""A store in a local or mounted folder."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from fairrelease.core.errors import InputError


class FolderStore:
    def __init__(self, location: str) -> None:
        self.location, self._root = location, Path(location)

    def check(self) -> None:
        root = self._root.absolute()
        nearest = next(folder for folder in [root, *root.parents] if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(
                f"Cannot write under {nearest}; choose a folder that you can write to."
            )

    def read(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        path = self._root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._root / ".lock"):
            current = self.read(key)
            if current == expected:
                with replacing(path) as draft:
                    draft.write_bytes(data)
            return current in (expected, data)

    def keys(self, prefix: str) -> list[str]:
        files = (path for path in (self._root / prefix).rglob("[!.]*") if path.is_file())
        return sorted(path.relative_to(self._root).as_posix() for path in files)

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is whole and on disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
