"""Make the Parquet parts of one definition's dataset, each by itself, so any machine makes any."""

import zlib
from abc import ABC, abstractmethod

import numpy as np
import pandas as pd

from fairrelease.catalog.manifest import Debiasing
from fairrelease.decaf.fairness.definitions import DEBIASED
from fairrelease.decaf.fairness.request import Fairness
from fairrelease.decaf.histories.linked import MAIN
from fairrelease.decaf.histories.model import HistoryModel
from fairrelease.decaf.histories.preparation import Outline
from fairrelease.decaf.histories.sampler import HistorySampler
from fairrelease.decaf.model import Decaf
from fairrelease.decaf.sampler import Sampler
from fairrelease.decaf.schema.constraints import parse_rule
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.schema import Schema
from fairrelease.decaf.seeds import derive_seed
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.keying import Keying
from fairrelease.pipeline.outputs import Ages, Continuation, Model, Part
from fairrelease.pipeline.provenance import code_digest, digest, settings_digest
from fairrelease.pipeline.renewal import Renewal
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.samples import Files, Sample, as_histories
from fairrelease.tables import rows_within, to_frame, to_parquet

_PART_CELLS, _PART_ROWS = 10_000_000, 500_000

Made = tuple[Files, np.ndarray | None, int]
"""A part's tables and, if it continues another, the day of each main row and how many are old."""


def part_rows(run: Run, snapshot: Snapshot) -> list[range]:
    """Return which of a dataset's main rows each part holds."""
    rows = range(snapshot.rows_to_make(run.config))
    size = max(rows_within(_PART_CELLS, snapshot.cells_a_row, _PART_ROWS), 1)
    return [rows[start : start + size] for start in rows[::size]]


def part_maker(
    run: Run,
    snapshot: Snapshot,
    model: Model,
    definition: str,
    continuation: Continuation | None = None,
) -> "PartMaker":
    """Fit one definition's debiasing, once for all its parts."""
    kind = _OfPeople if snapshot.has_histories else _OfRows
    return kind(run, snapshot, model, definition, continuation)


class PartMaker(ABC):
    """Makes one definition's parts: of unrelated rows, or of people with all their rows."""

    _outline: Outline | None = None

    def __init__(
        self,
        run: Run,
        snapshot: Snapshot,
        model: Model,
        definition: str,
        continuation: Continuation | None,
    ) -> None:
        config, workspace = self._config, self._workspace = run.config, run.workspace
        self._snapshot, self.rows = snapshot, part_rows(run, snapshot)
        self._schemas = {
            n: table.release_schema(workspace) for n, table in snapshot.by_table.items()
        }
        saved = {name: workspace.get(ref) for name, ref in model.files.items()}
        fairness = (
            config.fairness(definition, snapshot.attributes) if definition in DEBIASED else None
        )
        real = model.rows.with_features(workspace)
        # A dataset that shared its rows with one of more columns could be joined to get those back.
        self.seed = derive_seed(config.seed, "generate", definition, *snapshot.withheld)
        self.origin = digest(model.rows, definition, settings_digest(config), code_digest())
        self._old: list[Part] = []
        if continuation:  # with the last night's draws, its rows would come again
            self._old = continuation.parts.get(definition, [])
            olds = [part.model_dump(mode="json", include={"file", "ages"}) for part in self._old]
            self.seed = derive_seed(self.seed, digest(model.files, olds))
        self._sampler, schema, self.device = self._load(saved, fairness, real)
        self._sampler.request = run.requests.get(definition, self._sampler.request)
        self.scores, changed = self._sampler.repaired_scores, self._sampler.changed_columns
        self.relations = [
            t for t in model.relations if {*parse_rule(t).columns}.isdisjoint(changed)
        ]
        turnover = continuation.turnover if continuation else None
        self._renewal = turnover and Renewal(config, schema, real, turnover)
        self.debiasing = Debiasing(
            method=config.method if fairness else "none",
            changed_columns=changed,
            cut_edges=self._sampler.cut_edges,
            reached=self._sampler.reached,
        )

    @property
    def sample(self) -> Sample:
        """The first part as an audit would read it, to try a setting without storing anything."""
        return Sample.of(self._config, self._snapshot, self._outline, [self._made(0, None)[0]])

    def make(self, number: int) -> Part:
        """Store one part as Parquet, in the source's types."""
        workspace, old = self._workspace, None
        if number < len(self._old):
            before, ages = self._old[number].get(workspace), self._old[number].ages
            old = before, np.full(len(before[MAIN]), ages.oldest)
            if ages.days:
                old = before, np.frombuffer(zlib.decompress(workspace.get(ages.days)), "<i4")
        (files, days, n_kept), ages = self._made(number, old), Ages()
        if days is not None:
            dated = workspace.put(zlib.compress(days.astype("<i4").tobytes()), "days")
            ages = Ages(oldest=days.min(), days=dated, kept=n_kept)
        refs = {name: workspace.put(to_parquet(rows), "parquet") for name, rows in files.items()}
        sizes = {name: len(rows) for name, rows in files.items()}
        return Part(file=refs.pop(MAIN), ages=ages, tables=refs, rows=sizes)

    @abstractmethod
    def _load(
        self, saved: dict[str, bytes], fairness: Fairness | None, real: RealRows
    ) -> tuple[Sampler, Schema, str]:
        """Return what draws the target, the main table's schema, and the device."""

    @abstractmethod
    def _made(self, number: int, old: tuple[Files, np.ndarray] | None) -> Made:
        """Draw a part, and mix it with any `old` one, whose rows were made on those days."""


class _OfRows(PartMaker):
    def _load(
        self, saved: dict[str, bytes], fairness: Fairness | None, real: RealRows
    ) -> tuple[Sampler, Schema, str]:
        model = Decaf.from_files(saved, device=self._config.device)
        sampler = model.calibrated_sampler(fairness, real, self.rows[-1].stop)
        return sampler, model.trained.schema, str(model.device)

    def _made(self, number: int, old: tuple[Files, np.ndarray] | None) -> Made:
        snapshot, rows, days, n_kept = self._snapshot, self.rows[number], None, 0
        table = self._sampler.sample(len(rows), derive_seed(self.seed, number))
        if old and self._renewal:
            fresh, seed = (
                table.drop(columns=snapshot.withheld),
                derive_seed(self.seed, "renewal", number),
            )
            before = snapshot.for_audit(to_frame(old[0][MAIN]))[fresh.columns]
            table, days, n_kept = self._renewal.of(before, old[1], fresh, seed)
        return {MAIN: snapshot.for_release(table, rows.start, self._schemas[MAIN])}, days, n_kept


class _OfPeople(PartMaker):
    def _load(
        self, saved: dict[str, bytes], fairness: Fairness | None, real: RealRows
    ) -> tuple[Sampler, Schema, str]:
        self._model = model = HistoryModel.from_files(saved, self._config.device)
        self._people = HistorySampler(model, fairness, real, list(map(len, self.rows)), self.seed)
        self._outline = model.outline
        return self._people.sampler, model.outline.schemas[MAIN], str(model.device)

    def _made(self, number: int, old: tuple[Files, np.ndarray] | None) -> Made:
        keying, rows = Keying(self._snapshot, self._schemas), self.rows[number]
        drawn = self._model.for_user(self._people.part(number))
        if not (old and self._renewal):
            return keying.files(keying.keyed(drawn, rows.start)), None, 0

        def view(name: str, table: pd.DataFrame) -> pd.DataFrame:
            return self._snapshot.by_table[name].for_audit(table)

        before, seed = as_histories(self._config, old[0]), derive_seed(self.seed, "renewal", number)
        fresh = keying.keyed(drawn, rows.start, before)
        made, days, n_kept = self._renewal.of_people(
            before, old[1], fresh, view, self._model.outline, seed
        )
        return keying.files(made), days, n_kept
