"""The top of a report, for someone who reads no further: each dataset in a line, and the worst."""

from collections.abc import Iterator
from dataclasses import dataclass

from fairrelease.auditing.findings import (
    FOUR_FIFTHS,
    ChurnFinding,
    Finding,
    GapFinding,
    Statement,
    sentence,
)
from fairrelease.auditing.results import Audit
from fairrelease.catalog.manifest import Manifest
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.reports.statements import by_importance, headline, statements
from fairrelease.reports.wording import listed, title

# In letters: the reservations that fit on two printed pages, and what each row takes of that.
_ROOM, _DATASET_ROW, _RESERVATION_ROW = 3_900, 480, 50
FEW_DATASETS = 3  # whose caveats all fit on a phone's first screen
_AIMS = {
    "ftu": "changing only people's group moves their rate by at most {limit:g}",
    "dp": "a gap between groups of at most {limit:g}",
    "cf": "a gap of at most {limit:g} among people alike in {explanatory}",
    "opportunity": "a gap of at most {limit:g} among people who really have the outcome",
    "odds": "a gap of at most {limit:g} among those who have the outcome, and those who lack it",
}


@dataclass(frozen=True)
class Reservations:
    """What to know about some datasets. Those that there is no room for are only `named`."""

    definitions: list[str]
    told: list[Statement]
    named: list[str]


def short_verdict(manifest: Manifest, audit: Audit) -> str:
    """Give a dataset's verdict, with its caveats if there is room for them."""
    said = headline(audit)
    if not said.caveat or len(manifest.datasets) <= FEW_DATASETS:
        return sentence(str(said))
    return sentence(
        f"{said.word}, {'but unlike the real rows' if audit.unlike else 'with reservations'}"
    )


def short_promise(manifest: Manifest, audit: Audit) -> str:
    """Say in one line what a dataset is held to, and what was found."""
    if not (gap := audit.gap(audit.definition)):
        return "Promises no fairness."
    explanatory = listed(manifest.config["explanatory"] or [], 2)
    aim = _AIMS[gap.gate].format(limit=gap.threshold, explanatory=explanatory)
    found = f" (found: {gap.shown_figure})" if gap.figure and gap.gate != "dp" else ""
    if audit.ratio and audit.ratio.gated:
        found += f", and a ratio of at least {audit.ratio.threshold:g}"
    return f"{'Aim' if audit.problems else 'Promise'}: {aim}{found}."


def worst_figure(manifest: Manifest) -> Statement | None:
    """Describe the figure that blocks by most or, if nothing blocks, the lowest ratio."""
    audits = [dataset.audit for dataset in manifest.datasets.values()]
    if not manifest.problems:
        ratios = [each for audit in audits for each in _ratios(audit)]
        return min(ratios, key=lambda each: each[0])[1] if ratios else None
    failed = [(a, f) for a in audits for f in a.findings if f.verdict == "failed"]
    if not failed:
        return None
    audit, finding = max(failed, key=lambda each: _gravity(each[1]))
    limit = f"at {'least' if finding.is_floor else 'most'} {finding.threshold:.3g}"
    beside = sentence(f"a {finding.pair}") if finding.pair else finding.meaning
    text = f"{finding.name} {finding.shown_figure}, where it must be {limit}. {beside}"
    return Statement("Worst figure", f"{title(audit.definition)}: {text}", "bad")


def _ratios(audit: Audit) -> Iterator[tuple[float, Statement]]:
    """Yield each ratio of two groups' rates, with the words that it would have as the worst."""

    def described(value: float, text: str, is_gated: bool) -> tuple[float, Statement]:
        is_low = value < FOUR_FIFTHS
        text = f"{title(audit.definition)}: {text} That is a ratio of {value:.3f}"
        if is_low:
            text += ", under four-fifths" + (
                "" if is_gated else ", though no such ratio is promised"
            )
        return value, Statement("Worst figure", f"{text}.", "caution" if is_low else "plain")

    for ratio in audit.of_kind(GapFinding):
        if ratio.is_floor and ratio.figure and ratio.pair:
            among = "among like people, " * ratio.is_conditional
            model = f"a {ratio.pair}".replace("model", f"model {ratio.aspect or ''}".strip(), 1)
            yield described(ratio.figure.value, f"{among}{model}.", ratio.gated)
        if (pair := ratio.adverse) and ratio.adverse_ratio is not None:
            text = (
                f"a model does not favour {1 - pair.low_rate:.1%} of {pair.low!r}, against "
                f"{1 - pair.high_rate:.1%} of {pair.high!r}."
            )
            yield described(ratio.adverse_ratio, text, is_gated=False)


def _gravity(finding: Finding) -> tuple[bool, float]:
    """Rank a failure: one of fairness above any other, and then by how far it is past."""
    assert finding.figure
    return isinstance(finding, GapFinding), abs(finding.figure.value - finding.threshold)


def not_promised(manifest: Manifest) -> Statement:
    """Give the limits of a pass in one sentence. `wording.limits` has them in full."""
    undecided = {group for each in manifest.datasets.values() for group in each.audit.undecided}
    inputs = "columns, features of histories" if manifest.source.has_histories else "columns"
    limits = [f"fairness for other outcomes, people, {inputs} or kinds of model"]
    if undecided:
        limits.append(
            f"anything for {len(undecided)} group{'s' * (len(undecided) > 1)} too small to judge"
        )
    limits += [] if manifest.privacy else ["guaranteed privacy"]
    return Statement("Not promised", sentence("; ".join([*limits, "that any use is lawful"])))


def reservations(manifest: Manifest) -> list[Reservations]:
    """Return every caution once, under the datasets that share it, while there is room."""
    holders: dict[Statement, list[str]] = {}
    for definition, dataset in by_importance(manifest):
        for said in statements(dataset.audit):
            is_on_top = said.label == "Promise" and not DEFINITIONS[definition].gates
            if said.tone == "caution" and not is_on_top:
                holders.setdefault(said, []).append(definition)
    found: dict[tuple[str, ...], Reservations] = {}
    room = _ROOM - _DATASET_ROW * len(manifest.datasets)
    for said, definitions in holders.items():
        shared = found.setdefault(tuple(definitions), Reservations(definitions, [], []))
        if (length := len(said.brief or said.text) + _RESERVATION_ROW) <= room:
            shared.told.append(said)
            room -= length
        else:
            shared.named.append(said.label)
    return list(found.values())


def since_last(manifest: Manifest) -> Iterator[Statement]:
    """Say how many rows are the last release's, and how many decisions change with the others."""
    if continues := manifest.continues:
        text = f"{continues}. The oldest are due to be replaced by {continues.until}."
        yield Statement("Continues the last release", text)
    changes = [
        f"{churn.figure.value:.1%} of people with {definition}"
        + (f" ({churn.real.value:.1%} with the real rows)" if churn.real else "")
        for definition, dataset in manifest.datasets.items()
        for churn in dataset.audit.of_kind(ChurnFinding)
        if churn.figure
    ]
    if changes:
        text = f"A model that is retrained decides otherwise for {listed(changes, len(changes))}."
        yield Statement("Decisions that change", text)
