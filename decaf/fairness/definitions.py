"""Every definition of fairness, and what repair says it reached. Nothing here needs pandas."""

from dataclasses import dataclass, field
from typing import Literal

POOL = "(small groups together)"  # the group of all whose own are too small to be judged

_FTU = "a model trained on it should not use the protected columns"


@dataclass(frozen=True)
class Definition:
    """A definition of fairness: what it promises, and what a dataset must meet to claim it."""

    name: str
    promise: str
    min_utility: float
    gates: tuple[str, ...]  # the gaps that block it, its own last; a new gap has its name
    # Among whom rates must agree: everyone, or people who are alike in the explanatory columns.
    parity: Literal["everyone", "explanatory"] | None = None
    # Or among those who really have the favourable outcome (True), and those who lack it (False).
    outcomes: tuple[bool, ...] = ()

    @property
    def title(self) -> str:
        """Its name as documents show it."""
        return self.name if self.outcomes else self.name.upper()

    @property
    def compares_rates(self) -> bool:
        """Whether it asks that groups be favoured at equal rates, among everyone or among some."""
        return bool(self.parity or self.outcomes)

    @property
    def own_gate(self) -> str:
        """The gap that its dataset is about. For the undebiased one, that is DP."""
        return self.gates[-1] if self.gates else "dp"

    @property
    def parity_gate(self) -> str:
        """The gap whose rates its dataset's impact ratio is taken from."""
        return self.own_gate if self.parity else "dp"


_ALL = [
    Definition(
        "ftu",
        f"Fairness through unawareness: {_FTU}, though it may use their proxies.",
        min_utility=0.8,
        gates=("ftu",),
    ),
    Definition(
        "dp",
        f"Demographic parity: {_FTU}, and should favour every group at the same rate.",
        min_utility=0.5,
        gates=("ftu", "dp"),
        parity="everyone",
    ),
    Definition(
        "cf",
        f"Conditional fairness: {_FTU}, and should favour every group at the same rate among "
        "people alike in the explanatory columns.",
        min_utility=0.5,
        gates=("ftu", "cf"),
        parity="explanatory",
    ),
    Definition(
        "opportunity",
        f"Equal opportunity: {_FTU}, and should favour the same share of every group's people who "
        "really have the favourable outcome. That takes the source's outcomes as the truth.",
        min_utility=0.5,
        gates=("ftu", "opportunity"),
        outcomes=(True,),
    ),
    Definition(
        "odds",
        f"Equalized odds: {_FTU}, and should favour every group at the same rate among people who "
        "really have the favourable outcome, and among those who lack it. That takes the source's "
        "outcomes as the truth.",
        min_utility=0.5,
        gates=("ftu", "odds"),
        outcomes=(True, False),
    ),
    Definition(
        "none",
        "Not debiased: a model trained on it is as unfair as one trained on the real rows.",
        min_utility=0.8,
        gates=(),
    ),
]
DEFINITIONS = {definition.name: definition for definition in _ALL}
DEBIASED = {definition.name: definition for definition in _ALL if definition.gates}
GAPS = {definition.name: definition for definition in _ALL if definition.name in definition.gates}


@dataclass(frozen=True)
class Reached:
    """What repair reached, by its own reckoning. The audit does not rely on it.

    Attributes:
        steps: That the solver took.
        gap: The repaired score's own, between the two largest groups at the gated cutoffs.
        utility: The share of the AUROC above 0.5 that the score keeps.
        missed: The constraints that it does not meet, and by how much.
        left_out: By partition, how many groups were too small to repair, and their share of people.
        is_useful: Whether it keeps the utility that its definition asks for.
    """

    steps: int
    gap: float
    utility: float
    missed: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, tuple[int, float]] = field(default_factory=dict)
    is_useful: bool = True
    tolerance_needed: float | None = None  # only in the manifests of earlier versions

    def __str__(self) -> str:
        ending = self.failures or ["It met every constraint."]
        kept = f"its score keeps {max(self.utility, 0):.0%} of the lead over guessing"
        start = f"Repair took {self.steps} steps; by its own reckoning, {kept}."
        return " ".join([start, *ending, *self.omissions])

    @property
    def failures(self) -> list[str]:
        """A sentence for each thing that repair missed."""
        found = [f"Repair misses {name} by {by:.3f}." for name, by in self.missed.items()]
        if not self.is_useful:
            kept = f"{max(self.utility, 0):.0%} of a model's lead over guessing"
            found.append(f"The constraints leave little that is useful: repair keeps {kept}.")
        return found

    @property
    def omissions(self) -> list[str]:
        """A sentence for each way of grouping people in which some groups went unrepaired."""
        return [
            f"By {name}, {share:.1%} of people went unrepaired, in groups too small ({n_groups})."
            for name, (n_groups, share) in self.left_out.items()
        ]
