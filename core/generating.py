"""From a model to one definition's Parquet parts. A part's bytes depend only on its number."""

from collections.abc import Callable

from fairrelease.core.catalog.manifest import Debiasing, File
from fairrelease.core.handover import Candidate, Model, Split
from fairrelease.core.run import Run
from fairrelease.core.sources.snapshot import Snapshot
from fairrelease.core.tables import rows_within, to_parquet
from fairrelease.core.workspace import Ref
from fairrelease.decaf.model import Decaf
from fairrelease.decaf.seeds import derive_seed

_PART_CELLS, _PART_ROWS = 10_000_000, 500_000


def part_rows(run: Run, snapshot: Snapshot) -> list[range]:
    """Which of a dataset's rows each part holds."""
    rows = range(snapshot.rows_to_make(run.config))
    size = rows_within(_PART_CELLS, len(snapshot.stored_as), _PART_ROWS)
    return [rows[start : start + size] for start in rows[::size]]


class PartMaker:
    """Building one fits the debiasing, which takes seconds; it then makes any part."""

    def __init__(self, run: Run, snapshot: Snapshot, model: Model, definition: str) -> None:
        config, self._workspace, self._snapshot = run.config, run.workspace, snapshot
        saved = {name: run.workspace.get(ref) for name, ref in model.files.items()}
        fairness = None if definition == "none" else config.fairness(definition)
        generator = Decaf.from_files(saved, device=config.device)
        self._sampler = generator.sampler(fairness)
        self._schema = run.workspace.get_arrow(snapshot.template).schema
        self.rows, self.device = part_rows(run, snapshot), str(generator.device)
        self.seed = derive_seed(config.seed, "generate", definition)
        self.debiasing = Debiasing(
            method=config.method if fairness else "none",
            changed_columns=self._sampler.changed_columns,
            cut_edges=self._sampler.cut_edges,
        )

    def make(self, number: int) -> Ref:
        rows = self.rows[number]
        table = self._sampler.sample(len(rows), derive_seed(self.seed, number))
        part = self._snapshot.for_release(table, rows.start, self._schema)
        return self._workspace.put(to_parquet(part), "parquet")


def generate_candidate(
    run: Run,
    snapshot: Snapshot,
    split: Split,
    model: Model,
    definition: str,
    elsewhere: Callable[[], list[Ref]] | None = None,
) -> Candidate:
    """`elsewhere` has other machines make the parts."""
    maker = PartMaker(run, snapshot, model, definition)
    parts = elsewhere() if elsewhere else [maker.make(n) for n in range(len(maker.rows))]
    first = snapshot.for_model(run.workspace.get_table(parts[0]))
    return Candidate(
        definition=definition,
        seed=maker.seed,
        device=maker.device,
        debiasing=maker.debiasing,
        parts=parts,
        files=[
            File(path=f"data/{definition}/part-{number:05}.parquet", rows=len(rows), **dict(part))
            for number, (part, rows) in enumerate(zip(parts, maker.rows, strict=True))
        ],
        shares={name: cells.shares_in(first[name]) for name, cells in split.histograms.items()},
    )
