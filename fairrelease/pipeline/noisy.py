"""The stages of a differentially private release. Only noisy counts of real rows leave them."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd

from fairrelease.auditing.histograms import Histogram
from fairrelease.auditing.inputs import AuditInputs, RealData
from fairrelease.auditing.judges import Judges
from fairrelease.auditing.results import Audit
from fairrelease.catalog.manifest import Manifest, PrivacyRecord, Spending
from fairrelease.config import Affects
from fairrelease.decaf.data import PrivateSource
from fairrelease.decaf.private.budget import Allowance, require_people
from fairrelease.decaf.private.curator import Account, Census, Read
from fairrelease.decaf.private.measurements import Measurements
from fairrelease.decaf.private.survey import survey
from fairrelease.decaf.schema.roles import is_favourable, partitions
from fairrelease.decaf.schema.rows import RealRows, number_rows
from fairrelease.decaf.schema.scales import primitive_table, scales_of
from fairrelease.decaf.seeds import derive_seed
from fairrelease.errors import BlockedError
from fairrelease.expectations.validation import validate_suite
from fairrelease.ingest.relations import table_spec
from fairrelease.ingest.snapshot import Snapshot
from fairrelease.pipeline.audit import inspect, own_threads
from fairrelease.pipeline.history import History
from fairrelease.pipeline.outputs import Candidate, Measured, Model, Split, StandIns
from fairrelease.pipeline.provenance import digest
from fairrelease.pipeline.questions import audit_question, model_question, repair_question
from fairrelease.pipeline.record import begin_manifest, unmet_checks
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.stage import cached, log, owner_log, stage
from fairrelease.pipeline.synthesize import PartMaker
from fairrelease.private import plan, queries
from fairrelease.private.auditor import NoisyAuditor
from fairrelease.private.calibration import RepairCalibration
from fairrelease.private.ledger import Entry
from fairrelease.private.public import (
    StoredMeasurements,
    declared_snapshot,
    public_snapshot,
    read_measurements,
)
from fairrelease.private.sizes import Needs, Shortfall
from fairrelease.storage.workspace import Ref
from fairrelease.tables import joined, rows_within, to_arrow, to_frame

_AUDITED_CELLS, _AUDITED_ROWS = 6_000_000, 300_000
_NEARLY = (
    "by a noisy count, too few people are in the source, in a second group or in an outcome, or "
    "too many of their cells cannot be read; `fairrelease check` shows which"
)


@stage("validate", problems=unmet_checks)
def validate(run: Run, snapshot: Snapshot, history: History) -> Manifest:
    """What can block before any noise: a changed schema, and the owner's own expectations."""
    read, names = partial(run.workspace.get_table, *snapshot.as_read), list(snapshot.types)
    suite = validate_suite(run.config, names, snapshot.rows_read, lambda some: read(columns=some))
    for check in suite:
        if not (check.passed or check.blocking):
            owner_log.warning(
                "Note: Expected %s.", " of ".join(filter(None, [check.expectation, check.column]))
            )
    checks = [check.replace(unexpected_rows=None) for check in suite if check.blocking]
    declared = declared_snapshot(run.workspace, snapshot)
    return begin_manifest(
        run, declared, history, checks + history.shape_checks(run, declared.record)
    )


@stage("measure")
def measure(run: Run, source: Snapshot) -> Measured:
    config, workspace, ledger = run.config, run.workspace, run.ledger
    guarantee, question = plan.privacy_of(config).guarantee, model_question(run, source)
    asked = plan.plan_of(config, source.types, workspace.get_arrow(source.template).schema)
    allowance = plan.model_allowance(guarantee)
    ledger.carry_over(run.releases)
    if ledger.find(question):
        log.info("The noisy counts of this source were paid for before")
    else:
        census = _census(run, source, allowance)
        needed = partial(plan.fewest_people, config, len(asked.blanks))
        require_people(census.has_at_least, guarantee, needed)
        _require_enough(run, source, census, Needs.of(config, len(asked.blanks)))

    def ask() -> bytes:
        return StoredMeasurements(measurements=survey(census, asked)).model_dump_json().encode()

    entry = ledger.buy("a model's counts", question, allowance.rho, ask)
    return Measured(entry=entry.id, counts=workspace.put(ledger.answer(entry), "json"))


def _require_enough(run: Run, source: Snapshot, census: Census, needs: Needs) -> None:
    """Block a run that could not pass. One that goes on pays for this with the model's counts."""
    config, ledger, account = run.config, run.ledger, census.account
    roles = run.workspace.get_table(*source.parts, columns=[config.target, *config.protected])
    margins = needs.margins(roles, _people(run, source))
    if missed := needs.surely_missed(margins):
        raise BlockedError(f"nothing was spent, since {missed[0]}")
    least = min(*margins.values(), needs.doubt - source.counts.unread)
    question = digest(model_question(run, source), list(margins), source.counts.unread)
    if not ledger.find(question):
        ledger.require_room(plan.privacy_of(config).epsilon)
        rho = account.allowance.share("size")
        (noisy,) = account.count("size", "least margin", rho, 1, np.array([least])).values
        if noisy >= 0:
            return
        ledger.buy("the sizes", question, rho, Shortfall(margin=noisy).model_dump_json().encode)
    raise BlockedError(_NEARLY)


@stage("make-stand-ins")
def make_stand_ins(run: Run, source: Snapshot, measured: Measured) -> StandIns:
    """They are to every later stage what the real training rows are to an ordinary release."""
    split = _stand_in_split(run, measured)
    rows = run.workspace.get_table(split.train)
    public = public_snapshot(run.workspace, source, measured.counts, rows)
    log.info("%s stand-in rows, for about %s real ones", len(rows), public.rows)
    for note in public.notes:
        log.warning(note)
    return StandIns(snapshot=public, split=split)


@cached(Affects.DISCOVER)
def _stand_in_split(run: Run, measured: Measured) -> Split:
    config, workspace = run.config, run.workspace
    found = read_measurements(workspace, measured.counts)
    spec = table_spec(config, [domain.name for domain in found.domains])
    table = PrivateSource(found, spec, derive_seed(config.seed, "stand-ins")).prepare()
    stored = workspace.put_table(table.rows.table)
    rows = workspace.get_table(stored)
    if name := next(_lacking(run, primitive_table(rows)), None):
        raise BlockedError(
            f"under the noise, too few people have a second outcome or group of {name!r} to be "
            "found; declare its `values` under `columns`, or raise `privacy.epsilon`"
        )
    people = np.arange(len(rows))
    everyone = workspace.put_table(pd.DataFrame({"person": people}))
    return Split(
        train=stored,
        description=workspace.put(table.describe(), "json"),
        real_train=stored,
        held_out=stored,  # none are, and attempts are counted by this
        train_people=everyone,
        held_out_people=everyone,
        weights=None,
        training_rows=found.rows,
        even_rows=len(rows),
        held_out_rows=0,
        concealed={},
        histograms={name: Histogram.of(column, people) for name, column in rows.items()},
        notes=[],
    )


@stage("calibrate", "calibrate {definition}")
def calibrate(
    run: Run,
    source: Snapshot,
    measured: Measured,
    stand_ins: StandIns,
    model: Model,
    definition: str,
) -> Ref:
    """Weights for the stand-in rows, with which this definition's repair is fitted again."""
    found = read_measurements(run.workspace, measured.counts)
    allowance = plan.repair_allowance(plan.privacy_of(run.config).guarantee)
    judges = Judges(run.config, stand_ins.split.concealed_rows(run.workspace).primitive)
    score = PartMaker(run, stand_ins.snapshot, model, definition).scores
    calibration, what = RepairCalibration(judges, definition, score), f"the repair for {definition}"
    ask = partial(_ask, run, source, found, allowance, judges, [calibration.query])
    question = repair_question(run, measured, model, definition)
    answers = _answers(run, run.ledger.buy(what, question, allowance.rho, ask, measured.entry))
    (counts,) = answers.counts.values()
    return run.workspace.put_table(pd.DataFrame({"weight": calibration.weights(counts)}))


@stage("reserve")
def reserve(run: Run, measured: Measured, model: Model, candidates: list[Candidate]) -> None:
    """So that no read is paid for unless all can be. A new repair is taken to need new audits."""
    config, ledger = run.config, run.ledger
    repairs = (repair_question(run, measured, model, name) for name in plan.calibrated(config))
    audits = (audit_question(run, measured, own) for own in candidates)
    n_repairs, n_audits = (sum(not ledger.find(own) for own in each) for each in (repairs, audits))
    rho = n_repairs * plan.repair_allowance(plan.privacy_of(config).guarantee).rho
    rho += (len(config.definitions) if n_repairs else n_audits) * _audit_allowance(run).rho
    if rho:
        _require_enough_to_audit(run, measured)
        ledger.require_room(ledger.cost(rho, measured.entry))


def _require_enough_to_audit(run: Run, measured: Measured) -> None:
    """By the model's noisy counts, which may have been paid for under other `definitions`."""
    found = read_measurements(run.workspace, measured.counts)
    needs = Needs.of(run.config, len(found.domains))
    rows = run.workspace.get_table(_stand_in_split(run, measured).train)
    margins = needs.margins(rows, np.arange(len(rows)), found.people / len(rows))
    if missed := needs.surely_missed(margins):
        raise BlockedError(missed[0])


@stage("audit", "audit {candidate.definition}", problems=lambda result: result.problems)
def audit(
    run: Run, source: Snapshot, measured: Measured, stand_ins: StandIns, candidate: Candidate
) -> Audit:
    config, workspace, allowance = run.config, run.workspace, _audit_allowance(run)
    found = read_measurements(workspace, measured.counts)
    rows = workspace.get_table(stand_ins.split.train)
    checks, table = inspect(run, stand_ins.snapshot, stand_ins.split, candidate)
    everyone = RealRows.of(rows).primitive
    judging = RealRows.of(everyone.table[: found.rows])  # as many as there are real rows
    real = RealData(config, everyone, None, judging, found.rows, scales_of(rows))
    inputs = AuditInputs(real, candidate.definition, table, candidate.debiasing.changed_columns)

    with own_threads(run, "openmp"):
        auditor, what = NoisyAuditor(inputs, found), f"the audit of {candidate.definition}"
        ask = partial(_ask, run, source, found, allowance, real.judges, auditor.queries())
        question = audit_question(run, measured, candidate)
        answers = _answers(run, run.ledger.buy(what, question, allowance.rho, ask, measured.entry))
        result = auditor.audit(answers.counts).replace(checks=checks)
    log.info("; ".join(result.problems + result.flags) or "every gate passed")
    return result


@stage("account")
def account(
    run: Run, manifest: Manifest, measured: Measured, model: Model | None, made: list[Candidate]
) -> Manifest:
    ledger, privacy = run.ledger, plan.privacy_of(run.config)
    found = read_measurements(run.workspace, measured.counts)
    questions = [repair_question(run, measured, model, own) for own in measured.repairs if model]
    questions += [audit_question(run, measured, candidate) for candidate in made]
    paid = (_answers(run, entry) for entry in map(ledger.find, questions) if entry)
    reads = [*found.reads, *(read for answers in paid for read in answers.reads)]
    costs = ledger.carry_over(run.releases)
    try:
        ledger.require_within_budget(costs)
    except BlockedError as blocked:
        manifest = manifest.replace(refusal=str(blocked))
    record = PrivacyRecord(
        epsilon=privacy.epsilon,
        delta=privacy.delta,
        rows_per_person=found.rows_per_person,
        spending=list(_by_step(reads)),
        spent=ledger.spent,
        spent_delta=ledger.spent_delta,
        entry=ledger.paid[-1].id,
        costs=ledger.with_own(costs),
        follows_uncovered=any(not earlier.privacy for earlier in run.releases.history()),
    )
    return manifest.replace(privacy=record)


def _ask(
    run: Run,
    source: Snapshot,
    found: Measurements,
    allowance: Allowance,
    judges: Judges,
    asked: list[queries.Query],
) -> bytes:
    share = rows_within(_AUDITED_CELLS, len(found.domains), _AUDITED_ROWS) / found.rows
    curator = _census(run, source, allowance).admit(found.rows_per_person, share)
    seeing = curator.seeing(partial(queries.People, judges=judges))
    return queries.answer(asked, seeing).model_dump_json().encode()


def _answers(run: Run, entry: Entry) -> queries.Answers:
    return queries.Answers.model_validate_json(run.ledger.answer(entry))


def _people(run: Run, source: Snapshot) -> np.ndarray:
    """The number of each row's person."""
    if key := run.config.entity_key:
        return number_rows(run.workspace.get_table(*source.parts, columns=key))
    return np.arange(source.rows)


def _census(run: Run, source: Snapshot, allowance: Allowance) -> Census:
    def load(is_wanted: np.ndarray) -> pd.DataFrame:
        tables, start = [], 0
        for part in source.parts:
            rows = run.workspace.get_table(part, columns=list(source.stored_as))
            tables.append(to_arrow(rows[is_wanted[start : start + len(rows)]]))
            start += len(rows)
        return plan.modelled_rows(to_frame(joined(tables)), source.types)

    return Census(_people(run, source), load, Account(allowance))


def _lacking(run: Run, rows: pd.DataFrame) -> Iterator[str]:
    config = run.config
    if not 0 < is_favourable(rows[config.target], config.favourable).mean() < 1:
        yield config.target
    groups = partitions(rows, config.protected, config.cuts)
    yield from (name for name in config.protected if groups[name].nunique() < 2)


def _audit_allowance(run: Run) -> Allowance:
    return plan.audit_allowance(plan.privacy_of(run.config).guarantee, run.config)


def _by_step(reads: list[Read]) -> Iterator[Spending]:
    order = list(dict.fromkeys(read.step for read in reads))
    for step, alike in groupby(sorted(reads, key=lambda r: order.index(r.step)), lambda r: r.step):
        own = list(alike)
        yield Spending(
            step=step,
            mechanism=own[0].mechanism,
            reads=len(own),
            sensitivity=max(read.sensitivity for read in own),
            rho=sum(read.rho for read in own),
            delta=sum(read.delta for read in own),
        )
