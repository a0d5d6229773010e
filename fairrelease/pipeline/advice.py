"""After a block, find a change to the config that passes, by trying a few on the training rows.

Nothing here reads the held-out rows, so a trial is no attempt at the audit.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import pandas as pd

from fairrelease.auditing.amendments import Adviser, Amendment
from fairrelease.auditing.findings import RATIO, Finding
from fairrelease.auditing.gate import Trial
from fairrelease.auditing.rehearsal import rehearse
from fairrelease.auditing.results import Audit, failed_checks
from fairrelease.catalog.manifest import Advice, Dataset, Manifest
from fairrelease.config import Affects, Config
from fairrelease.decaf.fairness.definitions import GAPS
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.pipeline.outputs import Model, Prepared, stored_parts
from fairrelease.pipeline.parts import part_maker
from fairrelease.pipeline.real_data import training_reference
from fairrelease.pipeline.run import Run
from fairrelease.pipeline.samples import Sample
from fairrelease.pipeline.stage import cached, describe_privately, log, owner_log, stage

_TRIED_GATES = {*GAPS, RATIO, "monotone", "utility"}
_MOST_STEPS = 3  # each makes new rows, and trains learners on them
_MOST_WIDENINGS = 6  # a wider gate judges smaller groups, and another dataset may need more
_POOLED_CAUTION = 2.5  # a `map` trains another model, whose luck no trial can show
_AUDITED_CAUTION = 0.25  # the audit has shown what the held-out people do to that very table

Findings = dict[str, list[Finding]]  # by definition


def may_be_advised(config: Config, manifest: Manifest) -> bool:
    """Whether only gates that a trial can judge have blocked, and a trial may be made.

    Under `privacy` none may, since a config that was chosen by exact figures would leak them.
    """
    findings = (f for dataset in manifest.datasets.values() for f in dataset.audit.findings)
    blocking = [finding for finding in findings if finding.blocks]
    if config.privacy or failed_checks(manifest.all_checks) or not blocking:
        return False
    return all(finding.gate in _TRIED_GATES and not _lacks_signal(finding) for finding in blocking)


def _lacks_signal(finding: Finding) -> bool:
    """Whether even the real rows predict nothing, so that utility is nil by definition."""
    return finding.gate == "utility" and not (finding.figure and finding.figure.half_width)


@stage("advise")
def advise(run: Run, manifest: Manifest, prepared: Prepared, model: Model) -> Manifest:
    """Add advice to a blocked run's manifest. An error here leaves the block, without advice."""
    log.info("Trying changes to the config on the training rows")
    try:
        return manifest.replace(advice=_search(run, prepared, model, *manifest.datasets.values()))
    except TimeoutError:
        raise
    except Exception as error:
        log.warning("No change to the config could be tried: %s", describe_privately(run, error))
        return manifest


def _as_written(config: Config) -> object:
    """The advice repeats the entries that the owner wrote, even those that equal a default."""
    return config.model_dump(mode="json", include={"gates", "columns"}, exclude_unset=True)


@cached(Affects.AUDIT, also=_as_written)
def _search(run: Run, prepared: Prepared, model: Model, *datasets: Dataset) -> Advice:
    trials = _Trials(run, prepared, model, datasets)
    for amendment, found in _candidates(run.config, prepared, trials):
        changes, outcome = amendment.as_config(run.config), _figures(found)
        if not _blocked(found):
            return Advice(config=changes, outcome=outcome)
    return Advice(config=None, outcome=outcome, last_tried=changes)


def _candidates(
    config: Config, prepared: Prepared, trials: "_Trials"
) -> Iterator[tuple[Amendment, Findings]]:
    """Yield amendments with their findings, each chosen from those of the ones before."""
    audited = {name: audit.findings for name, audit in trials.audits.items()}
    everything = [*chain(*audited.values())]
    config = config.model_copy(update={"rows": prepared.snapshot.rows_to_make(config)})
    adviser = Adviser(config, trials.real.evaluation, prepared.snapshot.rows, everything)
    amendment = adviser.start
    if adviser.is_too_small:
        yield Amendment(), audited
        return
    tried = [(amendment, trials.judge(amendment) if amendment.gates else audited)]
    yield tried[0]
    for _ in range(_MOST_STEPS):
        amendment, found = tried[-1]
        name = _blocked(found)[0]
        if not (step := adviser.next_step(amendment, name, found[name])):
            break
        tried.append((step, trials.judge(step)))
        yield tried[-1]

    for _ in range(_MOST_WIDENINGS):
        wider = {
            at: step
            for at, (amendment, found) in enumerate(tried)
            if (step := adviser.widened(amendment, [*chain(*found.values())]))
        }
        if not wider:
            return
        # A pool that does not spare the gates is the last resort.
        at = min(wider, key=lambda at: (bool(wider[at].pools), adviser.concession(wider[at])))
        tried[at] = wider[at], trials.judge(wider[at])
        yield tried[at]


class _Trials:
    """Judges one model's datasets under amended configs. Each table is made and learnt once."""

    def __init__(
        self, run: Run, prepared: Prepared, model: Model, datasets: tuple[Dataset, ...]
    ) -> None:
        self._run, self._snapshot, self._model = run, prepared.snapshot, model
        self._outline = prepared.split.outline(run.workspace)
        blocked_first = sorted(datasets, key=lambda dataset: not dataset.audit.problems)
        self._datasets = {dataset.audit.definition: dataset for dataset in blocked_first}
        self.audits: dict[str, Audit] = {name: d.audit for name, d in self._datasets.items()}
        self._train = prepared.split.real_train.with_features(run.workspace).primitive
        self.real = training_reference(run.config, self._train, self._snapshot)
        self._trials: dict[str, Trial] = {}

    def judge(self, amendment: Amendment) -> Findings:
        """Return the gated findings of each dataset, as far as the first that blocks."""
        config, found = amendment.applied(self._run.config), Findings()
        for name, audit in self.audits.items():
            trial, before = self._trial(name, amendment), self._trial(name, Amendment())
            caution = _POOLED_CAUTION if amendment.pools else 1
            if trial is before and all(f.figure for f in audit.findings if f.gated):
                caution = _AUDITED_CAUTION
            found[name] = rehearse(trial, config, before, audit, caution)
            if _blocked(found):
                break
        owner_log.info("With %s: %s", amendment.as_config(self._run.config), _figures(found))
        return found

    def _trial(self, name: str, amendment: Amendment) -> Trial:
        ratio = {gate: limit for gate, limit in amendment.gates.items() if gate == RATIO}
        amendment = replace(amendment, gates=ratio)  # the only threshold that repair aims at
        if (key := f"{name} {amendment}") not in self._trials:
            self._trials[key] = self._made(name, amendment)
        return self._trials[key]

    def _made(self, name: str, amendment: Amendment) -> Trial:
        run, pools = self._run, amendment.pools
        if pools:
            plain = self._trial(name, replace(amendment, pools={}))
            real = training_reference(run.config, _pooled_rows(self._train, pools), self._snapshot)
            return Trial(real, name, _pooled(plain.table, pools), people=plain.people)
        if amendment == Amendment():
            first = islice(stored_parts(run.workspace, self._datasets[name]), 1)
            return Sample.of(run.config, self._snapshot, self._outline, first).trial(
                self.real, name
            )
        amended = Run(amendment.applied(run.config), workspace=run.workspace)
        return part_maker(amended, self._snapshot, self._model, name).sample.trial(self.real, name)


def _pooled(table: pd.DataFrame, pools: dict[str, dict[str, str]]) -> pd.DataFrame:
    names = pools.keys() & {*table}  # a release may lack its protected columns
    return table.assign(**{name: table[name].astype("str").replace(pools[name]) for name in names})


def _pooled_rows(real: RealRows, pools: dict[str, dict[str, str]]) -> RealRows:
    unlabelled = real.unlabelled and _pooled_rows(real.unlabelled, pools)
    return replace(real, table=_pooled(real.table, pools), unlabelled=unlabelled)


def _blocked(found: Findings) -> list[str]:
    return [name for name, findings in found.items() if any(f.blocks for f in findings)]


def _figures(found: Findings) -> str:
    """Say what each dataset's gaps and utility are, beside their thresholds."""
    return "; ".join(
        f"{name}: "
        + ", ".join(
            f"{f.name} {f.shown_figure} ({f.shown_threshold})"
            for f in findings
            if f.blocks or (f.gated and f.gate in _TRIED_GATES and not f.aspect)
        )
        for name, findings in found.items()
    )
