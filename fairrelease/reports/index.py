"""A dataset's front page: what to pull, how its releases have done, and what was withdrawn."""

from dataclasses import dataclass

from fairrelease.auditing.findings import Tone
from fairrelease.catalog.maintenance import left_behind
from fairrelease.catalog.manifest import Manifest
from fairrelease.catalog.releases import Releases
from fairrelease.catalog.state import Event, read_pointer
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.reports.pages import environment

INDEX = "index.html"
_TREND_RELEASES = 90
_USES = {
    "ftu": "A model must not use the protected columns, and may favour one group more often.",
    "dp": "A model must favour every group equally often.",
    "cf": "A model must treat people alike if they are alike in the explanatory columns.",
    "opportunity": "A model must find the favourable outcome as surely in every group.",
    "odds": "A model must be right, and wrong, equally often in every group.",
    "none": "You want to study the source as it is, with its bias. Train no decision on it.",
}


@dataclass(frozen=True)
class Entry:
    """A release, how it stands today, and why if that is not well."""

    manifest: Manifest
    standing: str
    tone: Tone
    why: str = ""

    def figure(self, definition: str, gate: str | None = None) -> float | None:
        """One of a dataset's figures, by default the gap that its definition is about."""
        dataset = self.manifest.datasets.get(definition)
        found = dataset and dataset.audit.gate(gate or DEFINITIONS[definition].own_gate)
        return max(found.figure.value, 0) if found and found.figure else None


def render_index(releases: Releases) -> str:
    """Make the page. It has no time of its own, so it changes only when the history does."""
    pointer, events = read_pointer(releases.store), releases.events.all()
    revoked, behind = releases.revoked(), left_behind(releases, pointer)

    def last(kind: str, release_id: str) -> Event | None:
        found = (e for e in reversed(events) if e.kind == kind and e.release_id == release_id)
        return next(found, None)

    def entry(manifest: Manifest) -> Entry:
        name, lost = manifest.release_id, revoked.datasets(manifest)
        if event := last("revoke", name):
            return Entry(manifest, "revoked", "bad", f"It was {event}.")
        if lost:
            why = f"It shares files with {min(lost.values())}, which was "
            return Entry(
                manifest, "partly revoked", "bad", f"{why}{last('revoke', min(lost.values()))}."
            )
        if name in behind:
            rollbacks = (e for e in events if e.kind == "rollback" and e.at >= manifest.created_at)
            event = next(rollbacks, None)
            why = f"Release {event.release_id} was {event}." if event else "It was rolled back."
            return Entry(manifest, "rolled back", "bad", why)
        standing = "latest" if name == pointer.release_id else "earlier"
        if event := last("flag", name):
            return Entry(manifest, f"{standing}, but flagged", "caution", f"It was {event}.")
        return Entry(manifest, standing, "good" if standing == "latest" else "plain")

    entries = list(map(entry, releases.history()))
    trend = [each for each in reversed(entries) if each.tone != "bad"][-_TREND_RELEASES:]
    names = [name for name in DEFINITIONS if any(name in e.manifest.datasets for e in entries)]

    def series(gate: str | None) -> dict[str, dict[int, float]]:
        figures = {name: enumerate(each.figure(name, gate) for each in trend) for name in names}
        return {n: {at: f for at, f in found if f is not None} for n, found in figures.items()}

    return (
        environment(False)
        .get_template(INDEX)
        .render(
            name=entries[0].manifest.name if entries else "",
            latest=next((e for e in entries if e.manifest.release_id == pointer.release_id), None),
            entries=entries,
            names=names,
            uses=_USES,
            trend=trend,
            gaps=series(None),
            kept=series("utility"),
            pruned=[event for event in events if event.kind == "prune"],
        )
    )
