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

    @property
    def own_gate(self) -> str:
        """The gap that its dataset is about. For the undebiased one, that is DP."""
        return self.gates[-1] if self.gates else "dp"

    @property
    def parity_gate(self) -> str:
        """The gap between groups' rates that is shown for its dataset, gated or not."""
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
        "none",
        "Not debiased: a model trained on it is as unfair as one trained on the real rows.",
        min_utility=0.8,
        gates=(),
    ),
]
DEFINITIONS = {definition.name: definition for definition in _ALL}
DEBIASED = {definition.name: definition for definition in _ALL if definition.gates}
GAPS = {definition.name: definition for definition in _ALL if definition.name in definition.gates}
