"""The record of a release: what is in it, how it was made, and what the audit found."""

import json
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError

from fairrelease.auditing.histograms import Histogram
from fairrelease.auditing.results import Audit, Check, failed_checks
from fairrelease.catalog.migrations import (
    MANIFEST_FORMAT,
    NewerFormatError,
    migrate_manifest,
    refuse_newer,
)
from fairrelease.decaf.fairness.attributes import Attribute
from fairrelease.decaf.fairness.definitions import Reached
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.errors import IntegrityError
from fairrelease.records import Record, sha256

MANIFEST, REPORT, CARD, CROISSANT = "manifest.json", "report.html", "README.md", "croissant.json"
# In the workspace, MANIFEST and REPORT are exact, and this is the manifest that may leave it.
PUBLIC_MANIFEST = "public-manifest.json"
# Of a private release; they never leave the workspace.
EXACT_REPORT, EXACT_WARNING = "exact-report.html", "exact-warning.txt"
_PATH = r"^(data/[A-Za-z0-9_-]+/part-[0-9]+\.parquet|[A-Za-z]+\.(html|md|json))$"


class File(Record):
    """One file of a release, with the checksum that readers test it against."""

    path: Annotated[str, Field(pattern=_PATH)]  # so that none leads outside its release
    size: int
    sha256: str
    rows: int | None = None


class Debiasing(Record):
    """What was changed to reach a definition."""

    method: Literal["repair", "cut", "none"]
    changed_columns: list[str] = []
    cut_edges: list[tuple[str, str]] = []
    reached: Reached | None = None

    def __str__(self) -> str:
        if self.method == "cut":
            return "cut " + (", ".join(f"{a} -> {b}" for a, b in self.cut_edges) or "no edge")
        return f"repaired {self.changed_columns[0]}" if self.changed_columns else "not debiased"


class Dataset(Record):
    """One definition's tables: their files, how they were debiased, and their audit.

    Attributes:
        files: Of the main table.
        tables: By child table, its files. Each holds the children of the main file of its number.
    """

    seed: int
    debiasing: Debiasing
    files: list[File]
    audit: Audit
    tables: dict[str, list[File]] = {}
    origin: str = ""  # a digest of the rows, the settings and the code that made its newest rows
    shares: dict[str, list[float]] = {}  # by column, in the cells of the source's histograms

    @property
    def rows(self) -> int:
        """The number of rows in its main table."""
        return self.rows_in(MAIN)

    def rows_in(self, table: str) -> int:
        """The number of rows in one of its tables."""
        return sum(file.rows or 0 for file in self.by_table[table])

    @property
    def by_table(self) -> dict[str, list[File]]:
        """The files of the main table, and then of each other one."""
        return {MAIN: self.files, **self.tables}

    @property
    def all_files(self) -> list[File]:
        """The files of all its tables."""
        return [file for files in self.by_table.values() for file in files]


def folder_of(definition: str, table: str = MAIN) -> str:
    """Where in a release one table's files are. None lies in another, so readers never mix them."""
    return f"data/{definition}" + (table and f"-{table}")


def definition_of(path: str) -> str:
    """The definition whose table a data file is of."""
    return path.split("/")[1].partition("-")[0]


class GraphEdge(Record):
    """An edge of the causal graph. `stability` is the share of resamples that found it."""

    parent: str
    child: str
    origin: Literal["discovered", "added", "supplied"]
    stability: float | None = None

    def __str__(self) -> str:
        return f"{self.parent} -> {self.child}"


class Phase(Record):
    """One phase of training."""

    name: str
    losses: dict[int, float]  # by step, the best validation loss so far in nats a row


class TableRecord(Record):
    """What a release says of one child table. The other fields are as in `SourceRecord`."""

    parent: str  # `MAIN`, which is empty, or another child table
    key: dict[str, str]  # its own column -> the parent's
    order_by: list[str]
    columns: dict[str, str]
    stored_as: dict[str, str]
    units: dict[str, str] = {}


class SourceRecord(Record):
    """What a release says of its source: a fingerprint, counts, and the columns' types."""

    fingerprint: str
    rows: int
    rows_without_target: int
    columns: dict[str, str]  # name -> type
    stored_as: dict[str, str] = {}  # published name -> integer, float, text, date and so on
    # Parquet has no type for durations, so most readers see whole numbers: seconds, say.
    units: dict[str, str] = {}
    attributes: list[Attribute] = []  # by which its groups were made; before, by each column
    withheld: list[str] = []  # protected columns that were modelled and audited by, but left out
    is_panel: bool = False  # a made-up person has several rows of the main table, in order
    tables: dict[str, TableRecord] = {}

    @property
    def has_histories(self) -> bool:
        """Whether a made-up person has several rows, in the main table or in others."""
        return self.is_panel or bool(self.tables)

    @property
    def by_table(self) -> dict[str, TableRecord]:
        """The main table, without a key or what is withheld, and then each other one."""
        columns = {name: kind for name, kind in self.columns.items() if name not in self.withheld}
        main = TableRecord(
            parent=MAIN,
            key={},
            order_by=[],
            columns=columns,
            stored_as=self.stored_as,
            units=self.units,
        )
        return {MAIN: main, **self.tables}


class SplitRecord(Record):
    """How the source was divided into training rows and held-out ones."""

    training_rows: int
    held_out_rows: int
    earlier_attempts: int  # audits that the same held-out rows had already served
    concealed: dict[str, int] = {}  # by column, training rows whose rare value was replaced
    histograms: dict[str, Histogram] = {}  # of the training rows


class Changes(Record):
    """What differs from the release that was latest. None of this blocks."""

    release_id: str
    drift: dict[str, float]  # by column, the total variation between the two sources
    added_edges: list[str]
    removed_edges: list[str]

    def __str__(self) -> str:
        drifts = ", ".join(f"{name} {share:.1%}" for name, share in list(self.drift.items())[:3])
        edges = {"new edges": self.added_edges, "edges gone": self.removed_edges}
        graph = [f"{what}: {', '.join(listed)}" for what, listed in edges.items() if listed]
        return "; ".join([f"largest drift: {drifts}", *(graph or ["the graph is the same"])])


class Continuity(Record):
    """The rows that a release has kept from the one before."""

    release_id: str
    kept: dict[str, float]  # by definition, their share of its rows
    until: date  # by when the oldest of them must be replaced

    def __str__(self) -> str:
        shares = " and ".join(f"{share:.0%} of {name}" for name, share in self.kept.items())
        return f"Rows kept from release {self.release_id}: {shares}"


class Spending(Record):
    """The privacy budget that all the noisy counts of one step cost together."""

    step: str
    mechanism: str
    reads: int
    sensitivity: int  # the most
    rho: float
    delta: float


class PrivacyRecord(Record):
    """The differential privacy of a release, and what its dataset had spent by then."""

    epsilon: float
    delta: float
    rows_per_person: int
    spending: list[Spending]
    spent: float
    spent_delta: float
    entry: str  # the id of the ledger's last entry
    costs: dict[str, tuple[float, float]] = {}  # by `entry`, each release's part of what is spent
    follows_uncovered: bool = False  # an earlier release was made without differential privacy


class Advice(Record):
    """What came of trying other settings after a block. Only the owner's manifest has it."""

    config: dict[str, Any] | None  # the keys to merge into the config, if any passed
    outcome: str  # the figures of that trial, or else of the last one
    last_tried: dict[str, Any] = {}  # the keys that the last one changed, if none passed


class Manifest(Record):
    """The record of one run: its inputs, how it was made, its files and their audits.

    A run that is blocked early has one too, without the fields of the stages that it missed.
    """

    format_version: int = MANIFEST_FORMAT
    name: str
    release_id: str
    sequence: int = 0
    created_at: datetime
    inputs: str = ""  # a digest of the source, the config and the code
    config: dict[str, Any]
    source: SourceRecord
    versions: dict[str, str] = {}
    workspace_folder: Annotated[str, Field(pattern=r"^([A-Za-z0-9][A-Za-z0-9._-]*)?$")] = ""
    checks: list[Check] = []
    overrides: list[str] = []
    notes: list[str] = []  # what was guessed, found or left out, for the owner to check
    refusal: str | None = None  # why the run stopped short of a whole audit
    split: SplitRecord | None = None
    seeds: dict[str, int] = {}
    device: str = ""
    relations: list[str] = []  # found in the source, and kept
    graph: list[GraphEdge] = []
    training: list[Phase] = []
    changes: Changes | None = None
    continues: Continuity | None = None
    privacy: PrivacyRecord | None = None  # with it, every count here is a noisy one
    is_blurred: bool = False  # every figure of real people has passed the disclosure control
    datasets: dict[str, Dataset] = {}
    documents: list[File] = []
    advice: Advice | None = None

    @property
    def rank(self) -> tuple[int, datetime]:
        """What orders releases: first the sequence number, since a clock may be behind."""
        return self.sequence, self.created_at

    @property
    def problems(self) -> list[str]:
        """Why this release may not be published; empty if it may."""
        found = failed_checks(self.checks) + ([self.refusal] if self.refusal else [])
        found += [text for dataset in self.datasets.values() for text in dataset.audit.problems]
        return found or ([] if self.datasets else ["no dataset was audited"])

    @property
    def advised_config(self) -> dict[str, Any] | None:
        """The change to the config that passed a trial, after a block."""
        return self.advice.config if self.advice else None

    @property
    def all_checks(self) -> list[Check]:
        """The expectations of the source, and those of every dataset."""
        return self.checks + [c for dataset in self.datasets.values() for c in dataset.audit.checks]

    @property
    def verdict(self) -> str:
        """Either "passed" or "blocked"."""
        return "blocked" if self.problems else "passed"

    @property
    def data_files(self) -> list[File]:
        """The Parquet files of every dataset."""
        return [file for dataset in self.datasets.values() for file in dataset.all_files]

    @property
    def filled_files(self) -> list[File]:
        """The Parquet files that have rows. An empty one recurs in unrelated releases."""
        return [file for file in self.data_files if file.rows != 0]

    @property
    def files(self) -> list[File]:
        """The Parquet files and the documents: all of a release but the manifest itself."""
        return self.data_files + self.documents

    @property
    def paths(self) -> set[str]:
        """The path of each of `files`, within the release's folder."""
        return {file.path for file in self.files}

    def to_json(self) -> bytes:
        """The bytes to store, which have the verdict and a checksum beside the fields."""
        fields = self.model_dump(mode="json") | {"verdict": self.verdict}
        return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1).encode()

    @classmethod
    def from_json(cls, data: bytes, where: str) -> Self:
        """Check a stored manifest against its checksum, and migrate it to today's format.

        Raises `IntegrityError` if it was edited, and `NewerFormatError` if a later version wrote
        it. `where` names it in those errors.
        """
        refuse_newer(data, MANIFEST_FORMAT, where)
        try:
            fields = json.loads(data)
            if "format_version" in fields and fields.pop("checksum") == _checksum(fields):
                migrate_manifest(fields)
                return cls.model_validate(fields)
        except ValidationError as error:
            # It is as it was written, so a choice that we do not know is a later version's.
            if all(problem["type"] == "literal_error" for problem in error.errors()):
                raise NewerFormatError(where) from None
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError):
            pass
        raise IntegrityError(f"{where} was edited or damaged; restore it or use another release.")


def _checksum(fields: dict[str, Any]) -> str:
    return sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())
