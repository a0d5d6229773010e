"""A dataset's private files: real rows, models, and releases that were blocked.

Stages hand each other references to files here. A file is named by its content, so it never
changes, and the same reference works on any machine that shares the workspace.
"""

import json
import re
import string
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import pandas as pd
import pyarrow as pa
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from fairrelease.config import Config
from fairrelease.decaf.errors import FairreleaseError
from fairrelease.errors import IntegrityError
from fairrelease.locations import is_url, real_location
from fairrelease.records import Record, sha256
from fairrelease.storage import open_store
from fairrelease.storage.store import Guard
from fairrelease.tables import from_parquet, joined, to_arrow, to_frame, to_parquet

_LAYOUT = "v1"
T = TypeVar("T")


class Ref(Record):
    """A reference to a file in the workspace, by the checksum of its content."""

    sha256: str
    suffix: str
    size: int

    @property
    def key(self) -> str:
        """Where the file is in the workspace's store."""
        return f"objects/{self.sha256}.{self.suffix}"


class Workspace:
    """One dataset's folder in a workspace, which many datasets may share."""

    def __init__(self, root: str, folder: str, *, accept_unsafe: bool = False) -> None:
        self.root, self.folder, self._accept_unsafe = root.rstrip("/"), folder, accept_unsafe
        self.store = open_store(f"{self.root}/{_LAYOUT}/{folder}", accept_unsafe=accept_unsafe)
        self.require_turn: Guard = lambda: None  # raises once a turn that was taken is lost

    @classmethod
    def of(cls, config: Config) -> Self:
        """The workspace folder of a config's dataset."""
        folder = folder_for(config.dataset)
        return cls(config.workspace, folder, accept_unsafe=config.accept_unsafe_store)

    def exists(self) -> bool:
        """Whether any run has used this folder."""
        place = self.store.location
        return bool(self.store.listing("")) if is_url(place) else Path(place).is_dir()

    def namesakes(self) -> list[Self]:
        """The folders beside this one that hold files of its dataset's name, if they can be seen.

        Each is of another destination, or of this one before it was moved.
        """
        name, folders = self.folder.rpartition("-")[0], set()
        pattern = re.compile(rf"({re.escape(name)}-[0-9a-f]{{12}})/(objects|runs)/")
        with suppress(FairreleaseError, OSError):
            keys = open_store(f"{self.root}/{_LAYOUT}").listing("")
            folders = {found[1] for found in map(pattern.match, keys) if found} - {self.folder}
        return [
            type(self)(self.root, n, accept_unsafe=self._accept_unsafe) for n in sorted(folders)
        ]

    @contextmanager
    def turn(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Hold the workspace's lock, as every writer must, so a dataset has one run at a time."""
        if not is_url(self.store.location):
            Path(self.store.location).mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.store.lock(on_wait) as self.require_turn:
            yield

    def put(self, data: bytes, suffix: str) -> Ref:
        """Store bytes under their checksum."""
        ref = Ref(sha256=sha256(data), suffix=suffix, size=len(data))
        self.keep(ref.key, data)
        return ref

    def holds(self, ref: Ref) -> bool:
        """Whether the file is there and unchanged."""
        return sha256(self.store.read(ref.key) or b"") == ref.sha256

    def get(self, ref: Ref) -> bytes:
        """A file's bytes. Raises `IntegrityError` if it is missing or changed."""
        data = self.store.read(ref.key)
        if data is None or sha256(data) != ref.sha256:
            raise IntegrityError(
                f"{self.store.location}/{ref.key} is missing or damaged; run again."
            )
        return data

    def put_table(self, table: pd.DataFrame) -> Ref:
        """Store a table as Parquet, without its index."""
        return self.put(to_parquet(to_arrow(table)), "parquet")

    def get_table(self, *parts: Ref, columns: list[str] | None = None) -> pd.DataFrame:
        """Read Parquet files, or only some of their columns, as one DataFrame."""
        return to_frame(joined(self.get_arrow(part, columns) for part in parts))

    def get_arrow(self, part: Ref, columns: list[str] | None = None) -> pa.Table:
        """Read one Parquet file, or only some of its columns."""
        return from_parquet(self.get(part), columns)

    def keep(self, key: str, data: bytes) -> str:
        """Store a file under a name of the caller's, over any earlier one, and return its place."""
        if not self.store.swap(key, None, data):
            self.store.swap(key, self.store.read(key), data)
        return f"{self.store.location}/{key}"

    def remove(self, keys: Iterable[str]) -> None:
        """Delete files while the turn is held. Records go before the objects that they name."""
        for key in sorted(keys, key=lambda key: key.startswith("objects/")):
            self.require_turn()
            self.store.delete(key)

    def keep_for(self, release_id: str, name: str, data: bytes) -> None:
        """Store one of a run's records, such as its manifest."""
        self.keep(run_key(release_id, name), data)

    def kept_for(self, release_id: str, name: str) -> bytes | None:
        """One of a run's records, or None if it has no such one."""
        return self.store.read(run_key(release_id, name))

    def place(self, release_id: str, name: str) -> str:
        """The path or URL of one of a run's records."""
        return f"{self.store.location}/{run_key(release_id, name)}"

    def remember(self, key: str, result: Any) -> None:
        """Store a stage's result as JSON, for `recall` to find."""
        self.keep(f"stages/{key}.json", to_json(result, inf_nan_mode="strings"))

    def recall(self, key: str, kind: type[T]) -> T | None:
        """A stage's earlier result, if it and every file that it refers to are still whole."""
        try:
            result = TypeAdapter(kind).validate_json(self.store.read(f"stages/{key}.json") or "")
        except ValidationError:
            return None
        return result if all(map(self.holds, refs_in(result))) else None

    def referred_to(self, key: str) -> set[str]:
        """The SHA-256 of each object that a stored JSON record refers to, whatever its type."""
        mappings: list[dict[str, Any]] = []
        with suppress(ValueError):  # a damaged record is never reused, and so needs nothing
            json.loads(self.store.read(key) or b"", object_hook=mappings.append)
        return {each["sha256"] for each in mappings if isinstance(each.get("sha256"), str)}

    def record_attempt(self, digests: list[str], attempt_id: str) -> None:
        """Note that a run audited these real rows, under each digest that identifies them.

        One is the source's, which no setting changes, and another that of its rows as they were
        read.
        """
        for digest in digests:
            self.keep(f"attempts/{digest}/{attempt_id}", b"")

    def earlier_attempts(self, digests: list[str], attempt_id: str) -> int:
        """How many other runs were audited on these real rows. Each could pass by chance."""
        keys = (key for digest in digests for key in self.store.listing(f"attempts/{digest}/"))
        return len({key.rpartition("/")[2] for key in keys} - {attempt_id})


def folder_for(dataset: str) -> str:
    """The name of the workspace folder of DESTINATION/NAME: NAME, and a hash of DESTINATION."""
    dataset = dataset.rstrip("/") if is_url(dataset) else Path(dataset).absolute().as_posix()
    destination, _, name = dataset.rpartition("/")
    return f"{name}-{sha256(real_location(destination).encode())[:12]}"


def digest_in(name: str) -> str | None:
    """The SHA-256 or UUID in the name of a file that fairrelease wrote, and None for any other."""
    words = name.partition(".")[0].split("-")
    return next((w for w in words if len(w) in (32, 64) and set(w) <= set(string.hexdigits)), None)


def run_key(release_id: str, name: str) -> str:
    """The key of one of a run's records."""
    return f"runs/{release_id}/{name}"


def refs_in(value: Any) -> Iterator[Ref]:
    """Every reference in a record, however deep."""
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, Record | dict | list):
        for item in value if isinstance(value, list) else dict(value).values():
            yield from refs_in(item)
