"""Read one dataset's releases from its destination, and export them to a file."""

import copy
import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api import types

from fairrelease.catalog.manifest import MANIFEST, File, Manifest
from fairrelease.catalog.migrations import NewerFormatError
from fairrelease.catalog.state import Events, Revoked, read_pointer
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.errors import IntegrityError
from fairrelease.locations import NAME_PATTERN
from fairrelease.records import sha256
from fairrelease.storage import open_store
from fairrelease.storage.store import Guard, GuardedStore, replacing
from fairrelease.tables import from_parquet

_LISTED_FILE = re.compile(
    r'"path": "(data/[^"]+)",[^{}]*"sha256": "([0-9a-f]{64})"(?!,\s*"rows": 0\b)'
)

# Text that a spreadsheet would run. A signed number, or a sign alone, is no formula.
_FORMULA = r"^([=@\t\r]|[+-][\d.,\s+-]*[^\d.,\s+-])"


class WithdrawnError(InputError):
    """The data that was asked for was revoked or pruned."""


def release_key(release_id: str, path: str = "") -> str:
    """The key of a release's folder or of a file in it. Raises for an id that is not safe."""
    if not re.fullmatch(NAME_PATTERN, release_id):
        raise InputError(
            f"{release_id!r} cannot be a release id; use up to 100 letters, digits, dots, dashes "
            "and underscores, starting with a letter or a digit."
        )
    return f"releases/{release_id}/{path}"


class Releases:
    """The releases under DESTINATION/NAME. A release exists once its manifest does."""

    def __init__(self, location: str | Path, *, accept_unsafe: bool = False) -> None:
        self.store = open_store(str(location).rstrip("/"), accept_unsafe=accept_unsafe)
        self.events = Events(self.store)

    def guarded(self, guard: Guard) -> Self:
        """A copy that calls `guard` before each write, so that a writer who lost its turn stops."""
        guarded = copy.copy(self)
        guarded.store = GuardedStore(self.store, guard)
        guarded.events = Events(guarded.store)
        return guarded

    def place(self, release_id: str) -> str:
        """The path or URL of a release's folder."""
        return f"{self.store.location}/{release_key(release_id)}".rstrip("/")

    def latest_id(self) -> str:
        """The id that `latest.json` points at. Raises `InputError` if there is none."""
        pointer = read_pointer(self.store)
        if pointer.release_id:
            return pointer.release_id
        if pointer.revision:
            raise InputError(
                f"Every release at {self.store.location} was revoked or rolled back; ask its "
                "owner for a new one."
            )
        raise self._nothing_here()

    def ids(self) -> list[str]:
        """Every release's id, even where its manifest is damaged."""
        paths = (key.split("/") for key in self.store.listing("releases/"))
        return [path[1] for path in paths if path[2:] == [MANIFEST]]

    def standing_ids(self) -> set[str]:
        """The ids of the releases that were not revoked."""
        return set(self.ids()) - self.events.release_ids("revoke")

    def unfinished_ids(self) -> set[str]:
        """The ids that have files but no manifest, as an interrupted publisher leaves them."""
        return {key.split("/")[1] for key in self.store.listing("releases/")} - {*self.ids()}

    def withdrawn_ids(self) -> set[str]:
        """The ids that are on record as pruned or revoked, or whose release has a revoked file."""
        revoked, pruned = self.revoked(), self.events.release_ids("prune")
        touched = filter(revoked.touches, self.history() if revoked.releases else [])
        return pruned | revoked.releases | {manifest.release_id for manifest in touched}

    def revoked(self) -> Revoked:
        """The releases that were revoked, and the checksums of their Parquet files."""
        ids, files = self.events.release_ids("revoke"), dict[str, str]()
        for release_id in sorted(ids):
            recorded = self.events.revoked_files(release_id)
            checksums = recorded or [checksum for _, checksum in self.checksums(release_id)]
            files |= dict.fromkeys(checksums, release_id)
        return Revoked(releases=ids, files=files)

    def checksums(self, release_id: str) -> set[tuple[str, str]]:
        """The path and SHA-256 of each data file that has rows.

        If the manifest is damaged or not yet written: what is left of it, and the files themselves.
        """
        try:
            return {(file.path, file.sha256) for file in self.manifest(release_id).filled_files}
        except (IntegrityError, InputError):
            remains = self.store.read(release_key(release_id, MANIFEST)) or b""
        found = set(_LISTED_FILE.findall(remains.decode(errors="replace")))
        for path in self.paths(release_id):
            data = path.startswith("data/") and self.store.read(release_key(release_id, path))
            if data and _may_have_rows(data):
                found.add((path, sha256(data)))
        return found

    def require_any(self) -> None:
        """Raise `InputError` if nothing was ever published here, as when the path is mistyped."""
        if not self.store.listing("releases/"):
            raise self._nothing_here()

    def exists(self, release_id: str) -> bool:
        """Whether a release has a manifest, whole or not."""
        return self.store.read(release_key(release_id, MANIFEST)) is not None

    def manifest(self, release_id: str | None = None) -> Manifest:
        """A release's manifest, by default the latest's. A revoked release still has one."""
        release_id = self.latest_id() if release_id is None else release_id
        key = release_key(release_id, MANIFEST)
        data, where = self.store.read(key), f"{self.store.location}/{key}"
        if data is None:
            self._refuse_withdrawn(release_id)
            raise InputError(
                f"There is no release {release_id!r} at {self.store.location}; "
                "`fairrelease list` shows those there are."
            )
        manifest = Manifest.from_json(data, where)
        if manifest.release_id != release_id or manifest.problems:
            raise IntegrityError(f"{where} belongs to another run; restore it.")
        return manifest

    def stored_fields(self, release_id: str) -> dict[str, Any]:
        """A manifest's JSON as it was written, so that its checksum is the one on record."""
        self.manifest(release_id)  # raises unless it is there and whole
        return json.loads(self.store.read(release_key(release_id, MANIFEST)) or b"")

    def history(self, *, skip_newer: bool = False) -> list[Manifest]:
        """The releases whose manifests are whole, revoked ones too, newest first.

        One of a newer format raises, since whoever decides without it would misjudge what is
        latest, rolled back or unchanged. Only a listing may skip it.
        """

        def readable(release_id: str) -> Manifest | None:
            try:
                return self.manifest(release_id)
            except NewerFormatError:
                if not skip_newer:
                    raise
                return None
            except (IntegrityError, InputError):
                # A store that refuses us must not pass for one without a history.
                self.exists(release_id)
                return None

        with ThreadPoolExecutor(8) as pool:
            manifests = filter(None, pool.map(readable, self.ids()))
            return sorted(manifests, key=lambda manifest: manifest.rank, reverse=True)

    def verify(self, release_id: str | None = None) -> Manifest:
        """Raise `IntegrityError` unless the release holds exactly the files its manifest lists."""
        manifest = self.manifest(release_id)
        self._refuse_withdrawn(manifest.release_id)
        revoked = self.revoked()
        for definition in manifest.datasets:
            self._refuse_revoked(manifest, definition, revoked, as_latest=release_id is None)
        for file in manifest.files:
            self.checked(manifest, file)
        if strays := sorted(self.paths(manifest.release_id) - manifest.paths):
            raise IntegrityError(
                f"Release {manifest.release_id} holds {strays[0]}, which its manifest does not "
                "list and no audit has seen; remove it."
            )
        return manifest

    def is_intact(self, release_id: str) -> bool:
        """Whether `verify` accepts a release."""
        try:
            self.verify(release_id)
        except (IntegrityError, WithdrawnError):
            return False
        return True

    def paths(self, release_id: str) -> set[str]:
        """The paths of the files that a release's folder holds now, apart from the manifest."""
        folder = release_key(release_id)
        return {key.removeprefix(folder) for key in self.store.listing(folder)} - {MANIFEST}

    def table(
        self, definition: str, release_id: str | None = None, table: str = MAIN
    ) -> pd.DataFrame:
        """One table of a release, by default the latest, as a DataFrame."""
        return pa.concat_tables(self.parts(definition, release_id, table)).to_pandas()

    def parts(
        self, definition: str, release_id: str | None = None, table: str = MAIN
    ) -> Iterator[pa.Table]:
        """One table's Parquet files, each checked against the manifest as it is read."""
        manifest = self.manifest(release_id)
        if release_id is None:
            revoked = self._revoked_if_visible()
        else:
            self._refuse_withdrawn(release_id)
            revoked = self.revoked()
        if definition not in manifest.datasets:
            raise InputError(
                f"Release {manifest.release_id} has no {definition!r} dataset; choose from "
                f"{', '.join(manifest.datasets)}."
            )
        self._refuse_revoked(manifest, definition, revoked, as_latest=release_id is None)
        dataset = manifest.datasets[definition]
        if table not in dataset.by_table:
            others = f", or choose from {', '.join(dataset.tables)}" * bool(dataset.tables)
            raise InputError(
                f"Release {manifest.release_id} has no table {table!r}; name none for the "
                f"{'main' if others else 'only'} one{others}."
            )
        return (from_parquet(self.checked(manifest, file)) for file in dataset.by_table[table])

    def warning(self, release_id: str | None = None) -> str:
        """Say that a release, by default the latest, is flagged. Otherwise return no text.

        A reader who may not list the bucket is refused a flag that is not there.
        """
        with suppress(InputError, PermissionError):
            if event := self.events.flag_of(release_id or self.latest_id()):
                return f"Release {event.release_id} was {event}"
        return ""

    def checked(self, manifest: Manifest, file: File) -> bytes:
        """One file's bytes. Raises unless they have the manifest's checksum."""
        data = self.store.read(release_key(manifest.release_id, file.path))
        if data is None or sha256(data) != file.sha256:
            self._refuse_withdrawn(manifest.release_id)
            fault = "is missing" if data is None else "does not match its checksum"
            raise IntegrityError(
                f"{file.path} of release {manifest.release_id} {fault}; restore it or use another "
                "release."
            )
        return data

    def _refuse_withdrawn(self, release_id: str) -> None:
        if event := self.events.withdrawal(release_id):
            raise WithdrawnError(f"Release {release_id} was {event}; use another release.")

    def _refuse_revoked(
        self, manifest: Manifest, definition: str, revoked: Revoked, *, as_latest: bool
    ) -> None:
        if origin := revoked.datasets(manifest).get(definition):
            self._refuse_withdrawn(manifest.release_id)
            remedy = f"its owner should revoke {origin} again" if as_latest else "use another one"
            raise WithdrawnError(
                f"The {definition} dataset of release {manifest.release_id} has a file of release "
                f"{origin}, which was {self.events.withdrawal(origin)}; {remedy}."
            )

    def _revoked_if_visible(self) -> Revoked:
        """Following latest needs no right to list the bucket, since `revoke` moves latest away.

        A reader that has the right is also safe from a revocation that stopped short of that.
        """
        try:
            return self.revoked()
        except NewerFormatError:
            raise
        except (InputError, PermissionError):
            return Revoked()

    def _nothing_here(self) -> InputError:
        return InputError(
            f"No release is published at {self.store.location}; give the destination followed by "
            "the dataset's name, such as releases/adult."
        )


def _may_have_rows(parquet: bytes) -> bool:
    with suppress(pa.ArrowException, OSError):
        return bool(pq.read_metadata(pa.BufferReader(parquet)).num_rows)
    return True


def export(parts: Iterator[pa.Table], path: Path) -> int:
    """Write `.parquet` exactly, or `.csv` with an apostrophe before anything like a formula.

    Returns the number of rows.
    """
    write = {".parquet": _write_parquet, ".csv": _write_csv}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell what to write to {path}; end it in .parquet or .csv.")
    first = next(parts)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            return sum(write(chain([first], parts), first.schema, draft))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _write_parquet(parts: Iterator[pa.Table], schema: pa.Schema, path: Path) -> Iterator[int]:
    with pq.ParquetWriter(path, schema) as writer:
        for part in parts:
            writer.write_table(part)
            yield len(part)


def _write_csv(parts: Iterator[pa.Table], schema: pa.Schema, path: Path) -> Iterator[int]:
    with path.open("w", encoding="utf-8", newline="") as file:
        pd.DataFrame(columns=_inert(pd.Series(schema.names))).to_csv(file, index=False)
        for part in parts:
            part.to_pandas().apply(_inert).to_csv(file, index=False, header=False)
            yield len(part)


def _inert(column: pd.Series) -> pd.Series:
    if types.is_numeric_dtype(column) or column.dtype.kind == "m":
        return column
    return column.astype("str").str.replace(_FORMULA, r"'\1", regex=True)
