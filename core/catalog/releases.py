"""One dataset's releases at its destination, from the reader's side."""

import json
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairrelease.core.catalog.manifest import File, Manifest, sha256
from fairrelease.core.catalog.store import open_store
from fairrelease.core.errors import InputError, IntegrityError
from fairrelease.core.locations import NAME_PATTERN

POINTER = "latest.json"
MANIFEST = "manifest.json"


def release_key(release_id: str, path: str = "") -> str:
    if not re.fullmatch(NAME_PATTERN, release_id):
        raise InputError(
            f"{release_id!r} cannot be a release id; use up to 100 letters, digits, dots, dashes "
            "and underscores, starting with a letter or a digit."
        )
    return f"releases/{release_id}/{path}"


class Releases:
    """The releases under DESTINATION/NAME. A release exists once its manifest does."""

    def __init__(self, location: str | Path) -> None:
        self.store = open_store(str(location).rstrip("/"))

    def latest_id(self) -> str:
        pointer = self.store.read(POINTER)
        if pointer is None:
            raise InputError(
                f"No release is published at {self.store.location}; give the destination followed "
                "by the dataset's name, such as releases/adult."
            )
        return self.pointed_id(pointer)

    def pointed_id(self, pointer: bytes) -> str:
        try:
            return str(json.loads(pointer)["release_id"])
        except (ValueError, KeyError, TypeError):
            where = f"{self.store.location}/{POINTER}"
            raise IntegrityError(f"{where} is damaged; restore it, or name a release.") from None

    def manifest(self, release_id: str | None = None) -> Manifest:
        release_id = self.latest_id() if release_id is None else release_id
        key = release_key(release_id, MANIFEST)
        data, where = self.store.read(key), f"{self.store.location}/{key}"
        if data is None:
            raise InputError(
                f"There is no release {release_id!r} at {self.store.location}; "
                "`fairrelease list` shows those there are."
            )
        manifest = Manifest.from_json(data, where)
        if manifest.release_id != release_id:
            raise IntegrityError(f"{where} belongs to another release; restore it.")
        return manifest

    def history(self) -> list[Manifest]:
        """Every release, newest first."""
        paths = (key.split("/") for key in self.store.keys("releases/"))
        manifests = [self.manifest(path[1]) for path in paths if path[2:] == [MANIFEST]]
        return sorted(manifests, key=lambda manifest: manifest.created_at, reverse=True)

    def verify(self, release_id: str | None = None) -> Manifest:
        """Raise `IntegrityError` unless the release holds exactly the files its manifest lists."""
        manifest = self.manifest(release_id)
        for file in manifest.files:
            self._checked(manifest, file)
        folder = release_key(manifest.release_id)
        present = {key.removeprefix(folder) for key in self.store.keys(folder)}
        if strays := sorted(present - {MANIFEST, *(file.path for file in manifest.files)}):
            raise IntegrityError(
                f"Release {manifest.release_id} holds {strays[0]}, which its manifest does not "
                "list and no audit has seen; remove it."
            )
        return manifest

    def table(self, definition: str, release_id: str | None = None) -> pd.DataFrame:
        manifest = self.manifest(release_id)
        if definition not in manifest.datasets:
            raise InputError(
                f"Release {manifest.release_id} has no {definition!r} dataset; choose from "
                f"{', '.join(manifest.datasets)}."
            )
        parts = (self._checked(manifest, file) for file in manifest.datasets[definition].files)
        return pa.concat_tables(pq.read_table(pa.BufferReader(p)) for p in parts).to_pandas()

    def _checked(self, manifest: Manifest, file: File) -> bytes:
        data = self.store.read(release_key(manifest.release_id, file.path))
        if data is None or sha256(data) != file.sha256:
            fault = "is missing" if data is None else "does not match its checksum"
            raise IntegrityError(
                f"{file.path} of release {manifest.release_id} {fault}; restore it or use another "
                "release."
            )
        return data
