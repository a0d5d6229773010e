"""The small values that stages hand each other. Rows and models stay in the workspace."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.auditing.histograms import Histogram
from fairrelease.catalog.manifest import Dataset, Debiasing, File, GraphEdge, Phase
from fairrelease.catalog.migrations import RECIPE_FORMAT
from fairrelease.decaf.data import Table
from fairrelease.decaf.histories.linked import MAIN, Linked
from fairrelease.decaf.histories.preparation import Outline
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.records import Record
from fairrelease.storage.workspace import Ref, Workspace

RECIPE = "recipe.json"
_OWNER = "\x1fowner"


class StoredRows(Record):
    """`RealRows` in the workspace."""

    table: Ref
    people: Ref
    weights: Ref | None
    even_rows: int | None = None
    unlabelled: "StoredRows | None" = None
    features: Ref | None = None  # of their histories

    @classmethod
    def put(cls, workspace: Workspace, real: RealRows) -> "StoredRows":
        """Store some rows."""
        return cls(
            table=workspace.put_table(real.table),
            people=workspace.put_table(pd.DataFrame({"person": real.people})),
            weights=put_weights(workspace, real.weights),
            even_rows=real.even_rows,
            unlabelled=cls.put(workspace, real.unlabelled) if real.unlabelled else None,
        )

    def get(self, workspace: Workspace) -> RealRows:
        """Read them."""
        return RealRows(
            workspace.get_table(self.table),
            workspace.get_table(self.people)["person"].to_numpy(),
            self.even_rows,
            read_weights(workspace, self.weights),
            self.unlabelled.get(workspace) if self.unlabelled else None,
        )

    def with_features(self, workspace: Workspace) -> RealRows:
        """Read them as a team would learn from them: beside the features of any histories."""
        rows = self.replace(unlabelled=None).get(workspace)
        if self.features:
            rows = rows.with_table(rows.table.join(workspace.get_table(self.features)))
        others = self.unlabelled.with_features(workspace) if self.unlabelled else None
        return replace(rows, unlabelled=others)


class StoredTable(Record):
    """A prepared `Table` in the workspace."""

    rows: StoredRows
    description: Ref
    oversampled: Ref | None

    @classmethod
    def put(cls, workspace: Workspace, table: Table) -> "StoredTable":
        """Store one."""
        return cls(
            rows=StoredRows.put(workspace, table.rows),
            description=workspace.put(table.describe(), "json"),
            oversampled=put_weights(workspace, table.oversampled),
        )

    def get(self, workspace: Workspace) -> Table:
        """Read it."""
        rows, oversampled = self.rows.get(workspace), read_weights(workspace, self.oversampled)
        return Table.restore(workspace.get(self.description), rows, oversampled)


class StoredLinked(Record):
    """`Linked` tables in the workspace."""

    tables: dict[str, Ref]  # each with its rows' owners
    parents: dict[str, str]
    people: Ref

    @classmethod
    def put(cls, workspace: Workspace, linked: Linked) -> "StoredLinked":
        """Store some."""
        owned = linked.map(lambda name, table: table.assign(**{_OWNER: linked.owners[name]}))
        people = pd.DataFrame({"weights": linked.weights, "households": linked.households})
        return cls(
            tables={name: workspace.put_table(table) for name, table in owned.tables.items()},
            parents=linked.parents,
            people=workspace.put_table(people.dropna(axis=1)),
        )

    def get(self, workspace: Workspace) -> Linked:
        """Read them."""
        tables = {name: workspace.get_table(ref) for name, ref in self.tables.items()}
        owners = {name: table.pop(_OWNER).to_numpy() for name, table in tables.items()}
        people = {n: column.to_numpy() for n, column in workspace.get_table(self.people).items()}
        return Linked(tables, owners, self.parents, **people)


class StoredHistories(Record):
    """What a model of histories may see, and then the audit's samples of whole people."""

    outline: Ref
    steps: dict[str, StoredTable]
    train: StoredLinked
    concealed: StoredLinked
    held_out: StoredLinked
    relations: dict[str, list[str]]  # by child table


class Split(Record):
    """The training and held-out rows, and what preparing them found."""

    train: StoredRows  # with rare values concealed: all that a model may see
    description: Ref  # of those rows: their schema, and all else that was fitted to them
    real_train: StoredRows  # with their rare values, and the unlabelled rows; fit nothing to these
    held_out: StoredRows
    weights: Ref | None  # where small groups were topped up
    relations: list[list[str]]  # each in all its spellings
    training_rows: int
    held_out_rows: int
    concealed: dict[str, int]
    histograms: dict[str, Histogram]
    notes: list[str]
    histories: StoredHistories | None = None

    def outline(self, workspace: Workspace) -> Outline | None:
        """What was fitted to the histories, if people have any."""
        return Outline.from_json(workspace.get(self.histories.outline)) if self.histories else None

    def table(self, workspace: Workspace) -> Table:
        """All that a model may see."""
        stored = StoredTable(
            rows=self.train, description=self.description, oversampled=self.weights
        )
        return stored.get(workspace)

    def training_side(self, workspace: Workspace, names: list[str]) -> pd.DataFrame:
        """Read those of some columns that are modelled, of the rows with and without a target."""
        names = [name for name in names if name in self.histograms]
        sides = filter(None, [self.train, self.real_train.unlabelled])
        tables = [primitive_table(workspace.get_table(side.table, columns=names)) for side in sides]
        return pd.concat(tables, ignore_index=True)


def put_weights(workspace: Workspace, weights: np.ndarray | None) -> Ref | None:
    """Store a column of weights, if there is one."""
    return None if weights is None else workspace.put_table(pd.DataFrame({"weight": weights}))


def read_weights(workspace: Workspace, weights: Ref | None) -> np.ndarray | None:
    """Read a stored column of weights, if there is one."""
    return workspace.get_table(weights)["weight"].to_numpy() if weights else None


class Measured(Record):
    """The noisy counts that a private model is made from."""

    entry: str  # the id of the ledger's entry that paid for them
    counts: Ref
    repairs: dict[str, Ref] = {}  # by definition, the weights that calibrate its repair


class Ages(Record):
    """When the rows of one part were made. Days are `date.toordinal`'s."""

    oldest: int = 0  # or 0, if all are made tonight
    days: Ref | None = None  # of each row, as compressed 32-bit integers, unless all have the same
    kept: int = 0  # how many are the last release's


class Part(Record):
    """One Parquet file of a dataset's main table, and those of the same people in any others."""

    file: Ref
    ages: Ages = Ages()
    tables: dict[str, Ref] = {}
    rows: dict[str, int] = {}  # by table, if it was just made

    def get(self, workspace: Workspace) -> dict[str, pa.Table]:
        """Read its rows, by table."""
        return {n: workspace.get_arrow(ref) for n, ref in {MAIN: self.file, **self.tables}.items()}


class Stream(Record):
    """What a release leaves for the next one to continue from."""

    settings: str  # a digest of those that shape its rows
    revoked: list[str]  # the releases that were, by then
    day: int
    ages: dict[str, list[Ages]]  # by definition and part
    cells: dict[str, Histogram]
    links: Ref  # in those cells: of the real rows behind its rows, as a mean over their nights
    relations: list[list[str]]
    graph_day: int  # on which its graph was discovered


class Turnover(Record):
    """Which of the last release's rows are replaced tonight."""

    day: int
    elapsed: int  # days since that release, and at least one
    longest: int  # days for which a row may stay
    share: float  # of all rows, that drift makes go besides


class Continuation(Record):
    """What tonight takes from the last release. An empty one starts afresh, with new draws."""

    release_id: str = ""
    turnover: Turnover | None = None
    parts: dict[str, list[Part]] = {}  # by definition
    graph: list[GraphEdge] | None = None  # while it fits
    graph_day: int = 0
    cells: dict[str, Histogram] = {}
    links: Ref | None = None


class Previous(Record):
    """The release that churn is measured from, and its training rows if they can be remade."""

    release_id: str
    definitions: list[str]
    rows: StoredRows | None


class Prepared(Record):
    """What every later stage knows of the source.

    Under differential privacy, the snapshot and the split are of stand-ins, with noisy counts.
    """

    snapshot: Snapshot
    split: Split
    measured: Measured | None = None
    previous: Previous | None = None
    continuation: Continuation | None = None


class Job(Record):
    """All that a worker on another machine needs, so that it needs no config file."""

    settings: dict[str, Any]
    code: str


class TrainingJob(Job):
    """A model to train."""

    split: Split
    graph: list[GraphEdge]


class Model(Record):
    """A trained generator, and how it was trained."""

    files: dict[str, Ref]
    rows: StoredRows  # that it was trained on, with the unlabelled ones, to calibrate repair
    relations: list[str]  # those that the graph can carry
    graph: list[GraphEdge]
    seed: int
    training: list[Phase]
    device: str
    environment: dict[str, str]


class GenerationJob(Job):
    """One definition's parts to make."""

    snapshot: Snapshot  # without its parts, which a worker has no need to read
    model: Model
    definition: str
    continuation: Continuation | None
    threads: int


class Candidate(Record):
    """One definition's Parquet files, not yet audited."""

    definition: str
    seed: int
    device: str
    debiasing: Debiasing
    relations: list[str]  # that it should obey
    origin: str
    parts: list[Ref]  # of every table
    ages: list[Ages]
    files: list[File]
    tables: dict[str, list[File]] = {}
    shares: dict[str, list[float]]

    @property
    def by_table(self) -> dict[str, list[File]]:
        """The files of the main table, and then of each other one."""
        return {MAIN: self.files, **self.tables}

    @property
    def kept(self) -> float:
        """The share of its rows that are the last release's."""
        return sum(ages.kept for ages in self.ages) / sum(file.rows or 0 for file in self.files)


class Recipe(Record):
    """The private half of a release's record: with the manifest, enough to make it again."""

    format_version: int = RECIPE_FORMAT
    snapshot: Snapshot
    training_rows: Ref
    model: dict[str, Ref]
    generation_device: str
    measured: Measured | None = None  # of a private release, whose snapshot has no real rows
    continuation: Continuation | None = None
    stream: Stream | None = None


def ref_of(file: File) -> Ref:
    """Return where the workspace keeps one of a manifest's files."""
    return Ref(sha256=file.sha256, suffix=file.path.rpartition(".")[2], size=file.size)


def stored_parts(workspace: Workspace, made: Candidate | Dataset) -> Iterator[dict[str, pa.Table]]:
    """Read a dataset from the workspace, a part at a time, and by table."""
    for files in zip(*made.by_table.values(), strict=True):
        yield dict(zip(made.by_table, (workspace.get_arrow(ref_of(f)) for f in files), strict=True))


def first_rows(workspace: Workspace, snapshot: Snapshot, dataset: Dataset) -> pd.DataFrame:
    """Read the modelled columns of a dataset's first part."""
    return snapshot.for_audit(workspace.get_table(ref_of(dataset.files[0])))
