"""One dataset's audit in plain sentences, which the report, the card and the terminal all give."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import NormalDist

from fairrelease.auditing.findings import (
    ChurnFinding,
    DirectionFinding,
    GapFinding,
    RegressionFinding,
    Statement,
    Tone,
    UtilityFinding,
    sentence,
)
from fairrelease.auditing.results import Agreement, Audit, ErrorRates, LeftOut
from fairrelease.catalog.manifest import Dataset, Manifest
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.decaf.metrics.estimate import Z
from fairrelease.reports.groups import for_whom
from fairrelease.reports.wording import listed

_NOTICEABLE = 0.02  # of a gap
_GOOD_PMSE, _ACCEPTABLE_PMSE = 3, 10  # as synthpop's authors advise
_MOST_EFFECTS, _MANY_EFFECTS = 0.85, 0.6  # inside the real rows' intervals
_ANSWERS = "Often not", "Roughly", "Mostly"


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
        return Headline("not debiased", "caution", "and unlike the real rows" * bool(audit.unlike))
    gaps = _promised(audit)
    measured = [*gaps, *(f for f in audit.gates if f.is_floor and f.gated)]
    left = [_gap_left(gap) for gap in _loosened(audit)]
    caveats = {
        f"with {listed(left)}": bool(left),
        "unlike the real rows": bool(audit.unlike),
        "held to less usefulness than usual": _asks_less_utility(audit),
        "not for certain": any(not finding.is_sure for finding in measured),
        "not for every group": bool(audit.undecided),
        "not among people who have a target": any(gap.is_past_among_labelled for gap in gaps),
        "not for every row": audit.unjudged_rows > _NOTICEABLE,
        "only on average": any(gap.only_on_average for gap in gaps),
        "not tested by every gate": any(not finding.is_given for finding in audit.findings),
    }
    caveat = listed([text for text, holds in caveats.items() if holds], len(caveats))
    return Headline("passed", "caution" if caveat else "good", caveat and f"but {caveat}")


def promise(audit: Audit) -> str:
    """Say what a dataset is held to: its definition, or the gaps that its owner allows instead."""
    definition = DEFINITIONS[audit.definition]
    if not (gaps := _loosened(audit)):
        return definition.promise
    allowed = [
        f"{gap.gap_name} of up to {gap.threshold:g}"
        + f" ({gap.usual_threshold:g} is usual)" * gap.is_widened
        for gap in gaps
    ]
    text = f"{definition.promise.partition(':')[0]}, but only in part: its owner allows a model's "
    truth = " That takes the source's outcomes as the truth." * bool(definition.outcomes)
    return f"{text}{listed(allowed)}.{truth}"


def unlikeness(audit: Audit) -> Statement | None:
    """Say what it means that a private dataset is far from the real rows, if it is."""
    if not audit.unlike:
        return None
    figures = "; ".join(f"{f.title} {f.shown_figure} ({f.measure})" for f in audit.unlike)
    text = (
        "The noise took away part of what the real rows show, so some rows may be impossible. Do "
        "not use it to study how columns go together. A higher epsilon, more people or fewer "
        f"columns keep more. Too far off: {figures}."
    )
    return Statement("Unlike the real rows", text, "caution")


def statements(audit: Audit) -> list[Statement]:
    """Return the verdict's statements, and then what a user should know beside it."""
    return [*verdict_statements(audit), *side_statements(audit)]


def verdict_statements(audit: Audit) -> Iterator[Statement]:
    """Say what is promised, how surely, for whom, and for whom not."""
    definition = DEFINITIONS[audit.definition]
    label = "Aim, which it missed" if audit.problems and definition.gates else "Promise"
    is_whole = definition.gates and not _loosened(audit)
    yield Statement(label, promise(audit), "plain" if is_whole else "caution")
    yield from filter(None, [unlikeness(audit)])
    gaps = _promised(audit)
    with_all = [gap for gap in gaps if not gap.aspect]
    for gap in with_all[::-1] or filter(None, [audit.gap(definition.own_gate)]):
        yield gap.statement
        yield from filter(None, [gap.labelled_statement])
    for ratio in audit.of_kind(GapFinding):
        if ratio.is_floor and ratio.figure and not ratio.gated:
            yield ratio.statement
        yield from filter(None, [ratio.adverse_statement])
    if gaps:
        yield from _option_statements(audit)
        yield from filter(None, (gap.only_on_average for gap in gaps))
        yield from for_whom(gaps, audit.undecided)
    if audit.unjudged_rows > _NOTICEABLE:
        text = (
            f"About {audit.unjudged_rows:.0%} of the real rows, since only so many of each "
            "person's are used. Over all rows, a gap may be wider."
        )
        yield Statement("Not judged", text, "caution")
    if audit.utility:
        yield _usefulness(audit, audit.utility)
    yield from (churn.statement for churn in audit.of_kind(ChurnFinding) if churn.figure)
    if gaps and (target := _target_statement(audit)):
        yield target
    if unknown := [finding for finding in audit.findings if not finding.is_given]:
        names = [finding.title for finding in unknown]
        text = sentence(f"{listed(names, len(names))}: {unknown[0].measure}")
        if not audit.is_noisy:
            text += " The gaps were measured on the tool's own training rows, which can flatter it."
        yield Statement("Cannot be given", text, "caution")


def side_statements(audit: Audit) -> Iterator[Statement]:
    """Say what else the dataset does to an analysis or a model, none of which is gated."""
    yield from _analysis(audit)
    if errors := _widest_error_gap(audit.errors):
        yield errors
    if audit.favourable_share is not None:
        made, real = audit.favourable_share, audit.source_favourable_share or 0
        text = f"{made:.1%} of its rows have the favourable outcome, against {real:.1%} in the "
        text += "source, by noisy counts." if audit.is_noisy else "source."
        yield Statement("Outcomes", text, "caution" if abs(made - real) > _NOTICEABLE else "plain")
    if reversed_ := [effect for effect in audit.effects if effect.is_reversed]:
        names = listed([effect.column for effect in reversed_])
        text = f"{names}: what raised a person's chance now lowers it, or the reverse."
        if numbers := [effect.column for effect in reversed_ if effect.value is None]:
            text += f" To stop that for {listed(numbers)}, give a direction under monotone."
        yield Statement("Reversed effects", text, "caution")
    definition = DEFINITIONS[audit.definition]
    if audit.protected_columns == [] and definition.gates and not definition.compares_rates:
        text = (
            "Leaving the protected columns out of the dataset. So no model can use them, and the "
            "FTU gap is 0 without any test. Models can still use their proxies: other columns that "
            "tell the groups apart."
        )
        yield Statement("Unawareness rests on", text)
    elif audit.left_out and (gate := audit.gap(audit.left_out.gate)) and gate.verdict == "passed":
        yield from _reliance(audit.left_out, gate, audit.protected_columns or [])


def _promised(audit: Audit) -> list[GapFinding]:
    """Return the gaps and ratios that can block, with the definition's own gap last."""
    return sorted(
        (gap for gap in audit.of_kind(GapFinding) if gap.gated),
        key=lambda gap: gap is not audit.ratio,
    )


def _loosened(audit: Audit) -> list[GapFinding]:
    """Return the gaps that a tolerance or a wider gate leaves, with the definition's own first."""
    own = DEFINITIONS[audit.definition].own_gate
    gaps = [gap for gap in _promised(audit)[::-1] if not gap.aspect]
    return [gap for gap in gaps if gap.is_widened or (audit.tolerance and gap.gate == own)]


def _gap_left(gap: GapFinding) -> str:
    article = "a" if gap.gate in ("dp", "cf") else "an"
    real = f" (real rows: {gap.real.value:.3f})" if gap.real else ""
    return f"{article} {gap.gap_name} of {gap.shown_figure} left{real}"


def _asks_less_utility(audit: Audit) -> bool:
    usual = DEFINITIONS[audit.definition].min_utility
    return bool(audit.utility and audit.utility.gated and audit.utility.threshold < usual)


def _usefulness(audit: Audit, utility: UtilityFinding) -> Statement:
    said = utility.statement
    if utility.blocks or not _asks_less_utility(audit):
        return said
    usual = DEFINITIONS[audit.definition].min_utility
    asked = f"It had to keep {utility.threshold:.0%} of that one's lead; {usual:.0%} is usual."
    return Statement(said.label, f"{said.text} {asked}", "caution")


def _analysis(audit: Audit) -> Iterator[Statement]:
    """Say whether rates and effects that are estimated from the dataset would be the real ones."""
    question = "Would an analysis agree?"
    if DEFINITIONS[audit.definition].gates:
        text = (
            "Debiasing changed its outcomes on purpose, so a rate or an effect that is estimated "
            "from it is not the real one. For that, use a none dataset."
        )
        yield Statement("Not for estimating", text)
    elif audit.is_noisy:
        text = "That is not given, since it takes the real rows, which differential privacy hides."
        yield Statement("Analysis", f"{question} {text}", "caution")
    elif found := audit.agreement:
        worst, best = _grade(found, -found.margin), _grade(found, found.margin)
        answer = _ANSWERS[best]
        if best - worst > 1 or (best > worst and found.furthest and found.inside is None):
            answer = "The table is too small to show that, since its figures are blurred"
        elif best > worst:
            answer = f'Between "{_ANSWERS[worst].lower()}" and "{answer.lower()}"'
        text = (
            f"{question} {answer}. Counts of its rows are off by a score of "
            f"{found.columns_pmse:.1f} when grouped by one column, and {found.pairs_pmse:.1f} by "
            f"two: 1 is luck alone, under {_GOOD_PMSE} is good, and under {_ACCEPTABLE_PMSE} "
            f"acceptable (the standardised pMSE).{_effects_agree(found)}"
        )
        is_good = _ANSWERS[worst] == "Mostly"
        yield Statement("Analysis", text, "plain" if is_good else "caution")


def _grade(found: Agreement, leeway: float) -> int:
    """Return a place in `_ANSWERS`, were the blurred figures this much better."""
    pmse = max(found.columns_pmse, found.pairs_pmse)
    pmse -= leeway * max(pmse, 1) ** 0.5
    if found.inside is not None:
        inside = found.inside + leeway
    else:  # there is no regression to disagree, or else its figures are withheld
        inside = 0 if found.furthest and leeway < 0 else 1
    is_good = pmse < _GOOD_PMSE and inside >= _MOST_EFFECTS
    return is_good + (pmse < _ACCEPTABLE_PMSE and inside >= _MANY_EFFECTS)


def _effects_agree(found: Agreement) -> str:
    if found.inside is None or found.overlap is None:
        return ""

    def shown(share: float) -> str:
        low, high = max(share - found.margin, 0), min(share + found.margin, 1)
        return f"{low:.0%} to {high:.0%}" if found.margin else f"{share:.0%}"

    return (
        " A linear model was fitted to each table, to tell what each column does to the outcome. "
        f"{shown(found.inside)} of those effects are within the real ones' margin of error "
        f"({_MOST_EFFECTS:.0%} is good), and the two margins overlap by {shown(found.overlap)} "
        f"(about 80% is good). The effect of {found.furthest} is furthest off."
    )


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


def _reliance(
    left_out: LeftOut, gate: GapFinding, protected_columns: list[str]
) -> Iterator[Statement]:
    """The columns without which the gap comes back, and whether another learner has it.

    The protected columns are not among them, since the gate itself tries learners without those.
    """
    most = max(gate.threshold, left_out.with_all + _NOTICEABLE)
    by_gap = sorted(left_out.without, key=left_out.without.__getitem__, reverse=True)
    protected = {group.grouping for group in gate.groups}.union(protected_columns)
    by_gap = [name for name in by_gap if name not in protected]
    needed = [name for name in by_gap if left_out.without[name] > most]
    sentences = []
    if needed:
        gap = left_out.without[needed[0]]
        sentences.append(f"Without {needed[0]}, the gap comes back to {gap:.2f}.")
    if (few := max(left_out.best, key=lambda subset: subset.gap, default=None)) and few.gap > most:
        needed += [name for name in by_gap if name not in {*few.columns, *needed}][:3]
        sentences.append(
            f"With only the {len(few.columns)} most telling columns "
            f"({', '.join(few.columns)}), it is {few.gap:.2f}."
        )
    label = "Parity rests on" if DEFINITIONS[gate.gate].compares_rates else "Unawareness rests on"
    if sentences:
        advice = "Keep them when you train, or ask the owner to audit your columns as a subset."
        text = " ".join([f"{listed(needed) or 'All columns'}.", *sentences, advice])
        yield Statement(label, text, "caution")
    elif left_out.with_all <= gate.threshold:
        text = "No one column: the gap hardly grew with each left out, or with only the best few."
        yield Statement(label, text)
    if left_out.forest is not None and left_out.forest > gate.threshold:
        text = f"One that is trained on it has a gap of {left_out.forest:.3f}. Not gated."
        yield Statement("Random forest", text, "caution")


def _option_statements(audit: Audit) -> Iterator[Statement]:
    if audit.tolerance:
        text = (
            f"Its owner had repair aim at a gap of {audit.tolerance:g}. At other cutoffs than the "
            "gated ones, the gap may be several times that."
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
        text += (
            f" The best explains {ours:z.2f} of how the amount varies (R²), against {real:z.2f} "
            "for the real rows."
        )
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
        text += f" At ranking people, the best scores {findings[0].auroc:.3f} (AUROC)."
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
