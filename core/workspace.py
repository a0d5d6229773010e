"""A dataset's private files: real rows, models, and releases that were blocked.

Stages hand each other references to files here. A file is named by its content, so it never
changes, and the same reference works on any machine that shares the workspace.
"""

import io
import uuid
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairrelease.core.audit.results import Record
from fairrelease.core.catalog.manifest import sha256
from fairrelease.core.catalog.store import open_store
from fairrelease.core.config import Config
from fairrelease.core.errors import IntegrityError
from fairrelease.core.locations import is_url

_LAYOUT = "v1"


class Ref(Record):
    sha256: str
    suffix: str
    size: int

    @property
    def key(self) -> str:
        return f"objects/{self.sha256}.{self.suffix}"


class Workspace:
    def __init__(self, config: Config) -> None:
        destination = sha256(config.destination.encode())[:12]
        self.store = open_store(f"{config.workspace}/{_LAYOUT}/{config.name}-{destination}")

    def create(self) -> None:
        self.store.check()
        if not is_url(self.store.location):
            Path(self.store.location).mkdir(mode=0o700, parents=True, exist_ok=True)

    def put(self, data: bytes, suffix: str) -> Ref:
        ref = Ref(sha256=sha256(data), suffix=suffix, size=len(data))
        self.keep(ref.key, data)
        return ref

    def get(self, ref: Ref) -> bytes:
        data = self.store.read(ref.key)
        if data is None or sha256(data) != ref.sha256:
            raise IntegrityError(
                f"{self.store.location}/{ref.key} is missing or damaged; run again."
            )
        return data

    def put_table(self, table: pd.DataFrame) -> Ref:
        """Equal tables give equal bytes, whatever their index or their layout in memory."""
        buffer = io.BytesIO()
        arrow = pa.Table.from_pandas(table, preserve_index=False).combine_chunks()
        pq.write_table(arrow, buffer, compression="zstd")
        return self.put(buffer.getvalue(), "parquet")

    def get_table(self, *parts: Ref) -> pd.DataFrame:
        tables = (pq.read_table(pa.BufferReader(self.get(part))) for part in parts)
        arrow = pa.concat_tables(tables)
        # Parquet keeps categories of text, but gives categories of numbers back as plain numbers.
        for index, column in enumerate(arrow.schema.pandas_metadata["columns"]):
            if column["pandas_type"] == "categorical":
                arrow = arrow.set_column(index, column["name"], arrow[index].dictionary_encode())
        return arrow.to_pandas()

    def keep(self, key: str, data: bytes) -> str:
        """Store a file under a name of the caller's, over any earlier one, and return its place."""
        if not self.store.swap(key, None, data):
            self.store.swap(key, self.store.read(key), data)
        return f"{self.store.location}/{key}"

    def run_key(self, release_id: str, name: str) -> str:
        return f"runs/{release_id}/{name}"

    def record_attempt(self, held_out: Ref) -> None:
        self.keep(f"attempts/{held_out.sha256}/{uuid.uuid4().hex}", b"")

    def count_attempts(self, held_out: Ref) -> int:
        """How many audits these held-out rows have served. Each one is a chance to get lucky."""
        return len(self.store.keys(f"attempts/{held_out.sha256}/"))
