"""Bring what only shows a dataset's history up to date: its page, notices, and Iceberg tables.

Every command that may change the history ends with this. Each part is made from the destination
alone, so one that fails loses nothing, and the next command makes it again.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from html import escape

from fairrelease.catalog.manifest import CARD, REPORT
from fairrelease.catalog.migrations import refuse_newer
from fairrelease.catalog.releases import Releases, release_key
from fairrelease.catalog.state import POINTER
from fairrelease.config.iceberg import Iceberg
from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.reports.index import INDEX, render_index
from fairrelease.reports.pages import environment

CATALOG, _CATALOG_FORMAT = "iceberg.json", 1
_MARK = "<!-- revoked -->"
_RACES = 3


def catch_up(
    releases: Releases, iceberg: Iceberg | None = None, *, starts_page: bool = True
) -> list[str]:
    """Update each part, and return a warning for any that could not be.

    Without `iceberg`, the catalogue is the one that the last run noted at the destination.
    """
    parts: dict[str, Callable[[], None]] = {
        INDEX: lambda: _write_page(releases, starts_page),
        "the reports of revoked releases": lambda: _post_notices(releases),
        "the Iceberg tables": lambda: _sync_tables(releases, iceberg),
    }
    warnings = []
    for name, update in parts.items():
        try:
            _until_settled(releases, update)
        except TimeoutError:
            raise
        except Exception as error:  # a catalogue's own words may quote its password
            cause = error if isinstance(error, FairreleaseError) else type(error).__name__
            warnings.append(
                f"Could not update {name} ({str(cause).rstrip('.')}). No release is lost, and the "
                "next run, rollback, revoke or prune tries again."
            )
    return warnings


def note_catalog(releases: Releases, iceberg: Iceberg | None) -> list[str]:
    """Note a run's catalogue, without its secrets, for the commands that are given no config.

    Returns a warning if that leaves the tables of another behind.
    """
    before, shown = _noted(releases), iceberg and iceberg.without_secrets()
    if shown and releases.store.read(POINTER):
        fields = {"format_version": _CATALOG_FORMAT, **shown.model_dump()}
        _write(releases, CATALOG, json.dumps(fields, indent=1))
    elif before:
        releases.store.delete(CATALOG)
    if not before or (shown and shown.place == before.place):
        return []
    return [
        f"The Iceberg tables that were in {before.namespace!r} no longer follow this dataset's "
        "releases; drop them, or teams will go on reading an old one."
    ]


def _noted(releases: Releases) -> Iceberg | None:
    if not (noted := releases.store.read(CATALOG)):
        return None
    refuse_newer(noted, _CATALOG_FORMAT, f"{releases.store.location}/{CATALOG}")
    with suppress(ValueError, KeyError, TypeError):  # the next run writes it again
        fields = json.loads(noted)
        return Iceberg(catalog=fields["catalog"], namespace=fields["namespace"])
    return None


def _until_settled(releases: Releases, update: Callable[[], None]) -> None:
    """Update again if the history moved meanwhile, or a slow command could undo a quick one."""
    for _ in range(_RACES):
        if not (pointer := releases.store.read(POINTER)):
            return
        update()
        if releases.store.read(POINTER) == pointer:
            return


def _write(releases: Releases, key: str, text: str) -> None:
    if (stored := releases.store.read(key)) != text.encode():
        releases.store.swap(key, stored, text.encode())


def _write_page(releases: Releases, starts_page: bool) -> None:
    if starts_page or releases.store.read(INDEX):
        _write(releases, INDEX, render_index(releases))


def _post_notices(releases: Releases) -> None:
    """Head a revoked release's report and card with the reason. Nothing verifies them now."""
    revoked = releases.revoked()
    for manifest in filter(revoked.touches, releases.history() if revoked.releases else []):
        name, lost = manifest.release_id, revoked.datasets(manifest)
        event = releases.events.withdrawal(name if name in revoked.releases else min(lost.values()))
        what = "This release" if name in revoked.releases else f"Its {' and '.join(lost)} data"
        notice = f"{what} was {event}. The verdict below no longer stands."
        for path, headed in (REPORT, _headed_page), (CARD, _headed_card):
            text = (releases.store.read(key := release_key(name, path)) or b"").decode()
            if text and _MARK not in text:
                _write(releases, key, headed(text, notice))


def _headed_page(page: str, notice: str) -> str:
    style = "background:#b3261e;color:#fff;padding:1rem;font-weight:bold"
    banner = f'{_MARK}<p style="{style}">{escape(notice)}</p>'
    return re.sub("<body[^>]*>", lambda body: body[0] + banner, page, count=1)


def _headed_card(card: str, notice: str) -> str:
    inert = environment(True).from_string("{{ notice }}").render(notice=notice)
    return f"{_MARK}\n\n> **{inert}**\n\n{card}"


def _sync_tables(releases: Releases, iceberg: Iceberg | None) -> None:
    if not (iceberg := iceberg or _noted(releases)):
        return
    try:
        from fairrelease.catalog.iceberg import sync
    except ImportError:
        raise InputError("run `pip install 'fairrelease[iceberg]'`") from None
    sync(releases, iceberg)
