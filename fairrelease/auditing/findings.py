"""What a gate found: a figure against its threshold, as a manifest stores it.

A finding describes itself, so the terminal, the report, the card and Prefect only lay it out. A
gate needs no more than `Finding`. The subclasses add figures that stand beside the main one.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, SerializeAsAny

from fairrelease.config import Gates
from fairrelease.decaf.fairness.definitions import GAPS, POOL
from fairrelease.decaf.metrics.estimate import Estimate
from fairrelease.records import Record

RATIO = "ratio"
OVERALL_RATIO = "overall ratio"  # of a dataset whose own ratio is among like people
FOUR_FIFTHS = 0.8
_WIDE_MARGIN = 0.05  # of an AUROC
BLIND = "without the protected columns"
WHO = {True: "with the favourable outcome", False: "without the favourable outcome"}

GAP_LABELS = {
    "ftu": "Use of the group (FTU gap)",
    "dp": "Gap between groups (DP gap)",
    "cf": "Gap between like people (CF gap)",
    "opportunity": "Gap in true positive rates (opportunity gap)",
    "odds": "Gap in error rates (odds gap)",
}
GAP_MEANINGS = {
    "ftu": "How many more people are favoured when only their protected value is changed.",
    "dp": "How much more often one group is favoured than another.",
    "cf": "The gap between groups, among people who are alike in the explanatory columns.",
    "opportunity": "The gap between groups, among people who really have the favourable outcome.",
    "odds": "The larger gap: among people who really have the favourable outcome, or who lack it.",
    RATIO: "The least favoured group's rate over the most favoured's.",
    OVERALL_RATIO: "The least favoured group's rate over the most favoured's, among everyone.",
}

Status = Literal["within", "past", "undecided"]
Tone = Literal["good", "caution", "bad", "plain"]


@dataclass(frozen=True)
class Statement:
    """A few plain sentences under a label. A page folds a long text away, behind its `brief`."""

    label: str
    text: str
    tone: Tone = "plain"
    brief: str = ""


def sentence(text: str) -> str:
    """Give some words a capital letter and a full stop."""
    return f"{text[0].upper()}{text[1:]}."


class GroupRate(Record):
    """How one group fares. Under 10 people, no count or figure is kept."""

    partition: str
    group: str
    judged: bool
    status: Status | None = None  # the first manifests have only `judged`
    rows: int | None = None
    people: int | None = None
    share: float | None = None  # of all people
    source_rate: float | None = None  # how many really have the favourable outcome
    rate: Estimate | None = None  # how many are favoured by a learner trained on the dataset
    real: Estimate | None = None  # the same for one trained on the real rows
    figure: Estimate | None = None  # the gate's, between this group and the one furthest from it

    @property
    def is_pool(self) -> bool:
        """Whether it is the small groups, counted again as one."""
        return self.group == POOL

    @property
    def own_share(self) -> float:
        """Its `share`, but none for the pool, whose people are in other groups too."""
        return 0 if self.is_pool else self.share or 0

    @property
    def grouping(self) -> str:
        """Its partition's name, without any outcome among whose holders it was compared."""
        return min((self.partition.removesuffix(f" ({who})") for who in WHO.values()), key=len)


class GroupPair(Record):
    """The two groups between which a gate's figure lies, and how often each is favoured."""

    partition: str
    high: str
    low: str
    high_rate: float
    low_rate: float
    is_swapped: bool = False  # the rates are of the same people, as members of each group

    def __str__(self) -> str:
        high, low = f"{self.high_rate:.1%}", f"{self.low_rate:.1%}"
        if self.is_swapped:
            high += " of the same people as"
            return f"model favours {high} {self.high!r}, and {low} as {self.low!r}"
        return f"model favours {high} of {self.high!r}, and {low} of {self.low!r}"


class PairPicture(Record):
    """Two columns side by side: the share of rows in each cell, by row label and column label."""

    names: tuple[str, str]
    labels: tuple[list[str], list[str]]
    real: list[list[float | None]]  # None for a cell that has too few people to show
    made: list[list[float]]


class Finding(Record):
    """One figure against its threshold. Figures that a definition does not gate are kept too."""

    kind: str = "figure"  # which class it is
    gate: str
    aspect: str | None = None  # where a gate has several figures
    meaning: str = ""  # of the figure, for someone who knows no statistics
    measure: str  # exactly what was measured or, if it is not given, what that would take
    columns: list[str] = []  # the subset that its learners had, or the one whose direction it is
    figure: Estimate | None  # None when it cannot be judged, or when blurring would swamp it
    threshold: float
    is_floor: bool = False
    allows_for_chance: bool = False  # in its threshold, which then follows from the real rows
    gated: bool = True
    is_given: bool = True
    is_withheld: bool = False  # it passed on an exact figure, which is not published
    problem: str | None = None  # why the gate is not met
    remedies: list[str] = []
    real: Estimate | None = None  # for learners trained on the real rows, or for held-out rows
    pair: GroupPair | None = None
    groups: list[GroupRate] = []
    undecided: dict[str, float] = {}  # by partition, the share of people in undecided groups
    people: float | None = None  # behind a figure of histories, to size its noise; never published

    @property
    def title(self) -> str:
        """What a table calls it."""
        return self.aspect or self.gate

    @property
    def name(self) -> str:
        """What a sentence calls it."""
        return self.title

    @property
    def subject(self) -> str:
        """The words before the figure, in the sentence that says why it blocks."""
        return f"{self.gate} ({self.aspect})" if self.aspect else self.gate

    @property
    def blocks(self) -> bool:
        """Whether it stops the release."""
        return self.gated and self.problem is not None

    def is_past(self, value: float) -> bool:
        """Whether a value is on the wrong side of the threshold, or is not a number."""
        return not (value >= self.threshold if self.is_floor else value <= self.threshold)

    @property
    def is_sure(self) -> bool:
        """Whether its whole interval is on one side of the threshold."""
        return bool(self.figure and self.is_past(self.figure.low) == self.is_past(self.figure.high))

    def judged(self, *, strict: bool = False) -> Self:
        """Set its `problem` if the figure or, under `strict`, its bound is past the threshold."""
        assert self.figure
        bound, side = (self.figure.low, "under") if self.is_floor else (self.figure.high, "over")
        if self.is_past(self.figure.value):
            found = f"{self.subject} {self._beside_threshold(self.figure.value)}"
        elif strict and self.is_past(bound):
            found = f"the 95% bound of {self.subject} {self._beside_threshold(bound)}"
        else:
            return self.replace(problem=None)
        problem = f"{found} is {side} the threshold {self.threshold:.3g} ({self.measure})"
        return self.replace(problem=f"{problem}: a {self.pair}" if self.pair else problem)

    def without_figures(self) -> Self:
        """Keep its verdict, but no figure that the verdict rests on."""
        return self.replace(figure=None, real=None, is_withheld=True)

    @property
    def verdict(self) -> str:
        """The verdict for programs. An undecided gate blocks too, since too little is known."""
        if not self.is_given:
            return "not given"
        if not self.gated:
            return "not gated"
        if not self.problem:
            return "passed"
        return "failed" if self.figure and self.is_past(self.figure.value) else "undecided"

    @property
    def shown_verdict(self) -> str:
        """The verdict for people. A pass whose interval crosses the threshold is an unsure one."""
        is_unsure = self.verdict == "passed" and not (self.allows_for_chance or self.is_sure)
        return "unsure pass" if is_unsure else self.verdict

    @property
    def tone(self) -> Tone:
        """The colour of its verdict."""
        tones: dict[str, Tone] = {"passed": "good", "not gated": "plain"}
        return "bad" if self.blocks else tones.get(self.shown_verdict, "caution")

    @property
    def shown_figure(self) -> str:
        """The figure as text."""
        if not self.figure:
            return "not shown" if self.is_withheld else "n/a"
        value = self.figure.value
        return self._beside_threshold(value) if self.blocks else f"{value:z.3f}"

    @property
    def shown_threshold(self) -> str:
        """The threshold as text, if it is gated."""
        is_shown = self.gated and not self.is_withheld
        return f"{'≥' if self.is_floor else '≤'} {self.threshold:g}" if is_shown else ""

    @property
    def note(self) -> str:
        """Sentences on what was measured, and on what real rows give."""
        if self.is_withheld:
            return "The exact figure passed. The table is too small to show it, once blurred."
        control = f" Held-out real rows: {self.real.value:z.3f}." if self.real else ""
        return sentence(self.measure) + control

    def _beside_threshold(self, value: float) -> str:
        """Format with three decimals, or as many as it takes to tell it from the threshold."""
        decimals = next((n for n in range(3, 7) if round(value, n) != self.threshold), 3)
        return f"{value:z.{decimals}f}"


class Stratum(Record):
    """The widest gap within one large set of like people, which a mean over sets could hide."""

    gap: float
    beyond_chance: float


class GapFinding(Finding):
    """A gap between groups, or their impact ratio, for the least fair learner and cutoff."""

    kind: str = "gap"
    real_passes: bool | None = None
    by_learner: dict[str, float] = {}
    flipped: float | None = None  # the share of decisions that change with the group, either way
    stratum: Stratum | None = None
    auroc: float | None = None  # of the best learner that has only a subset
    curve: dict[int, float] = {}  # the gap, by the percentage of people favoured
    real_curve: dict[int, float] = {}
    is_conditional: bool = False  # a ratio among people alike in the explanatory columns
    adverse: GroupPair | None = None  # where most are favoured: the least alike in who is not
    labelled: Estimate | None = None  # among the people who have a target, if some have none
    labelled_rows: int | None = None  # of the smallest group in that; never published

    @property
    def title(self) -> str:
        title = GAPS[self.gate].title if self.gate in GAPS else self.gate
        title += " among like people" * self.is_conditional
        return f"{title} {self.aspect}" if self.aspect else title

    @property
    def gap_name(self) -> str:
        """Its `name` without the subset."""
        if self.gate in GAPS:
            return f"{GAPS[self.gate].title} gap"
        if self.is_conditional:
            return "impact ratio among like people"
        return "overall impact ratio" if self.gate == OVERALL_RATIO else "impact ratio"

    @property
    def name(self) -> str:
        return f"{self.gap_name} {self.aspect}" if self.aspect else self.gap_name

    @property
    def subject(self) -> str:
        return f"{self.aspect}, {self.gap_name}" if self.aspect else self.gap_name

    @property
    def usual_threshold(self) -> float:
        """The threshold that a config has by default. A ratio has none, and so is never wider."""
        return getattr(Gates(), self.gate) if self.gate in GAPS else self.threshold

    @property
    def is_widened(self) -> bool:
        """Whether its owner allows a wider gap than the default."""
        return self.gated and self.threshold > self.usual_threshold

    @property
    def blind_gap(self) -> float | None:
        """The gap of the least fair learner that leaves the protected columns out, if any does."""
        gaps = [gap for learner, gap in self.by_learner.items() if learner.endswith(BLIND)]
        return max(gaps, default=None)

    @property
    def adverse_ratio(self) -> float | None:
        """The lowest ratio of the adverse outcome, which two high rates would hide."""
        if not (pair := self.adverse):
            return None
        return (1 - pair.high_rate) / (1 - pair.low_rate) if pair.low_rate < 1 else 1

    @property
    def tone(self) -> Tone:
        return "caution" if self.is_widened and not self.blocks else super().tone

    @property
    def is_under_four_fifths(self) -> bool:
        return bool(self.is_floor and self.figure and self.figure.value < FOUR_FIFTHS)

    @property
    def shown_verdict(self) -> str:
        is_marked = self.is_under_four_fifths and not self.gated
        return "under 4/5" if is_marked else super().shown_verdict

    @property
    def note(self) -> str:
        sentences = [
            f"At its worst for the {self.measure}." if self.pair else sentence(self.measure)
        ]
        if self.flipped is not None:
            sentences.append(f"About {self.flipped:.1%} of decisions change, either way.")
        if self.stratum:
            sentences.append(f"In the worst set of like people: {self.stratum.gap:.3f}.")
        if self.real:
            too = ", which passes too" if self.gated and self.real_passes else ""
            sentences.append(f"A model trained on the real rows: {self.real.value:z.3f}{too}.")
        return " ".join(sentences)

    @property
    def statement(self) -> Statement:
        """The figure, whom it lies between, and how sure its verdict is."""
        label = GAP_LABELS.get(self.gate, self.name.capitalize())
        if not (figure := self.figure):
            return Statement(label, "There are too few people to judge it.", "bad")
        text = f"{figure.value:.3f}"
        if self.is_widened and self.real:
            text += f", against {self.real.value:.3f} for a model of the real rows"
        if self.is_under_four_fifths:
            text += ", which is under four-fifths"
        if self.pair:
            text += f". The least fair {self.pair}"
            if self.gate in GAPS and GAPS[self.gate].outcomes:
                text += f", by {self.pair.partition}"
        if not self.gated:
            is_marked = self.is_under_four_fifths or not self.is_floor
            return Statement(label, f"{text}. Not gated.", "caution" if is_marked else "plain")
        text += f". The true figure is very likely {figure.low:.3f} to {figure.high:.3f}"
        limit = f"the threshold of {self.threshold:g}"
        if self.is_sure:
            side = "past" if self.is_past(figure.value) else "above" if self.is_floor else "within"
            text += f", {side} {limit}."
        else:
            text += f", which crosses {limit}: it could be on either side."
        if self.blind_gap is not None:
            text += f" For a team that trains {BLIND}, it is {self.blind_gap:.3f}."
        return Statement(label, text, self.tone)

    @property
    def adverse_statement(self) -> Statement | None:
        """The ratio of the adverse outcome, and whom it lies between."""
        if not (pair := self.adverse) or (ratio := self.adverse_ratio) is None:
            return None
        is_low = ratio < FOUR_FIFTHS
        text = (
            f"{ratio:.3f}{', which is under four-fifths' * is_low}. The least fair "
            f"model gives that outcome, the rarer one, to {1 - pair.high_rate:.1%} of "
            f"{pair.high!r}, and {1 - pair.low_rate:.1%} of {pair.low!r}. Not gated."
        )
        return Statement("Ratio of the adverse outcome", text, "caution" if is_low else "plain")

    @property
    def is_past_among_labelled(self) -> bool:
        """Whether the gap among the people who have a target is past the threshold."""
        return bool(self.labelled and self.is_past(self.labelled.value))

    @property
    def labelled_statement(self) -> Statement | None:
        """The gap among the people who have a target, and who will see it."""
        if not self.labelled:
            return None
        is_past = self.is_past_among_labelled
        text = (
            f"The {self.name} is {self.labelled.value:.3f}, {'past' if is_past else 'within'} the "
            f"threshold of {self.threshold:g}. A team that scores only the people who get far "
            "enough to have a target will see this gap, and not the one over everyone. Not gated."
        )
        return Statement("Among people who have a target", text, "caution" if is_past else "plain")

    @property
    def only_on_average(self) -> Statement | None:
        """A warning, if it passes as a mean of gaps that point opposite ways."""
        if self.problem:
            return None
        if self.flipped and self.flipped > 2 * self.threshold:
            text = f"{self.flipped:.0%} of decisions change with the group, some one way and some "
            text += "the other."
        elif self.stratum and self.stratum.beyond_chance > self.threshold:
            text = f"In one large set of like people the gap is {self.stratum.gap:.2f}; other sets "
            text += "offset it."
        else:
            return None
        return Statement(f"{self.title} holds only on average", text, "caution")


class DirectionFinding(Finding):
    """How far a learner moves the wrong way with the `monotone` column that `columns` names."""

    kind: str = "direction"

    @property
    def subject(self) -> str:
        return f"the {self.aspect} is wrong:"


class UtilityFinding(Finding):
    """How much of a yardstick's AUROC above 0.5 is kept by learners trained on the dataset."""

    kind: str = "utility"
    aurocs: dict[str, float] = {}  # by learner; empty without people whom the maker never saw
    yardstick: float | None = None
    yardstick_rows: Literal["the real rows", "undebiased synthetic rows"] = "the real rows"
    margin: float = 0  # how far blurring may have moved an AUROC, 19 times in 20

    @property
    def statement(self) -> Statement:
        """Both AUROCs, and whether the verdict is sure."""
        text = (
            f"At ranking real people, its best model scores {max(self.aurocs.values()):.3f} "
            f"(AUROC), against {self.yardstick:.3f} for one trained on {self.yardstick_rows}; 0.5 "
            "is guessing, and 1 is perfect."
        )
        if self.margin > _WIDE_MARGIN:
            text += (
                f" The table is so small that blurring may have moved each by {self.margin:.2f}."
            )
        if not self.is_sure:
            is_exact = self.yardstick_rows == "the real rows"
            doubt = "Too few people were held out" if is_exact else "There is too much noise"
            text += f" {doubt} to be sure that this is enough."
        tone: Tone = "bad" if self.blocks else "plain" if self.is_sure else "caution"
        return Statement("Usefulness", text, tone)


class RegressionFinding(Finding):
    """How much of the real rows' R² is kept by regressors trained on the dataset."""

    kind: str = "regression"
    r_squared: float
    real_r_squared: float

    @property
    def subject(self) -> str:
        return self.title


class LinkFinding(Finding):
    """How much of the link between two columns was lost or invented."""

    kind: str = "link"
    strength: float
    pictures: list[PairPicture] = []


class ExcessFinding(Finding):
    """A `share` of the dataset's rows or of its people, less a `control` share of real ones."""

    kind: str = "excess"
    share: float | None  # None if withheld
    control: float | None
    is_of_dataset: bool = False  # counting the `share` takes no real rows

    def without_figures(self) -> Self:
        return super().without_figures().replace(share=None, control=None)


class ShiftFinding(Finding):
    """How far the worst mean or share is from the real one."""

    kind: str = "shift"
    rows: float | None = None  # one real row can move it by 1 over so many; never published


class CountFinding(Finding):
    """A number of values that were `found`, over the `most` that chance explains."""

    kind: str = "count"
    found: int
    expected: int
    most: int


class ChurnFinding(Finding):
    """The share of people whose decision changes, with that for `real` rows if it is known."""

    kind: str = "churn"

    @property
    def note(self) -> str:
        return sentence(self.measure) + (f" Real rows: {self.real.value:.3f}." if self.real else "")

    @property
    def statement(self) -> Statement:
        """What it means for a team that retrains."""
        assert self.figure
        text = (
            f"A model that is retrained on it decides otherwise for {self.figure.value:.1%} of "
            "people than one trained on the last release"
        )
        text += f". With the real rows, it is {self.real.value:.1%}." if self.real else "."
        return Statement("Decisions that change", text, "bad" if self.blocks else "plain")


def _typed(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kinds = {kind.model_fields["kind"].default: kind for kind in Finding.__subclasses__()}
    return kinds.get(value.get("kind"), Finding).model_validate(value)


AnyFinding = Annotated[SerializeAsAny[Finding], BeforeValidator(_typed)]
"""The type of a stored field, which is read back as the class that its `kind` names."""
