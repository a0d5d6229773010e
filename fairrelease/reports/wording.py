"""What each gate means, what a release does not promise, and what to try when it is blocked."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fairrelease.auditing.results import GateResult
from fairrelease.catalog.manifest import Manifest

Tone = Literal["good", "caution", "bad", "plain"]

_MOST_NAMED = 5

_NO_GUARANTEE = (
    "The privacy figures are evidence against copying, not a mathematical guarantee such as "
    "differential privacy."
)
_UNDER_NOISE = (
    "Noise hides rare values, small groups, the ends of ranges and exact relations, so the rows "
    "lack them. Utility is measured against undebiased synthetic rows, not against the real ones."
)
BLURRED = (
    "Figures about real people are blurred by a few people each, and small groups have none, so "
    "that subtracting them points at nobody. The verdicts rest on the exact figures, which only "
    "the owner has."
)
_LIMITS = [
    "A pass holds for this target, these columns, these kinds of model and this population.",
    "Debiasing balances columns against each other, so a model trained on only some of them can "
    "have a gap again, unless they are a set that was audited.",
    "Each dataset is held to its own definition only: an ftu dataset still has a gap "
    "between groups.",
    "Nothing is promised for a group that is undecided, or too small to be listed.",
    "Values that many people share are published as they are, and so is what is true of a group.",
    _NO_GUARANTEE,
    "No gate is a legal test.",
]


@dataclass(frozen=True)
class Statement:
    label: str
    text: str
    tone: Tone = "plain"


class Meaning(NamedTuple):
    label: str
    text: str


MEANINGS = {
    "ftu": Meaning(
        "Use of the group (FTU gap)",
        "How many more people are favoured when only their protected value is changed.",
    ),
    "dp": Meaning(
        "Gap between groups (DP gap)", "How much more often one group is favoured than another."
    ),
    "cf": Meaning(
        "Gap between like people (CF gap)",
        "The gap between groups, among people who are alike in the explanatory columns.",
    ),
    "opportunity": Meaning(
        "Gap in true positive rates (opportunity gap)",
        "The gap between groups, among people who really have the favourable outcome.",
    ),
    "odds": Meaning(
        "Gap in error rates (odds gap)",
        "The larger gap: among people who really have the favourable outcome, or who lack it.",
    ),
    "monotone": Meaning(
        "Direction", "How far a model moves the wrong way; 0.1 is about a tenth of a person's odds."
    ),
    "utility of regressors": Meaning(
        "Utility of regressors", "The same for models that predict the amount itself."
    ),
    "ratio": Meaning("Impact ratio", "The least favoured group's rate over the most favoured's."),
    "utility": Meaning(
        "Utility", "How much a model keeps of the lead over guessing that real rows would give it."
    ),
    "shapes": Meaning(
        "Shapes", "The share of rows that would have to change for the worst column to look real."
    ),
    "pairs": Meaning("Pairs", "The same for two columns together, on average."),
    "worst pair": Meaning(
        "Worst pair", "The share of rows by which a link between two columns is most wrong."
    ),
    "relations": Meaning(
        "Relations", "How many more rows break a relation, such as a sum, than real rows do."
    ),
    "detection": Meaning(
        "Detection",
        "How well a model tells these rows from real ones: 0.5 is not at all, 1 always.",
    ),
    "copies": Meaning("Copies", "How many more rows equal a real one than chance explains."),
    "nearness": Meaning("Nearness", "How many more rows nearly equal one."),
    "membership": Meaning("Membership", "How well the rows tell who was in the source; 0 is not."),
    "singling out": Meaning(
        "Singling out", "Values that only one real person has; 1 is the most that chance explains."
    ),
    "inference": Meaning(
        "Inference", "How much more the rows tell of people in the source than of strangers."
    ),
}


def limits(manifest: Manifest) -> list[str]:
    return [_UNDER_NOISE if manifest.privacy and own == _NO_GUARANTEE else own for own in _LIMITS]


def meaning(gate: GateResult) -> Meaning:
    if "auroc_undebiased" in gate.details:
        return Meaning(
            "Utility", "How much a model keeps of its lead over guessing, once debiased."
        )
    return MEANINGS[gate.gate if gate.columns else gate.aspect or gate.gate]


def listed(names: list[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def next_steps(manifest: Manifest) -> list[str]:
    return list(dict.fromkeys(_steps(manifest)))


def _steps(manifest: Manifest) -> Iterator[str]:
    for check in manifest.all_checks:
        if check.blocking and not check.passed:
            yield (
                f"{check.remedy[0].upper()}{check.remedy[1:]}."
                if check.remedy
                else "Mend the source, or the expectation if it is out of date. `fairrelease "
                "check` tries the source's expectations in seconds."
            )
    if manifest.refusal:
        yield "Do what the reason above says, then run again. Finished stages are reused."
    for dataset in manifest.datasets.values():
        if dataset.audit.problems and dataset.debiasing.reached:
            yield from filter(None, [" ".join(dataset.debiasing.reached.failures)])
        for gate in dataset.audit.results:
            yield from gate.remedies
    if manifest.release_id and any(
        dataset.audit.problems for dataset in manifest.datasets.values()
    ):
        yield "Trying other seeds until one passes proves nothing, and attempts are counted."
