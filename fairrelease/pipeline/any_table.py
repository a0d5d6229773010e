"""Audit a synthetic table from any tool, with a release's gates and report."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from fairrelease.auditing.auditor import audit_table, measure_baseline
from fairrelease.auditing.histograms import Histogram
from fairrelease.auditing.inputs import AuditInputs, RealData
from fairrelease.auditing.table_checks import check_table
from fairrelease.catalog.manifest import (
    Dataset,
    Debiasing,
    Manifest,
    SourceRecord,
    SplitRecord,
)
from fairrelease.config import Config, config_for_audit
from fairrelease.config.settings import MIN_ROWS
from fairrelease.decaf.errors import InputError, require_choice
from fairrelease.decaf.fairness.definitions import DEBIASED, DEFINITIONS
from fairrelease.decaf.metrics.privacy import copied_share
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.rows import RealRows
from fairrelease.decaf.schema.scales import primitive_table, scales_of
from fairrelease.ingest.counts import usable_weights
from fairrelease.ingest.relations import relations_in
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
        train = self._real_rows(self._source.rows, "The source", MIN_ROWS)
        unseen = None
        if held_out is not None:
            rows = read_companion(config, self._source, held_out, role := "The held-out table")
            rows = rows.dropna(subset=config.target)
            unseen = self._real_rows(rows, role, MIN_ROWS // 5)
            self._require_strangers(train, unseen, rows)
        typed = train.with_table(for_model(self._source.rows, self._source.types, {}))
        self._relations = [spellings[0] for spellings in relations_in(config, typed)]
        n_rows, scales = self._source.counter.rows, scales_of(typed.table)
        self._real = RealData(config, train, unseen, train, n_rows, scales)
        self._baseline = measure_baseline(self._real)

    def audit(self, definition: str, table: TableInput) -> AuditResult:
        config, real = self._config, self._real
        _require_definition(config, definition)
        read = read_companion(config, self._source, table, "The table")
        rows = self._modelled(read.dropna(subset=config.target))
        _require_rows(rows, "The table", MIN_ROWS)
        changed = [config.target] if definition in DEBIASED else []
        inputs = AuditInputs(
            real,
            definition,
            rows,
            changed,
            *self._baseline,
            is_ours=False,
            relations=self._relations,
        )
        audit = audit_table(inputs).replace(
            checks=check_table(config, self._source, read, definition)
        )

        everyone = real.train.population
        histograms = {n: Histogram.of(own, everyone.people) for n, own in everyone.table.items()}
        dataset = Dataset(
            seed=config.seed,
            debiasing=Debiasing(method="none"),
            files=[],
            audit=audit,
            shares={name: cells.shares_in(rows[name]) for name, cells in histograms.items()},
        )
        split = SplitRecord(
            training_rows=len(real.train.table),
            held_out_rows=len(real.held_out.table) if real.held_out else 0,
            earlier_attempts=0,
            histograms=histograms,
        )
        manifest = Manifest(
            name=config.name,
            release_id="",
            created_at=datetime.now(UTC),
            config=config.public(),
            source=_record(self._source),
            versions=software(),
            notes=list(self._notes(read, len(rows))),
            split=split,
            relations=self._relations,
        )
        return AuditResult(manifest.replace(datasets={definition: dataset}))

    def _modelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        return primitive_table(for_model(rows, self._source.types, {})).reset_index(drop=True)

    def _real_rows(self, rows: pd.DataFrame, role: str, least: int) -> RealRows:
        config, key, table = self._config, self._source.key, self._modelled(rows)
        _require_rows(table, role, least)
        if not set(key.names) <= set(rows):
            raise InputError(f"{role} lacks the `entity_key`; add it, so that people are counted.")
        favourable = is_favourable(table[config.target], config.favourable)
        if min(favourable.sum(), (~favourable).sum()) < _LEAST_OF_AN_OUTCOME:
            raise InputError(
                f"{role} has under {_LEAST_OF_AN_OUTCOME} rows with one of the two outcomes of "
                f"{config.target!r}; supply more rows, or check `favourable`."
            )
        if config.weights:
            if config.weights not in rows:
                raise InputError(f"{role} lacks the `weights`; add that column to it.")
            numbers = pd.to_numeric(rows[config.weights], errors="coerce")
            rows = rows.assign(**{config.weights: usable_weights(numbers)})
        return real_rows(config, table, rows, key)

    def _require_strangers(self, train: RealRows, unseen: RealRows, rows: pd.DataFrame) -> None:
        """A copy of the training rows would look innocent beside rows that are among them."""
        by_chance = (train.support(list(train.table)) > 1).mean()
        shared = copied_share(train.table, unseen.table).low - by_chance
        if key := self._config.entity_key:
            keys = (own[key].astype("str") for own in (self._source.rows, rows))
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
    config = config_for_audit(given, source)
    _require_definition(config, definition := definition.lower())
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


def _require_rows(table: pd.DataFrame, role: str, least: int) -> None:
    if len(table) < least:
        raise InputError(f"{role} has {len(table)} rows with a target; supply at least {least}.")


def _record(source: SourceTable) -> SourceRecord:
    return SourceRecord(
        fingerprint=source.fingerprint,
        rows=source.counter.rows,
        rows_without_target=source.rows_without_target,
        columns=dict(source.types),
    )
