"""Who was judged, in plain sentences: which rows, by which columns, and in which groups."""

from collections.abc import Iterator

from fairrelease.auditing.findings import GapFinding, GroupRate, Statement, sentence
from fairrelease.catalog.manifest import Manifest
from fairrelease.reports.wording import listed

_MOST_DESCRIBED = 4  # undecided groups of one grouping; any others are only named
_LONG = 500  # letters
_NO_PROMISE = "They are too few to decide, so nothing is promised for them."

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
    if audit.joined:
        text = "; ".join(listed(columns, len(columns)) for columns in audit.joined.values())
        text += ". The audit changes such columns together, and leaves them out together."
        yield Statement("Joined as one attribute", text)


def for_whom(gaps: list[GapFinding], undecided: set[tuple[str, str]]) -> Iterator[Statement]:
    """Say which groups the gated gaps judged, and name every one that they could not."""
    groupings: dict[str, dict[str, Judged]] = {}
    shares: dict[tuple[str, str], float] = {}  # of everyone, whatever their outcome
    for gap in gaps:
        for group in gap.groups:
            groups = groupings.setdefault(group.grouping, {})
            if group.group not in groups or _rank(gap, group) >= _rank(*groups[group.group]):
                groups[group.group] = gap, group
            shares.setdefault((group.grouping, group.group), group.own_share)
    judged, lines, briefs = [], [], []
    for name, groups in groupings.items():
        decided = [group for group in groups if (name, group) not in undecided]
        decided.sort(key=lambda group: -shares[name, group])
        named = [repr(group) for group in decided if not groups[group][1].is_pool]
        pools = [_pool(*groups[group]) for group in decided if groups[group][1].is_pool]
        if decided:
            judged.append(f"by {name}, {', and '.join(filter(None, [listed(named), *pools]))}")
        others = [each for group, each in groups.items() if group not in decided]
        if others := sorted((each for each in others if not each[1].is_pool), key=_badness):
            # Groups that are too small to show count too, as what the others leave.
            share = 1 - sum(shares[name, group] for group in decided)
            start = f"By {name}, {_share(share)} of people"
            lines.append(f"{start}: {_each_of(others)}.")
            briefs.append(f"{start}, in {len(others)} group{'s' * (len(others) > 1)}.")
    yield Statement("Judged for", sentence("; ".join(judged) or "no group"))
    if lines:
        text, brief = (" ".join([*each, _NO_PROMISE]) for each in (lines, briefs))
        yield Statement("Undecided", text, "caution", brief if len(text) > _LONG else "")


def _rank(gap: GapFinding, group: GroupRate) -> tuple[bool, bool, bool]:
    """Of the findings on one group, prefer one that left it undecided, and then a plain gap's."""
    return not group.judged, not gap.aspect, not gap.is_floor


def _badness(judged: Judged) -> float:
    """Sort the furthest from fair first, weighed by how many people they are."""
    gap, group = judged
    value = group.figure.value if group.figure else float(gap.is_floor)
    return -(1 - value if gap.is_floor else value) * (group.share or 0) ** 0.5


def _each_of(groups: list[Judged]) -> str:
    """Describe the first few groups, and name all the others."""
    described = [f"{g.group!r} ({_figures(gap, g)})" for gap, g in groups[:_MOST_DESCRIBED]]
    named = sorted(repr(group.group) for _, group in groups[_MOST_DESCRIBED:])
    return listed([*described, *named], len(groups))


def _pool(gap: GapFinding, pool: GroupRate) -> str:
    return f"the small groups as one pool ({_figures(gap, pool)})"


def _figures(gap: GapFinding, group: GroupRate) -> str:
    if not (group.figure and group.share is not None):
        return "too few to show"
    return f"{_share(group.share)}, {gap.name} {group.figure.value:.2f}"


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"
