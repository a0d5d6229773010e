"""The `RealData` of a differentially private release. Only noisy counts of real rows leave it.

Each set of counts is bought through the ledger, under a digest of its question. Asking the same
question again finds the answer, and costs nothing. The digests never leave the workspace.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property, partial

import numpy as np
import pandas as pd

from fairrelease.auditing.counting import Answers, Count, take_counts
from fairrelease.auditing.evaluation import EvaluationSet
from fairrelease.auditing.gate import Gate, names_of
from fairrelease.auditing.histograms import Histogram
from fairrelease.auditing.real import NoisyReference, Reference
from fairrelease.auditing.results import Check
from fairrelease.catalog.manifest import File, Manifest, PrivacyRecord, Spending
from fairrelease.config import Affects, Config
from fairrelease.decaf.data import PrivateSource
from fairrelease.decaf.private.budget import Allowance, require_people
from fairrelease.decaf.private.curator import Account, Census, Counts, Read
from fairrelease.decaf.private.survey import survey
from fairrelease.decaf.schema.roles import groups_of, is_favourable
from fairrelease.decaf.schema.rows import RealRows, number_rows
from fairrelease.decaf.schema.scales import primitive_table, scales_of
from fairrelease.decaf.seeds import derive_seed
from fairrelease.errors import BlockedError
from fairrelease.ingest.columns import modelled
from fairrelease.ingest.relations import table_spec
from fairrelease.ingest.requirements import require_published_inputs
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.ingest.split import row_hashes
from fairrelease.ingest.table import spelling_notes
from fairrelease.pipeline import disclosure
from fairrelease.pipeline.cleanup import read_recipe
from fairrelease.pipeline.exact_report import keep_exact_report
from fairrelease.pipeline.history import History
from fairrelease.pipeline.outputs import Candidate, Measured, Model, Prepared, Split, StoredRows
from fairrelease.pipeline.parts import part_maker
from fairrelease.pipeline.provenance import digest, inputs_digest, software
from fairrelease.pipeline.real_data import RealData, Watching
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import cached, log, owner_log
from fairrelease.private import plan
from fairrelease.private.calibration import RepairCalibration
from fairrelease.private.ledger import Entry
from fairrelease.private.plan import Needs, Shortfall
from fairrelease.private.public import (
    StoredMeasurements,
    declared_snapshot,
    public_snapshot,
    read_measurements,
)
from fairrelease.records import sha256
from fairrelease.storage.workspace import Ref
from fairrelease.tables import joined, rows_within, to_arrow, to_frame

_AUDITED_CELLS, _AUDITED_ROWS = 6_000_000, 300_000
_NEARLY = (
    "by a noisy count, too few people are in the source, in a second group or in an outcome, or "
    "too many of their cells cannot be read; `fairrelease check` shows which"
)


class PrivateData(RealData):
    """Real rows that only a `Curator` may read, within the dataset's privacy budget."""

    def __init__(self, run: Run, source: Snapshot) -> None:
        super().__init__(run, source)
        self._config, self._workspace, self._ledger = run.config, run.workspace, run.ledger
        self._privacy = plan.privacy_of(run.config)
        self._repair_questions: list[str] = []
        self._audit_questions: list[str] = []

    def inputs(self) -> str:
        """The noisy counts stand for the rows."""
        paid = self._ledger.find(self._model_question)
        return inputs_digest(self._config, paid.answer if paid else "")

    def may_repeat(self, earlier: Manifest) -> bool:
        return earlier.privacy is not None

    def validate(self, history: History) -> tuple[Snapshot, list[Check]]:
        """Check only what can block before any noise: the schema, and the owner's expectations."""
        unmet = [check for check in self._suite_checks() if not check.passed]
        for check in (check for check in unmet if not check.blocking):
            expected = " of ".join(filter(None, [check.expectation, check.column]))
            owner_log.warning("Note: Expected %s.", expected)
        checks = [check.replace(unexpected_rows=None) for check in unmet if check.blocking]
        declared = declared_snapshot(self._workspace, self._source)
        if history.previous and declared.withheld:  # until noisy counts show what spells them now
            withheld = [*declared.withheld, *history.previous.source.withheld]
            declared = declared.replace(withheld=list(dict.fromkeys(withheld)))
        return declared, checks + history.shape_checks(self.run, declared.record)

    def prepare(self) -> Prepared:
        """Buy the model's counts, and draw stand-in rows from them."""
        config, ledger, source = self._config, self._ledger, self._source
        asked = plan.plan_of(
            config, source.types, self._workspace.get_arrow(source.template).schema
        )
        allowance = plan.model_allowance(self._privacy.guarantee)
        ledger.carry_over(self.run.releases)
        if ledger.find(self._model_question):
            log.info("The noisy counts of this source were paid for before")
        else:
            census = self._census(allowance, source.parts)
            needed = partial(plan.fewest_people, config, len(asked.blanks))
            require_people(census.has_at_least, self._privacy.guarantee, needed)
            self._require_enough(census, Needs.of(config, len(asked.blanks)))

        def ask() -> bytes:
            return StoredMeasurements(measurements=survey(census, asked)).model_dump_json().encode()

        entry = ledger.buy("a model's counts", self._model_question, allowance.rho, ask)
        counts = self._workspace.put(ledger.answer(entry), "json")
        return stand_ins_for(self.run, source, Measured(entry=entry.id, counts=counts))

    def calibrate(self, prepared: Prepared, model: Model) -> Prepared:
        """Weight the stand-ins for each definition's repair, by one noisy count of real people."""
        config, measured, names = self._config, _measured(prepared), plan.calibrated(self._config)
        settings = config.public(up_to=Affects.GENERATE) | {"privacy": None}
        self._repair_questions = [
            digest(measured.entry, model.files, name, settings, config.gates.ratio, software())
            for name in names
        ]
        allowance = plan.repair_allowance(self._privacy.guarantee)
        if n_new := self._n_unpaid(self._repair_questions):  # a new repair needs new audits
            audits = len(config.definitions) * self._audit_allowance.rho
            self._reserve(prepared, n_new * allowance.rho + audits)

        rows = prepared.split.train.get(self._workspace).primitive
        stand_ins = EvaluationSet(config, rows, None, prepared.snapshot.attributes)
        repairs = {}
        for name, question in zip(names, self._repair_questions, strict=True):
            score = part_maker(self.run, prepared.snapshot, model, name).scores
            calibration = RepairCalibration(stand_ins, name, score)
            buy = partial(self._buy, f"the repair for {name}", question, allowance, measured)
            (counts,) = buy([calibration.count], stand_ins).values()
            weights = pd.DataFrame({"weight": calibration.weights(counts)})
            repairs[name] = self._workspace.put_table(weights)
        return prepared.replace(measured=measured.replace(repairs=repairs))

    def references(
        self, prepared: Prepared, candidates: list[Candidate], gates: Sequence[Gate]
    ) -> list[Reference]:
        files = {candidate.definition: candidate.files for candidate in candidates}
        self._audit_questions, references = self._references(prepared, files, gates)
        return references

    def watching(
        self, standing: Manifest, config: Config, gates: Sequence[Gate]
    ) -> Watching | None:
        """It costs what that release's audits did, and takes its stand-ins."""
        if self._config.refresh != "needed" or standing.config != self._config.public():
            return None
        recipe = read_recipe(self._workspace, standing.release_id)
        if not (recipe and recipe.measured) or self.next_due(standing):
            return None
        self._ledger.carry_over(self.run.releases)
        prepared = stand_ins_for(self.run, recipe.snapshot, recipe.measured)
        files = {name: dataset.files for name, dataset in standing.datasets.items()}
        _, references = self._references(prepared, files, gates, self._model_question)
        return Watching(prepared.snapshot, dict(zip(files, references, strict=True)))

    def next_due(self, standing: Manifest) -> date | None:
        period, paid = self._ledger.period, standing.privacy and standing.privacy.entry
        return period.end if period and paid in {entry.id for entry in period.entries} else None

    def _references(
        self, prepared: Prepared, files: dict[str, list[File]], gates: Sequence[Gate], *when: str
    ) -> tuple[list[str], list[Reference]]:
        """Return each dataset's question, and its real side.

        No threshold is part of a question, so another is judged for nothing.
        """
        measured, allowance = _measured(prepared), self._audit_allowance
        settings = self._config.public(up_to=Affects.GENERATE) | {"privacy": allowance.rho}
        questions = [
            digest(measured.entry, each, settings, names_of(gates), software(), *when)
            for each in files.values()
        ]
        if n_new := self._n_unpaid(questions):
            self._reserve(prepared, n_new * allowance.rho)

        rows = self._workspace.get_table(prepared.split.train.table)
        stand_ins, scales = RealRows.of(rows).primitive, scales_of(rows)
        found, references = read_measurements(self._workspace, measured.counts), list[Reference]()
        for definition, question in zip(files, questions, strict=True):
            buy = partial(self._buy, f"the audit of {definition}", question, allowance, measured)
            about = found, buy, scales, question, prepared.snapshot.attributes
            references.append(NoisyReference(self._config, stand_ins, *about))
        return questions, references

    def disclose(self, manifest: Manifest, prepared: Prepared | None) -> tuple[Manifest, Manifest]:
        """Add what was spent. Nothing needs blurring, since every figure is from noisy counts."""
        if prepared is None:  # a refusal quotes only budgets and noisy counts
            withheld = disclosure.withheld(manifest, self._config)
            return manifest, withheld.replace(refusal=manifest.refusal)
        ledger, releases = self._ledger, self.run.releases
        found = read_measurements(self._workspace, _measured(prepared).counts)
        paid = filter(None, map(ledger.find, self._repair_questions + self._audit_questions))
        reads = [*found.reads, *(read for entry in paid for read in self._answers(entry).reads)]
        costs = ledger.carry_over(releases)
        try:
            ledger.require_within_budget(costs)
        except BlockedError as blocked:
            manifest = manifest.replace(refusal=str(blocked))
        record = PrivacyRecord(
            epsilon=self._privacy.epsilon,
            delta=self._privacy.delta,
            rows_per_person=found.rows_per_person,
            spending=list(_by_step(reads)),
            spent=ledger.spent,
            spent_delta=ledger.spent_delta,
            entry=ledger.paid[-1].id,
            costs=ledger.with_own(costs),
            follows_uncovered=any(not earlier.privacy for earlier in releases.history()),
        )
        manifest = manifest.replace(privacy=record)
        return manifest, manifest

    def report_exactly(self, released: Manifest, gates: Sequence[Gate]) -> None:
        keep_exact_report(self.run, self._source, released, gates)

    @cached_property
    def _model_question(self) -> str:
        """All that a model's counts depend on. The seed, the definitions and the code are not.

        With `every_days`, the date takes the place of the rows. Whether a release appears then
        says nothing of whether anyone joined or left.
        """
        config, source = self._config, self._source
        types = [(name, source.types[name]) for name in modelled(source.types)]
        roles = config.model_dump(include={"target", "favourable", "protected", "entity_key"})
        told = [
            config.column(name).model_dump(include={"cuts", "values", "range"}) for name, _ in types
        ]
        privacy = self._privacy.model_dump(exclude={"budget", "every_days"})
        rows = period.start if (period := self._ledger.period) else _rows_digest(self.run, source)
        return digest(rows, types, source.stored_as, roles, told, privacy)

    @property
    def _audit_allowance(self) -> Allowance:
        return plan.audit_allowance(self._privacy.guarantee, self._config)

    def _n_unpaid(self, questions: list[str]) -> int:
        return sum(not self._ledger.find(question) for question in questions)

    def _require_enough(self, census: Census, needs: Needs) -> None:
        """Block a run that could not pass. If it goes on, the model's counts pay for this."""
        config, ledger, source, account = self._config, self._ledger, self._source, census.account
        roles = self._workspace.get_table(*source.parts, columns=[config.target, *config.protected])
        margins = needs.margins(roles, self._people(source.parts))
        if missed := needs.surely_missed(margins):
            raise BlockedError(f"nothing was spent, since {missed[0]}")
        least = min(*margins.values(), needs.doubt - source.counts.unread)
        question = digest(self._model_question, list(margins), source.counts.unread)
        if not ledger.find(question):
            ledger.require_room(self._privacy.epsilon)
            rho = account.allowance.share("size")
            (noisy,) = account.count("size", "least margin", rho, 1, np.array([least])).values
            if noisy >= 0:
                return
            ledger.buy("the sizes", question, rho, Shortfall(margin=noisy).model_dump_json().encode)
        raise BlockedError(_NEARLY)

    def _reserve(self, prepared: Prepared, rho: float) -> None:
        """Raise `BlockedError` unless the people and the budget suffice for all reads to come.

        It spends nothing. The model's counts may have been paid for under other `definitions`.
        """
        found = read_measurements(self._workspace, _measured(prepared).counts)
        needs = Needs.of(self._config, len(found.domains))
        rows = self._workspace.get_table(prepared.split.train.table)
        margins = needs.margins(rows, np.arange(len(rows)), found.people / len(rows))
        if missed := needs.surely_missed(margins):
            raise BlockedError(missed[0])
        self._ledger.require_room(self._ledger.cost(rho, _measured(prepared).entry))

    def _buy(
        self,
        what: str,
        question: str,
        allowance: Allowance,
        measured: Measured,
        asked: list[Count],
        stand_ins: EvaluationSet,
    ) -> dict[str, Counts]:
        """Take noisy counts of the real people, unless this question was paid for before."""

        def ask() -> bytes:
            found = read_measurements(self._workspace, measured.counts)
            share = rows_within(_AUDITED_CELLS, len(found.domains), _AUDITED_ROWS) / found.rows
            everyone = [*self._source.parts, *self._source.unlabelled]
            curator = self._census(allowance, everyone).admit(found.rows_per_person, share)
            return take_counts(asked, curator, stand_ins).model_dump_json().encode()

        entry = self._ledger.buy(what, question, allowance.rho, ask, measured.entry)
        return self._answers(entry).counts

    def _answers(self, entry: Entry) -> Answers:
        return Answers.model_validate_json(self._ledger.answer(entry))

    def _people(self, parts: list[Ref]) -> np.ndarray:
        """Return the number of each row's person."""
        key = self._config.entity_key
        rows = self._workspace.get_table(*parts, columns=key or [self._config.target])
        return number_rows(rows) if key else np.arange(len(rows))

    def _census(self, allowance: Allowance, parts: list[Ref]) -> Census:
        def load(is_wanted: np.ndarray) -> pd.DataFrame:
            tables, start = [], 0
            for part in parts:
                rows = self._workspace.get_table(part, columns=list(self._source.stored_as))
                tables.append(to_arrow(rows[is_wanted[start : start + len(rows)]]))
                start += len(rows)
            return plan.modelled_rows(to_frame(joined(tables)), self._source.types)

        return Census(self._people(parts), load, Account(allowance))


def stand_ins_for(run: Run, source: Snapshot, measured: Measured) -> Prepared:
    """Make all that later stages know of a private source, from its types and its noisy counts."""
    split = _stand_in_split(run, measured)
    rows = run.workspace.get_table(split.train.table)
    public = public_snapshot(run.workspace, source, measured.counts, rows)
    attributes = run.config.attributes(RealRows.of(rows).primitive)
    require_published_inputs(run.config, attributes, list(rows))
    notes = [*public.notes, *spelling_notes(run.config, attributes)]
    withheld = run.config.withheld(attributes)
    public = public.replace(attributes=attributes, withheld=withheld, notes=notes)
    log.info("%s stand-in rows, for about %s real ones", len(rows), public.rows)
    for note in public.notes:
        log.warning(note)
    return Prepared(snapshot=public, split=split, measured=measured)


@cached(Affects.DISCOVER)
def _stand_in_split(run: Run, measured: Measured) -> Split:
    """Draw the stand-in rows, which take the place of the training rows."""
    config, workspace = run.config, run.workspace
    found = read_measurements(workspace, measured.counts)
    spec = table_spec(config, [domain.name for domain in found.domains])
    table = PrivateSource(found, spec, derive_seed(config.seed, "stand-ins")).prepare()
    stored = StoredRows.put(workspace, table.rows)
    rows = workspace.get_table(stored.table)
    if name := next(_lacking(run, primitive_table(rows)), None):
        raise BlockedError(
            f"under the noise, too few people have a second outcome or group of {name!r} to be "
            "found; declare its `values` under `columns`, or raise `privacy.epsilon`"
        )
    people = np.arange(len(rows))
    return Split(
        train=stored,
        description=workspace.put(table.describe(), "json"),
        real_train=stored,
        held_out=stored,  # none are, and attempts are counted by this
        weights=None,
        relations=[],
        training_rows=found.rows,
        held_out_rows=0,
        concealed={},
        histograms={name: Histogram.of(column, people) for name, column in rows.items()},
        notes=[],
    )


def _lacking(run: Run, rows: pd.DataFrame) -> Iterator[str]:
    config = run.config
    if not 0 < is_favourable(rows[config.target], config.favourable).mean() < 1:
        yield config.target
    for name in config.protected:
        if groups_of(rows[name], config.column(name).cuts).nunique() < 2:
            yield name


def _measured(prepared: Prepared) -> Measured:
    assert prepared.measured
    return prepared.measured


def _by_step(reads: list[Read]) -> Iterator[Spending]:
    for step in dict.fromkeys(read.step for read in reads):
        alike = [read for read in reads if read.step == step]
        yield Spending(
            step=step,
            mechanism=alike[0].mechanism,
            reads=len(alike),
            sensitivity=max(read.sensitivity for read in alike),
            rho=sum(read.rho for read in alike),
            delta=sum(read.delta for read in alike),
        )


def _rows_digest(run: Run, source: Snapshot) -> str:
    """Return a digest of the columns that are read, which is the same for rows in any order."""
    names = list(dict.fromkeys([*modelled(source.types), *run.config.entity_key]))
    parts = [*source.parts, *source.unlabelled]  # the audit counts both
    key = f"rows-{digest(parts, names)}"
    if not (known := run.workspace.recall(key, str)):
        hashes = [row_hashes(run.workspace.get_table(part, columns=names)) for part in parts]
        run.workspace.remember(key, known := sha256(np.sort(np.concatenate(hashes)).tobytes()))
    return known
