"""What differs between two releases."""

from collections.abc import Iterator, Mapping
from typing import Any

from fairrelease.auditing.histograms import drift
from fairrelease.catalog.manifest import GraphEdge, Manifest, SourceRecord, TableRecord, folder_of
from fairrelease.catalog.releases import Releases
from fairrelease.tables import to_frame


def diff(releases: Releases, old_id: str, new_id: str | None) -> dict[str, Any]:
    """Compare two releases, by topic. Settings and figures appear only where they differ.

    Each of those is given as [old, new]. A `new_id` of None means the latest release.
    """
    old, new = releases.manifest(old_id), releases.manifest(new_id)
    shared = [definition for definition in old.datasets if definition in new.datasets]
    added, removed = edge_changes(old.graph, new.graph)
    source = {"fingerprint", "rows", "rows_without_target"}
    return {
        "old": old.release_id,
        "new": new.release_id,
        "identical_data": old.data_files == new.data_files,
        "source": _changed(*(m.source.model_dump(include=source) for m in (old, new))),
        "rows": _changed(_rows(old), _rows(new)),
        "schema": schema_changes(old.source, new.source),
        "config": _changed(old.config, new.config),
        "versions": _changed(*(m.versions | {"device": m.device} for m in (old, new))),
        "added_edges": added,
        "removed_edges": removed,
        "gates": _changed(_figures(old), _figures(new)),
        "churn": _churn(new) if new.changes and new.changes.release_id == old.release_id else {},
        "drift": {definition: _drift(releases, old, new, definition) for definition in shared},
    }


def schema_changes(old: SourceRecord, new: SourceRecord) -> list[str]:
    """Describe each table or published column that came, went, or changed its key, type or storage.

    The columns' order does not count, since Parquet is read by name. Nor does how many rows a
    person has, since every query still runs.
    """
    before, after = old.by_table, new.by_table
    changes = []
    for name in before | after:
        if name not in before or name not in after:
            changes.append(f"the table {name!r} is {'gone' if name in before else 'new'}")
            continue
        was, now = before[name], after[name]
        if (was.parent, was.key) != (now.parent, now.key):
            changes.append(f"the table {name!r} has another parent or key")
        changes += _column_changes(was, now, name and f" of {name!r}")
    return changes


def _column_changes(old: TableRecord, new: TableRecord, where: str) -> Iterator[str]:
    before, after = _published(old), _published(new)
    for name in before | after:
        if name not in before or name not in after:
            yield f"{name!r}{where} is {'gone' if name in before else 'new'}"
            continue
        pairs = dict.fromkeys(zip(before[name], after[name], strict=True))
        if moves := [f"from {was} to {now}" for was, now in pairs if was and now and was != now]:
            yield f"{name!r}{where} went {' and '.join(moves)}"


def edge_changes(old: list[GraphEdge], new: list[GraphEdge]) -> tuple[list[str], list[str]]:
    """The causal edges that came, and those that went.

    Edges that were added only to help generation are left out, since they claim no cause.
    """
    before, after = ({str(e) for e in graph if e.origin != "added"} for graph in (old, new))
    return sorted(after - before), sorted(before - after)


def _published(table: TableRecord) -> dict[str, tuple[str | None, str]]:
    columns = table.columns.items()
    return {name: (table.stored_as.get(name), kind) for name, kind in columns if kind != "drop"}


def _rows(manifest: Manifest) -> dict[str, int]:
    return {
        folder_of(definition, table): dataset.rows_in(table)
        for definition, dataset in manifest.datasets.items()
        for table in dataset.by_table
    }


def _changed(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, list[Any]]:
    changes: dict[str, list[Any]] = {}
    for key in {**old, **new}:
        was, now = old.get(key), new.get(key)
        if isinstance(was, dict) and isinstance(now, dict):
            changes |= {f"{key}.{inner}": pair for inner, pair in _changed(was, now).items()}
        elif was != now:
            changes[key] = [was, now]
    return changes


def _figures(manifest: Manifest) -> dict[str, float]:
    return {
        f"{definition} {gate.title}": round(gate.figure.value, 3)
        for definition, dataset in manifest.datasets.items()
        for gate in dataset.audit.findings
        if gate.figure and gate.gate != "churn"
    }


def _churn(manifest: Manifest) -> dict[str, dict[str, float | None]]:
    """By definition, the share of decisions that changed since the release before."""
    found = {name: dataset.audit.gate("churn") for name, dataset in manifest.datasets.items()}
    return {
        name: {"release": churn.figure.value, "real": churn.real.value if churn.real else None}
        for name, churn in found.items()
        if churn and churn.figure
    }


def _drift(releases: Releases, old: Manifest, new: Manifest, definition: str) -> dict[str, float]:
    if not old.split or definition in releases.revoked().datasets(new):
        return {}
    table = to_frame(next(releases.parts(definition, new.release_id)))
    return drift(old.split.histograms, old.datasets[definition].shares, table)
