"""One dataset's audit in plain sentences, which the report, the card and the terminal all give."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

from fairrelease.auditing.precision import FOUR_FIFTHS, RATIO
from fairrelease.auditing.results import Audit, ErrorRates, GateResult, GroupRate, LeftOut
from fairrelease.catalog.manifest import Dataset, Manifest
from fairrelease.decaf.fairness.definitions import DEFINITIONS, GAPS
from fairrelease.decaf.metrics.estimate import Z
from fairrelease.reports.figures import aurocs
from fairrelease.reports.options import option_statements, target_statement
from fairrelease.reports.wording import MEANINGS, Statement, Tone, listed

_NOTICEABLE = 0.02  # of a gap


@dataclass(frozen=True)
class Headline:
    word: str
    tone: Tone
    caveat: str = ""

    def __str__(self) -> str:
        return f"{self.word}, {self.caveat}" if self.caveat else self.word


def overall(manifest: Manifest) -> Headline:
    """Of all datasets. It is green only if every one of them is."""
    own = {name: headline(dataset.audit) for name, dataset in manifest.datasets.items()}
    if manifest.problems:
        return Headline("blocked", "bad")
    if all(each.word != "passed" for each in own.values()):
        return Headline("not debiased", "caution")
    if all(each.tone == "good" for each in own.values()):
        return Headline("passed", "good")
    return Headline("passed", "caution", "with the reservations below")


def reservations(audit: Audit) -> list[str]:
    """All that a user should know before relying on a pass."""
    return [f"{own.label}: {own.text}" for own in statements(audit) if own.tone == "caution"]


def by_importance(manifest: Manifest) -> list[tuple[str, Dataset]]:
    """Blocked datasets first, and then those that promise most."""

    def rank(item: tuple[str, Dataset]) -> tuple[bool, int]:
        return not item[1].audit.problems, -len(DEFINITIONS[item[0]].gates)

    return sorted(manifest.datasets.items(), key=rank)


def headline(audit: Audit) -> Headline:
    if audit.problems:
        return Headline("blocked", "bad")
    if not (gaps := _promised(audit)):
        return Headline("not debiased", "caution")
    measured = [*gaps, *(own for own in audit.gates if own.gate == "utility" and own.gated)]
    caveats = {
        "not for certain": any(not result.is_sure for result in measured),
        "not for every group": any(not g.judged for result in gaps for g in result.groups),
        "not for every row": audit.unjudged_rows > _NOTICEABLE,
        "only on average": any(map(_only_on_average, gaps)),
        "not on every gate": any(not result.is_given for result in audit.results),
    }
    caveat = " and ".join(text for text, holds in caveats.items() if holds)
    return Headline("passed", "caution" if caveat else "good", caveat and f"but {caveat}")


def statements(audit: Audit) -> list[Statement]:
    """The verdict's own first, and then what a user should know beside it."""
    return [*verdict_statements(audit), *side_statements(audit)]


def verdict_statements(audit: Audit) -> Iterator[Statement]:
    """What is promised, how surely, for whom, and for whom not."""
    definition = DEFINITIONS[audit.definition]
    label = "Aim, which it missed" if audit.problems and definition.gates else "Promise"
    yield Statement(label, definition.promise, "plain" if definition.gates else "caution")
    gaps = _promised(audit)
    with_all = [result for result in gaps if not result.is_of_subset]
    for result in with_all[::-1] or filter(None, [audit.gate(definition.own_gate)]):
        yield _finding(result)
    if audit.ratio and audit.ratio.figure and not audit.ratio.gated:
        yield _finding(audit.ratio)
    if gaps:
        yield from option_statements(audit)
        yield from filter(None, map(_only_on_average, gaps))
        yield from _for_whom(with_all)
    if audit.unjudged_rows > _NOTICEABLE:
        text = (
            f"About {audit.unjudged_rows:.0%} of the real rows, since only so many of each "
            "person's are used. Over all rows, a gap may be wider."
        )
        yield Statement("Not judged", text, "caution")
    if (utility := audit.gate("utility")) and utility.details:
        yield _usefulness(utility, audit.is_noisy)
    if gaps and (target := target_statement(audit)):
        yield target
    if unknown := [result for result in audit.results if not result.is_given]:
        text = f"{listed([result.title for result in unknown])}: {unknown[0].measure}."
        flatter = "The gaps were measured on the tool's own training rows, which can flatter it."
        yield Statement("Cannot be given", f"{_capital(text)} {flatter}", "caution")


def side_statements(audit: Audit) -> Iterator[Statement]:
    if errors := _widest_error_gap(audit.errors):
        yield errors
    if audit.favourable_share is not None:
        own, real = audit.favourable_share, audit.source_favourable_share or 0
        text = (
            f"{own:.1%} of its rows have the favourable outcome, against {real:.1%} in the source."
        )
        yield Statement("Outcomes", text, "caution" if abs(own - real) > _NOTICEABLE else "plain")
    if reversed_ := [effect.column for effect in audit.effects if effect.is_reversed]:
        text = f"{listed(reversed_)}: what raised a person's chance now lowers it, or the reverse."
        yield Statement(
            "Reversed effects",
            f"{text} A number can be listed under monotone to stop that.",
            "caution",
        )
    if audit.left_out and (gate := audit.gate(audit.left_out.gate)) and gate.verdict == "passed":
        yield from _reliance(audit.left_out, gate)


def _promised(audit: Audit) -> list[GateResult]:
    gates = DEFINITIONS[audit.definition].gates
    ratio = [audit.ratio] if audit.ratio and audit.ratio.gated else []
    return ratio + [result for result in audit.gates if result.gate in (*gates, RATIO)]


def _finding(result: GateResult) -> Statement:
    label = MEANINGS[result.gate].label
    if not (figure := result.figure):
        return Statement(label, "There are too few people to judge it.", "bad")
    text = f"{figure.value:.3f}"
    if is_under := result.is_floor and figure.value < FOUR_FIFTHS:
        text += ", which is under four-fifths"
    if result.pair:
        text += f". The least fair {str(result.pair).removeprefix('a ')}"
        if result.gate in GAPS and GAPS[result.gate].outcomes:
            text += f", by {result.pair.partition}"
    if not result.gated:
        is_marked = is_under or not result.is_floor
        return Statement(label, f"{text}. Not gated.", "caution" if is_marked else "plain")
    text += f". The true figure is very likely {figure.low:.3f} to {figure.high:.3f}"
    limit = f"the threshold of {result.threshold:g}"
    if not result.is_sure:
        tone: Tone = "bad" if result.problem else "caution"
        return Statement(label, f"{text}, which crosses {limit}: it could be on either side.", tone)
    side = "past" if result.is_past(figure.value) else "above" if result.is_floor else "within"
    return Statement(label, f"{text}, {side} {limit}.", "bad" if result.problem else "good")


def _only_on_average(result: GateResult) -> Statement | None:
    """Where a passing figure is a mean of gaps that point opposite ways."""
    details = {} if result.problem else result.details
    if (flipped := details.get("flipped_decisions", 0)) > 2 * result.threshold:
        text = f"{flipped:.0%} of decisions change with the group, some one way and some the other."
    elif details.get("worst_stratum_beyond_chance", 0) > result.threshold:
        gap = details["worst_large_stratum"]
        text = f"In one large set of like people the gap is {gap:.2f}; other sets offset it."
    else:
        return None
    return Statement(f"{result.title} holds only on average", text, "caution")


def _for_whom(gaps: list[GateResult]) -> Iterator[Statement]:
    """A group counts as judged if every promised gate judged it, or one found it past."""
    undecided: dict[tuple[str, str], tuple[GateResult, GroupRate]] = {}
    for result in gaps:
        undecided |= {(g.partition, g.group): (result, g) for g in result.groups if not g.judged}
    past = {(g.partition, g.group) for own in gaps for g in own.groups if g.status == "past"}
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
            share = 1 - sum(g.share or 0 for g in groups if (partition, g.group) not in undecided)
            others.sort(key=lambda pair: -_badness(*pair))
            described = [_undecided(*pair) for pair in others]
            how_many = f"{share:.1%} of people" if share >= 0.001 else "a few people"
            lines.append(f"By {partition}, {how_many}: {listed(described)}.")
    yield Statement("Judged for", _capital("; ".join(judged) or "no group") + ".")
    if lines:
        text = " ".join([*lines, "They are too few to decide, so nothing is promised for them."])
        yield Statement("Undecided", text, "caution")


def _badness(result: GateResult, group: GroupRate) -> float:
    """The figure's distance from fair, weighed by how many people it is about."""
    value = group.figure.value if group.figure else float(result.is_floor)
    return (1 - value if result.is_floor else value) * (group.share or 0) ** 0.5


def _undecided(result: GateResult, group: GroupRate) -> str:
    if not (group.figure and group.share is not None):
        return f"{group.group!r} (too few to show)"
    return f"{group.group!r} ({_share(group.share)}, {result.name} {group.figure.value:.2f})"


def _usefulness(utility: GateResult, is_noisy: bool) -> Statement:
    real, best = aurocs(utility)
    yardstick = "undebiased synthetic rows" if is_noisy else "the real rows"
    text = (
        f"Its best model has an AUROC of {best:.3f} at ranking real people, against {real:.3f} "
        f"for one trained on {yardstick}; 0.5 is guessing, and 1 is perfect."
    )
    if utility.figure and not utility.is_sure:
        doubt = "There is too much noise" if is_noisy else "Too few people were held out"
        text += f" {doubt} to be sure that this is enough."
    tone: Tone = "bad" if utility.blocks else "plain" if utility.is_sure else "caution"
    return Statement("Usefulness", text, tone)


def _widest_error_gap(errors: list[ErrorRates]) -> Statement | None:
    """The one that is furthest beyond chance."""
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
    # The widest of many gaps is partly luck.
    least = gap.value + (gap.value - gap.low) / Z * NormalDist().inv_cdf(0.025 / len(found))
    text = (
        f"Of the people who {verb} the favourable outcome in the source, a model trained on it "
        f"favours {a:.0%} of {high.group!r} and {b:.0%} of {low.group!r}"
    )
    text += "." if least > 0 else ", which could be chance."
    return Statement("Error rates", text, "caution" if least > _NOTICEABLE else "plain")


def _reliance(left_out: LeftOut, gate: GateResult) -> Iterator[Statement]:
    """The columns without which the gap comes back, and whether another learner has it."""
    most = max(gate.threshold, left_out.with_all + _NOTICEABLE)
    by_gap = sorted(left_out.without, key=left_out.without.__getitem__, reverse=True)
    needed = [name for name in by_gap if left_out.without[name] > most]
    sentences = []
    if needed:
        gap = left_out.without[needed[0]]
        sentences.append(f"Without {needed[0]}, the gap comes back to {gap:.2f}.")
    if (few := max(left_out.best, key=lambda own: own.gap, default=None)) and few.gap > most:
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


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
