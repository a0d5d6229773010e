"""Audit a synthetic table from any tool, with a release's gates and report."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fairrelease.auditing.auditor import audit_table
from fairrelease.auditing.gate import Gate, Trial
from fairrelease.auditing.gates import GATES
from fairrelease.auditing.histograms import Histogram
from fairrelease.auditing.real import ExactReference, ExactRows
from fairrelease.auditing.results import Check
from fairrelease.catalog.manifest import (
    Dataset,
    Debiasing,
    Manifest,
    SourceRecord,
    SplitRecord,
)
from fairrelease.config import Config, config_for_audit
from fairrelease.config.settings import MIN_ROWS
from fairrelease.decaf.concealment.numbers import is_widely_held
from fairrelease.decaf.errors import InputError, require_choice
from fairrelease.decaf.fairness.definitions import DEBIASED, DEFINITIONS
from fairrelease.decaf.metrics.disclosure import copied_share
from fairrelease.decaf.schema.columns import is_number
from fairrelease.decaf.schema.constraints import read_rules
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table, scales_of
from fairrelease.ingest.counts import usable_weights
from fairrelease.ingest.relations import relations_in, relations_without
from fairrelease.ingest.table import (
    SourceTable,
    TableInput,
    for_model,
    modelled,
    read_companion,
    read_source,
    real_rows,
)
from fairrelease.pipeline.provenance import software
from fairrelease.pipeline.results import AuditResult

_LEAST_OF_AN_OUTCOME = 5  # rows
_MOST_SHARED = 0.02  # of the held-out rows, beyond what chance explains


class Auditor:
    """Reads the real rows, and trains on them, once for any number of tables."""

    def __init__(
        self, config: Config, source: pd.DataFrame | None = None, held_out: TableInput | None = None
    ) -> None:
        self._config, self._source = config, read_source(config, frame=source, to_release=False)
        train = self._real_rows(
            self._source.rows, self._source.kept.unlabelled_rows, "The source", MIN_ROWS
        )
        unseen = None
        if held_out is not None:
            rows = read_companion(config, self._source, held_out, role := "The held-out table")
            rows, others = rows.dropna(subset=config.target), rows[rows[config.target].isna()]
            unseen = self._real_rows(rows, others, role, MIN_ROWS // 5)
            self._require_strangers(train, unseen, rows)
        typed = train.with_table(for_model(self._source.rows, self._source.types, {}))
        self._relations = [spellings[0] for spellings in relations_in(config, typed)]
        n_rows, scales = self._source.counter.rows, scales_of(typed.table)
        sides = ExactRows(train, train, unseen)
        self._real = ExactReference(config, sides, n_rows, scales, self._source.attributes)

    def audit(
        self, definition: str, table: TableInput, gates: Sequence[Gate] = GATES
    ) -> AuditResult:
        """Hold one table to a definition."""
        config, real = self._config, self._real
        _require_definition(config, definition)
        optional = config.withheld(self._source.attributes)
        read = read_companion(config, self._source, table, "The table", optional)
        withheld = [name for name in optional if name not in read]
        rows = self._modelled(read.dropna(subset=config.target))
        _require_rows(rows, "The table", MIN_ROWS)
        changed = [config.target] if definition in DEBIASED else []
        trial = Trial(real, definition, rows, changed, self._relations, is_ours=False)
        checks = _check_table(config, self._source, read, definition)
        audit = audit_table(trial, gates).replace(checks=checks)
        everyone = real.train.population
        histograms = {
            n: Histogram.of(column, everyone.people)
            for n, column in everyone.table[list(rows)].items()
        }
        dataset = Dataset(
            seed=config.seed,
            debiasing=Debiasing(method="none"),
            files=[],
            audit=audit,
            shares={name: cells.shares_in(rows[name]) for name, cells in histograms.items()},
        )
        split = SplitRecord(
            training_rows=len(real.train.table),
            held_out_rows=len(real.rows.held_out.table) if real.rows.held_out else 0,
            earlier_attempts=0,
            histograms=histograms,
        )
        manifest = Manifest(
            name=config.name,
            release_id="",
            created_at=datetime.now(UTC),
            config=config.public(),
            source=_record(self._source).replace(withheld=withheld),
            versions=software(),
            notes=list(self._notes(read, len(rows))),
            split=split,
            relations=relations_without(self._relations, withheld),
        )
        return AuditResult(manifest.replace(datasets={definition: dataset}))

    def _modelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        types = {name: kind for name, kind in self._source.types.items() if name in rows}
        return primitive_table(for_model(rows, types, {})).reset_index(drop=True)

    def _real_rows(
        self, rows: pd.DataFrame, unlabelled: pd.DataFrame | None, role: str, least: int
    ) -> RealRows:
        config, key = self._config, self._source.key
        _require_rows(rows, role, least)
        if not set(key.names) <= set(rows):
            raise InputError(f"{role} lacks the `entity_key`; add it, so that people are counted.")
        if config.weights:
            if config.weights not in rows:
                raise InputError(f"{role} lacks the `weights`; add that column to it.")
            usable_weights((rows := _with_numbers(rows, config.weights))[config.weights])
        if unlabelled is not None:
            others = _with_numbers(unlabelled, config.weights) if config.weights else unlabelled
            unlabelled = self._source.counter.unlabelled(others)
        real = real_rows(config, self._modelled, key, rows, unlabelled)
        favourable = is_favourable(real.table[config.target], config.favourable)
        if min(favourable.sum(), (~favourable).sum()) < _LEAST_OF_AN_OUTCOME:
            raise InputError(
                f"{role} has under {_LEAST_OF_AN_OUTCOME} rows with one of the two outcomes of "
                f"{config.target!r}; supply more rows, or check `favourable`."
            )
        return real

    def _require_strangers(self, train: RealRows, unseen: RealRows, rows: pd.DataFrame) -> None:
        """Refuse held-out people who are in the source: beside them a copy looks innocent."""
        by_chance = (train.support(list(train.table)) > 1).mean()
        shared = copied_share(train.table, unseen.table).low - by_chance
        if key := self._config.entity_key:
            keys = (side[key].astype("str") for side in (self._source.everyone, rows))
            shared = max(shared, copied_share(*keys).value)
        if shared > _MOST_SHARED + 3 * (by_chance * (1 - by_chance) / len(train.table)) ** 0.5:
            raise InputError(
                "The held-out table has people who are in the source too. The source must be only "
                "what the tool trained on, and the held-out rows those of other people."
            )

    def _notes(self, table: pd.DataFrame, n_rows: int) -> Iterator[str]:
        source = self._source
        if others := table.columns.difference(modelled(source.types), sort=False).tolist():
            yield (
                f"The table's {', '.join(map(repr, others))} went unjudged, as identifiers, "
                "dropped columns or ones that the source lacks. Remove them before training"
            )
        if self._config.expectations:
            yield "Your `expectations` were not run; `fairrelease check` runs them on the source"
        if len(table) > n_rows:
            yield f"{len(table) - n_rows:,} of the table's rows have no target, and were left out"
        if len(source.rows) < source.counter.rows:
            yield (
                f"A sample of {len(source.rows):,} source rows was used, so the privacy figures "
                "miss copies of the others"
            )


def audit_any_table(
    given: str | Path | Mapping[str, Any],
    table: TableInput,
    definition: str,
    held_out: TableInput | None,
    source: pd.DataFrame | None,
    report: str | Path | None,
) -> AuditResult:
    """Do the work of `fairrelease.audit`."""
    config = config_for_audit(given, source)
    _require_definition(config, definition := definition.lower())
    if config.tables:
        raise InputError(
            "An audit of another tool's table would not see its child tables; remove `tables` to "
            "judge the main one alone, or add their counts and means to it and to the source."
        )
    if report is not None and (Path(report).is_dir() or not Path(report).parent.is_dir()):
        raise InputError(f"Cannot write the report to {report}; name a file in an existing folder.")
    result = Auditor(config, source, held_out).audit(definition, table)
    if report is not None:
        Path(report).write_text(result.to_html(), encoding="utf-8")
    return result


def _require_definition(config: Config, definition: str) -> None:
    require_choice(definition, DEFINITIONS, "definition")
    if definition in DEBIASED:
        config.fairness(definition)


def _with_numbers(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    return rows.assign(**{name: pd.to_numeric(rows[name], errors="coerce")})


def _require_rows(table: pd.DataFrame, role: str, least: int) -> None:
    if len(table) < least:
        raise InputError(f"{role} has {len(table)} rows with a target; supply at least {least}.")


def _record(source: SourceTable) -> SourceRecord:
    return SourceRecord(
        fingerprint=source.fingerprint,
        rows=source.counter.rows,
        rows_without_target=source.rows_without_target,
        columns=dict(source.types),
        attributes=source.attributes,
    )


_EXPECTED_ROWS = 20  # of a group, in both tables; fewer could be missing by chance
_LEAST_KEPT = 0.2


def _check_table(
    config: Config, source: SourceTable, table: pd.DataFrame, definition: str
) -> list[Check]:
    """Check what no gate sees. Our generator cannot have these faults, but others can."""
    check = partial(Check, suite=definition)
    checks = []
    for rule in (rule for rule in read_rules(config.rules) if {*rule.columns} <= {*table}):
        named = table[rule.columns]
        n_rows = int(rule.broken(primitive_table(named), scales_of(named)).sum())
        found = check(expectation=f"the rule {rule.text}", passed=not n_rows)
        checks.append(found.replace(unexpected_rows=n_rows, remedy="remove those rows"))
    for name, n_rows in _copied_identifiers(source, table):
        found = check(expectation="no real person's value", column=name, passed=not n_rows)
        checks.append(found.replace(unexpected_rows=n_rows, remedy="remove that column"))
    for name, lost in _lost_groups(config, source, table):
        but = f", but hardly any are of {', '.join(map(repr, lost))}," if lost else ""
        found = check(expectation=f"rows of every group{but}", column=name, passed=not lost)
        checks.append(found.replace(remedy="have the tool keep small groups"))
    return checks


def _copied_identifiers(source: SourceTable, table: pd.DataFrame) -> Iterator[tuple[str, int]]:
    """By column, the rows that have a real one. Row numbers and marks such as "none" are none."""
    for name in (name for name, kind in source.types.items() if kind == "id" and name in table):
        real, made = source.everyone[name].dropna(), table[name]
        counts = real.value_counts()
        private = counts.index[~is_widely_held(counts.to_numpy(), len(source.everyone))]
        if not is_number(real):
            yield name, int(made.astype("str").isin(private.astype("str")).sum())
        elif (ends := source.counter.id_ends.get(name)) and min(ends) > 1:
            # Of a counter, the numbers of the rows that were left out are real too.
            numbers = pd.to_numeric(made, errors="coerce", dtype_backend="numpy_nullable")
            is_counter = max(ends) - min(ends) < 2 * source.counter.rows_read
            is_real = numbers.between(min(ends), max(ends)) if is_counter else numbers.isin(private)
            yield name, int(is_real.sum())


def _lost_groups(
    config: Config, source: SourceTable, table: pd.DataFrame
) -> Iterator[tuple[str, list[str]]]:
    real = source.key.rows(source.rows[config.protected], source.rows)
    for attribute in (each for each in source.attributes if {*each.protected} <= {*table}):
        both = pd.concat(
            [primitive_table(side[attribute.protected]) for side in (real.table, table)]
        )
        name, groups = attribute.protected[0], attribute.groups(both)
        known, made = groups[: len(real.table)], groups[len(real.table) :]
        n_people = pd.Series(real.people).groupby(known).nunique()
        expected = known.value_counts(normalize=True) * len(table)
        found = made.value_counts().reindex(expected.index, fill_value=0)
        is_large = (expected >= _EXPECTED_ROWS) & (n_people[expected.index] >= _EXPECTED_ROWS)
        yield name, list(expected.index[is_large & (found < _LEAST_KEPT * expected)])
