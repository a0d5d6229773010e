"""One dataset's audit in plain sentences, which the report, the card and the terminal all give."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import NormalDist

from fairrelease.auditing.findings import (
    DirectionFinding,
    Finding,
    GapFinding,
    GroupRate,
    RegressionFinding,
    Statement,
    Tone,
    sentence,
)
from fairrelease.auditing.results import Audit, ErrorRates, LeftOut
from fairrelease.catalog.manifest import Dataset, Manifest
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.metrics.estimate import Z
from fairrelease.reports.wording import listed

_NOTICEABLE = 0.02  # of a gap


@dataclass(frozen=True)
class Headline:
    """A verdict in one word, its colour, and what qualifies it."""

    word: str
    tone: Tone
    caveat: str = ""

    def __str__(self) -> str:
        return f"{self.word}, {self.caveat}" if self.caveat else self.word


def overall(manifest: Manifest) -> Headline:
    """Return the verdict on all datasets. It is green only if every one of them is."""
    headlines = [headline(dataset.audit) for dataset in manifest.datasets.values()]
    if manifest.problems:
        return Headline("blocked", "bad")
    if all(each.word != "passed" for each in headlines):
        return Headline("not debiased", "caution")
    if all(each.tone == "good" for each in headlines):
        return Headline("passed", "good")
    return Headline("passed", "caution", "with the reservations below")


def reservations(audit: Audit) -> list[str]:
    """Return all that a user should know before relying on a pass."""
    return [f"{said.label}: {said.text}" for said in statements(audit) if said.tone == "caution"]


def by_importance(manifest: Manifest) -> list[tuple[str, Dataset]]:
    """List the datasets, with blocked ones first, and then those that promise most."""

    def rank(item: tuple[str, Dataset]) -> tuple[bool, int]:
        return not item[1].audit.problems, -len(DEFINITIONS[item[0]].gates)

    return sorted(manifest.datasets.items(), key=rank)


def headline(audit: Audit) -> Headline:
    """Return the verdict on one dataset."""
    if audit.problems:
        return Headline("blocked", "bad")
    if not DEFINITIONS[audit.definition].gates:
        return Headline("not debiased", "caution")
    gaps = _promised(audit)
    measured = [*gaps, *(f for f in audit.gates if f.is_floor and f.gated)]
    caveats = {
        "not for certain": any(not finding.is_sure for finding in measured),
        "not for every group": any(not g.judged for finding in gaps for g in finding.groups),
        "not for every row": audit.unjudged_rows > _NOTICEABLE,
        "only on average": any(gap.only_on_average for gap in gaps),
        "not tested by every gate": any(not finding.is_given for finding in audit.findings),
    }
    caveat = " and ".join(text for text, holds in caveats.items() if holds)
    return Headline("passed", "caution" if caveat else "good", caveat and f"but {caveat}")


def statements(audit: Audit) -> list[Statement]:
    """Return the verdict's statements, and then what a user should know beside it."""
    return [*verdict_statements(audit), *side_statements(audit)]


def verdict_statements(audit: Audit) -> Iterator[Statement]:
    """Say what is promised, how surely, for whom, and for whom not."""
    definition = DEFINITIONS[audit.definition]
    label = "Aim, which it missed" if audit.problems and definition.gates else "Promise"
    yield Statement(label, definition.promise, "plain" if definition.gates else "caution")
    gaps = _promised(audit)
    with_all = [gap for gap in gaps if not gap.aspect]
    for gap in with_all[::-1] or filter(None, [audit.gap(definition.own_gate)]):
        yield gap.statement
    if audit.ratio and audit.ratio.figure and not audit.ratio.gated:
        yield audit.ratio.statement
    if gaps:
        yield from _option_statements(audit)
        yield from filter(None, (gap.only_on_average for gap in gaps))
        yield from _for_whom(with_all)
    if audit.unjudged_rows > _NOTICEABLE:
        text = (
            f"About {audit.unjudged_rows:.0%} of the real rows, since only so many of each "
            "person's are used. Over all rows, a gap may be wider."
        )
        yield Statement("Not judged", text, "caution")
    if audit.utility:
        yield audit.utility.statement
    if gaps and (target := _target_statement(audit)):
        yield target
    if unknown := [finding for finding in audit.findings if not finding.is_given]:
        names = [finding.title for finding in unknown]
        text = sentence(f"{listed(names, len(names))}: {unknown[0].measure}")
        if not audit.is_noisy:
            text += " The gaps were measured on the tool's own training rows, which can flatter it."
        yield Statement("Cannot be given", text, "caution")


def side_statements(audit: Audit) -> Iterator[Statement]:
    """Say what else the dataset does to a model, none of which is gated."""
    if errors := _widest_error_gap(audit.errors):
        yield errors
    if audit.favourable_share is not None:
        made, real = audit.favourable_share, audit.source_favourable_share or 0
        text = (
            f"{made:.1%} of its rows have the favourable outcome, against {real:.1%} in the source."
        )
        yield Statement("Outcomes", text, "caution" if abs(made - real) > _NOTICEABLE else "plain")
    if reversed_ := [effect.column for effect in audit.effects if effect.is_reversed]:
        text = f"{listed(reversed_)}: what raised a person's chance now lowers it, or the reverse."
        yield Statement(
            "Reversed effects",
            f"{text} A number can be listed under monotone to stop that.",
            "caution",
        )
    if audit.left_out and (gate := audit.gate(audit.left_out.gate)) and gate.verdict == "passed":
        yield from _reliance(audit.left_out, gate)


def _promised(audit: Audit) -> list[GapFinding]:
    """Return the gaps and ratios that can block, with the definition's own gap last."""
    return sorted(
        (gap for gap in audit.of_kind(GapFinding) if gap.gated),
        key=lambda gap: gap is not audit.ratio,
    )


def _for_whom(gaps: list[GapFinding]) -> Iterator[Statement]:
    """Say which groups were judged: by every promised gate, or past by any one."""
    undecided: dict[tuple[str, str], tuple[Finding, GroupRate]] = {}
    for finding in gaps:
        undecided |= {(g.partition, g.group): (finding, g) for g in finding.groups if not g.judged}
    past = {(g.partition, g.group) for gap in gaps for g in gap.groups if g.status == "past"}
    undecided = {key: found for key, found in undecided.items() if key not in past}
    judged, lines = [], []
    for partition in dict.fromkeys(group.partition for group in gaps[-1].groups):
        groups = sorted(
            (g for g in gaps[-1].groups if g.partition == partition), key=lambda g: -(g.rows or 0)
        )
        if named := [repr(g.group) for g in groups if (partition, g.group) not in undecided]:
            judged.append(f"by {partition}, {listed(named)}")
        if others := [undecided[key] for g in groups if (key := (partition, g.group)) in undecided]:
            # Groups that are too small to show count too, as what the others leave.
            share = 1 - sum(g.own_share for g in groups if (partition, g.group) not in undecided)
            others.sort(key=lambda pair: -_badness(*pair))
            described = [_undecided(*pair) for pair in others]
            how_many = f"{share:.1%} of people" if share >= 0.001 else "a few people"
            lines.append(f"By {partition}, {how_many}: {listed(described)}.")
    yield Statement("Judged for", sentence("; ".join(judged) or "no group"))
    if lines:
        text = " ".join([*lines, "They are too few to decide, so nothing is promised for them."])
        yield Statement("Undecided", text, "caution")


def _badness(finding: Finding, group: GroupRate) -> float:
    """The figure's distance from fair, weighed by how many people it is about."""
    value = group.figure.value if group.figure else float(finding.is_floor)
    return (1 - value if finding.is_floor else value) * (group.share or 0) ** 0.5


def _undecided(finding: Finding, group: GroupRate) -> str:
    if not (group.figure and group.share is not None):
        return f"{group.group!r} (too few to show)"
    return f"{group.group!r} ({_share(group.share)}, {finding.name} {group.figure.value:.2f})"


def _widest_error_gap(errors: list[ErrorRates]) -> Statement | None:
    """Describe the gap in error rates that is furthest beyond chance."""
    kinds = {"true_positive": "have", "false_positive": "lack"}
    found = [
        (a - b, a.value, b.value, high, low, verb)
        for kind, verb in kinds.items()
        for high in errors
        for low in errors
        if high is not low and high.partition == low.partition
        if (a := getattr(high, kind)) and (b := getattr(low, kind)) and a.value >= b.value
    ]
    if not found:
        return None
    gap, a, b, high, low, verb = max(found, key=lambda each: each[0].low)
    # The widest of many gaps is partly chance.
    least = gap.value + (gap.value - gap.low) / Z * NormalDist().inv_cdf(0.025 / len(found))
    text = (
        f"Of the people who {verb} the favourable outcome in the source, a model trained on it "
        f"favours {a:.0%} of {high.group!r} and {b:.0%} of {low.group!r}"
    )
    text += "." if least > 0 else ", which could be chance."
    return Statement("Error rates", text, "caution" if least > _NOTICEABLE else "plain")


def _reliance(left_out: LeftOut, gate: Finding) -> Iterator[Statement]:
    """The columns without which the gap comes back, and whether another learner has it."""
    most = max(gate.threshold, left_out.with_all + _NOTICEABLE)
    by_gap = sorted(left_out.without, key=left_out.without.__getitem__, reverse=True)
    needed = [name for name in by_gap if left_out.without[name] > most]
    sentences = []
    if needed:
        gap = left_out.without[needed[0]]
        sentences.append(f"Without {needed[0]}, the gap comes back to {gap:.2f}.")
    if (few := max(left_out.best, key=lambda subset: subset.gap, default=None)) and few.gap > most:
        protected = {group.partition for group in gate.groups}
        needed += [name for name in by_gap if name not in {*few.columns, *needed, *protected}][:3]
        sentences.append(
            f"With only the {len(few.columns)} most telling columns "
            f"({', '.join(few.columns)}), it is {few.gap:.2f}."
        )
    label = "Parity rests on" if DEFINITIONS[gate.gate].compares_rates else "Unawareness rests on"
    if sentences:
        text = " ".join(
            [f"{listed(needed) or 'All columns'}.", *sentences, "Train on every column."]
        )
        yield Statement(label, text, "caution")
    elif left_out.with_all <= gate.threshold:
        text = "No one column: the gap hardly grew with each left out, or with only the best few."
        yield Statement(label, text)
    if left_out.forest is not None and left_out.forest > gate.threshold:
        text = f"One that is trained on it has a gap of {left_out.forest:.3f}. Not gated."
        yield Statement("Random forest", text, "caution")


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _option_statements(audit: Audit) -> Iterator[Statement]:
    if audit.tolerance:
        text = (
            f"Its owner chose to leave a gap of up to {audit.tolerance:g}, for more accuracy. At "
            "other cutoffs than the gated ones, the gap may be several times that."
        )
        yield Statement("Tolerance", text, "caution")
    of_subsets = (gap for gap in audit.of_kind(GapFinding) if gap.aspect)
    for aspect, findings in groupby(of_subsets, key=lambda gap: gap.aspect):
        yield _subset(f"Models {aspect}", list(findings))
    if directions := audit.of_kind(DirectionFinding):
        yield _directions(directions)


def _target_statement(audit: Audit) -> Statement | None:
    if audit.target_kind == "several classes":
        text = (
            "The target has several classes, so turn it into favourable or not before training. "
            "Nothing is promised of a model that predicts each class, not even in who gets a "
            "favourable one."
        )
        return Statement("Classes", text, "caution")
    if audit.target_kind != "amount":
        return None
    text = (
        "The target is an amount, so regressors were audited too, by whom they predict a "
        "favourable amount for and by whom they rank highest. Equal mean amounts are not promised."
    )
    tone: Tone = "plain"
    for found in audit.of_kind(RegressionFinding):
        ours, real = found.r_squared, found.real_r_squared
        text += f" The best has an R² of {ours:z.2f}, against {real:z.2f} for the real rows."
        if not found.gated:
            text += " Too few people were held out to gate that."
        tone = "bad" if found.blocks else "plain" if found.gated else "caution"
    return Statement("Amounts", text, tone)


def _subset(label: str, findings: list[GapFinding]) -> Statement:
    figures = [
        f"{found.gap_name} "
        + (
            f"{found.figure.value:z.3f} (threshold {found.threshold:g})"
            if found.figure
            else "unknown"
        )
        for found in findings[::-1]
    ]
    text = f"These were audited too: {listed(figures)}."
    if findings[0].auroc:
        text += f" The best has an AUROC of {findings[0].auroc:.3f}."
    if any(found.blocks for found in findings):
        return Statement(label, text, "bad")
    if all(found.is_sure for found in findings):
        return Statement(label, text, "good")
    return Statement(label, f"{text} A true figure could be past its threshold.", "caution")


def _directions(findings: list[DirectionFinding]) -> Statement:
    if wrong := [*dict.fromkeys(found.columns[0] for found in findings if found.problem)]:
        return Statement("Directions", f"A model moves the wrong way with {listed(wrong)}.", "bad")
    names = listed([*dict.fromkeys(found.columns[0] for found in findings)])
    text = (
        f"On average over people, no model moves the wrong way with {names}, beyond its own luck. "
        "To hold that for every person, train with a monotone constraint."
    )
    return Statement("Directions", text, "good")
