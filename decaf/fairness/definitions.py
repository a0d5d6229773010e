"""Every definition of fairness, and all that the rest of the code needs to know of it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Definition:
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
        return self.name if self.outcomes else self.name.upper()

    @property
    def compares_rates(self) -> bool:
        return bool(self.parity or self.outcomes)

    @property
    def own_gate(self) -> str:
        """The gap that its dataset is about. For the undebiased one, that is DP."""
        return self.gates[-1] if self.gates else "dp"

    @property
    def parity_gate(self) -> str:
        """The gap whose rates its dataset's impact ratio is taken from."""
        return self.own_gate if self.parity else "dp"


_FTU = "a model trained on it should not use the protected columns"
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
