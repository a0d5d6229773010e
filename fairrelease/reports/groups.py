"""Who was judged, in plain sentences: which rows, by which columns, and in which groups."""

from collections import defaultdict
from collections.abc import Iterator

from fairrelease.auditing.findings import GapFinding, GroupRate, Statement, sentence
from fairrelease.catalog.manifest import Manifest
from fairrelease.decaf.fairness.definitions import POOL
from fairrelease.reports.wording import listed

_MOST_DESCRIBED = 4  # undecided groups of one grouping; any others are only named
_LONG = 500  # letters
_NO_PROMISE = "Each alone has too few people to decide, so nothing is promised for it."

Judged = tuple[GapFinding, GroupRate]


def population(manifest: Manifest) -> Iterator[Statement]:
    """Say how people were counted, and which columns were joined. That holds for every dataset."""
    if not manifest.datasets:
        return
    audit, counted = next(iter(manifest.datasets.values())).audit, []
    if audit.unlabelled_rows:
        counted.append(
            f"The {audit.unlabelled_rows:,} real rows that have no target were judged too, by "
            "every gap that needs none."
        )
    if audit.is_by_person:
        counted.append(
            "People have several rows, so rates were counted by row and by person, and the less "
            "fair result counts."
        )
    if counted:
        yield Statement("Who was judged", " ".join(counted))
    if joined := [each.columns for each in manifest.source.attributes if each.columns[1:]]:
        text = "; ".join(listed(columns, len(columns)) for columns in joined)
        text += ". The audit changes such columns together, and leaves them out together."
        yield Statement("Joined as one attribute", text)


def for_whom(gaps: list[GapFinding], undecided: set[tuple[str, str]]) -> Iterator[Statement]:
    """Say which groups the gated gaps judged, and name every one that they could not."""
    judged, lines, briefs = [], [], []
    for name, groups in _by_grouping(gaps).items():
        pool = groups.pop(POOL, None)
        shares = _shares(gaps, name)
        decided = [group for group in groups if (name, group) not in undecided]
        decided.sort(key=lambda group: -shares[group])
        if decided:
            judged.append(f"by {name}, {listed(list(map(repr, decided)))}")
        if others := [each for group, each in groups.items() if group not in decided]:
            # Groups that are too small to show count too, as what the others leave.
            start = f"By {name}, {_share(1 - sum(map(shares.__getitem__, decided)))} of people"
            pooled = f" {_pool(*pool)}" if pool else ""
            lines.append(f"{start}: {_each_of(others)}.{pooled}")
            briefs.append(f"{start}, in {len(others)} group{'s' * (len(others) > 1)}.{pooled}")
    yield Statement("Judged for", sentence("; ".join(judged) or "no group"))
    if lines:
        text, brief = (" ".join([*each, _NO_PROMISE]) for each in (lines, briefs))
        yield Statement("Undecided", text, "caution", brief if len(text) > _LONG else "")


def _by_grouping(gaps: list[GapFinding]) -> dict[str, dict[str, Judged]]:
    """Return each group once, by grouping and name, with the finding that tells most of it."""
    found: dict[str, dict[str, Judged]] = {}
    for gap in gaps:
        for group in gap.groups:
            groups = found.setdefault(group.grouping, {})
            if group.group not in groups or _rank(gap, group) >= _rank(*groups[group.group]):
                groups[group.group] = gap, group
    return found


def _shares(gaps: list[GapFinding], grouping: str) -> dict[str, float]:
    """Return each group's share of everyone, whatever their outcome, or else 0."""
    groups = (group for gap in gaps for group in gap.groups if group.partition == grouping)
    return defaultdict(float, {group.group: group.own_share for group in groups})


def _rank(gap: GapFinding, group: GroupRate) -> tuple[bool, ...]:
    """Prefer a finding that failed a group, then one that left it undecided, then a plain gap."""
    return group.status == "past", not group.judged, not gap.aspect, not gap.is_floor


def _badness(judged: Judged) -> float:
    """Sort the furthest from fair first, weighed by how many people they are."""
    gap, group = judged
    value = group.figure.value if group.figure else float(gap.is_floor)
    return -(1 - value if gap.is_floor else value) * (group.share or 0) ** 0.5


def _each_of(groups: list[Judged]) -> str:
    """Describe the few groups that are furthest from fair, and name all the others."""
    groups = sorted(groups, key=_badness)
    described = [f"{g.group!r} ({_figures(gap, g)})" for gap, g in groups[:_MOST_DESCRIBED]]
    named = sorted(repr(group.group) for _, group in groups[_MOST_DESCRIBED:])
    return listed([*described, *named], len(groups))


def _pool(gap: GapFinding, pool: GroupRate) -> str:
    endings = {"within": "they pass", "past": "they fail"}
    ending = endings.get(pool.status or "", "they are still too few")
    return f"With all small groups as one pool ({_figures(gap, pool)}), {ending}."


def _figures(gap: GapFinding, group: GroupRate) -> str:
    if not (group.figure and group.share is not None):
        return "too few to show"
    return f"{_share(group.share)}, {gap.name} {group.figure.value:.2f}"


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
