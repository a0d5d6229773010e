"""The record of a release: what is in it, how it was made, and what the audit found."""

import hashlib
import json
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError

from fairrelease.core.audit.results import Audit, Check, Record, failed_checks
from fairrelease.core.errors import InputError, IntegrityError

FORMAT_VERSION = 1
REPORT = "report.html"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class File(Record):
    # The pattern keeps every path inside its release.
    path: Annotated[str, Field(pattern=r"^(data/[a-z]+/part-\d+\.parquet|report\.html)$")]
    size: int
    sha256: str
    rows: int | None = None


class Debiasing(Record):
    """What was changed to reach a definition."""

    method: Literal["repair", "cut", "none"]
    changed_columns: list[str] = []
    cut_edges: list[tuple[str, str]] = []

    def __str__(self) -> str:
        if self.method == "cut":
            return "cut " + (", ".join(f"{a} -> {b}" for a, b in self.cut_edges) or "no edge")
        return f"repaired {self.changed_columns[0]}" if self.changed_columns else "not debiased"


class Dataset(Record):
    """One definition's table."""

    seed: int
    debiasing: Debiasing
    files: list[File]
    audit: Audit


class GraphEdge(Record):
    parent: str
    child: str
    origin: Literal["discovered", "added", "supplied"]
    stability: float | None = None


class SourceRecord(Record):
    fingerprint: str
    rows: int
    rows_without_target: int
    columns: dict[str, str]  # name -> type


class SplitRecord(Record):
    training_rows: int
    held_out_rows: int
    earlier_attempts: int  # audits that the same held-out rows had already served


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    name: str
    release_id: str
    created_at: datetime
    config: dict[str, Any]
    source: SourceRecord
    split: SplitRecord
    seeds: dict[str, int]
    versions: dict[str, str]
    device: str
    graph: list[GraphEdge]
    checks: list[Check]
    datasets: dict[str, Dataset]
    report: File | None = None

    @property
    def problems(self) -> list[str]:
        """Why this release may not be published; empty if it may."""
        audits = [dataset.audit for dataset in self.datasets.values()]
        return failed_checks(self.checks) + [text for audit in audits for text in audit.problems]

    @property
    def all_checks(self) -> list[Check]:
        return self.checks + [c for dataset in self.datasets.values() for c in dataset.audit.checks]

    @property
    def verdict(self) -> str:
        return "blocked" if self.problems else "passed"

    @property
    def files(self) -> list[File]:
        data = [file for dataset in self.datasets.values() for file in dataset.files]
        return [*data, self.report] if self.report else data

    def to_json(self) -> bytes:
        fields = self.model_dump(mode="json") | {"verdict": self.verdict}
        return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1).encode()

    @classmethod
    def from_json(cls, data: bytes, where: str) -> Self:
        try:
            fields = json.loads(data)
            if fields["format_version"] > FORMAT_VERSION:
                raise InputError(f"{where} has a newer format; upgrade fairrelease to read it.")
            if fields.pop("checksum") == _checksum(fields):
                return cls.model_validate(fields)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, ValidationError):
            pass
        raise IntegrityError(f"{where} was edited or damaged; restore it or use another release.")


def _checksum(fields: dict[str, Any]) -> str:
    return sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())
