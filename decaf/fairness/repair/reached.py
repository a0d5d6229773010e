"""What repair reached, by its own reckoning. The audit does not rely on it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reached:
    """
    Attributes:
        steps: That the solver took.
        gap: The repaired score's own, between the two largest groups at the gated cutoffs.
        utility: The share of the AUROC above 0.5 that the score keeps.
        missed: The constraints that it does not meet, and by how much.
        left_out: By partition, how many groups were too small to repair, and their share of people.
        is_useful: Whether it keeps the utility that its definition asks for.
        tolerance_needed: If it is not useful or misses a constraint, a tolerance that would do.
    """

    steps: int
    gap: float
    utility: float
    missed: dict[str, float] = field(default_factory=dict)
    left_out: dict[str, tuple[int, float]] = field(default_factory=dict)
    is_useful: bool = True
    tolerance_needed: float | None = None

    def __str__(self) -> str:
        ending = self.failures or ["It met every constraint."]
        kept = f"its score keeps {max(self.utility, 0):.0%} of the lead over guessing"
        start = f"Repair took {self.steps} steps; by its own reckoning, {kept}."
        return " ".join([start, *ending, *self.omissions])

    @property
    def failures(self) -> list[str]:
        """Sentences, the last of which says what would do."""
        found = [f"Repair misses {name} by {by:.3f}." for name, by in self.missed.items()]
        if not self.is_useful:
            kept = f"{max(self.utility, 0):.0%} of a model's lead over guessing"
            found.append(f"The constraints leave little that is useful: repair keeps {kept}.")
        if found and self.tolerance_needed:
            found.append(f"With `tolerance: {self.tolerance_needed:g}` it should succeed.")
        elif found:
            found.append(
                "No `tolerance` would mend that; ask for less under `monotone` or `subsets`."
            )
        return found

    @property
    def omissions(self) -> list[str]:
        return [
            f"By {name}, {share:.1%} of people went unrepaired, in groups too small ({n_groups})."
            for name, (n_groups, share) in self.left_out.items()
        ]
