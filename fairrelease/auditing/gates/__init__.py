"""Every gate, in the manifest's order."""

from fairrelease.auditing.gate import Gate
from fairrelease.auditing.gates import (
    churn,
    fairness,
    fidelity,
    histories,
    links,
    monotone,
    privacy,
    utility,
)

GATES: tuple[Gate, ...] = (
    fairness.Gaps(),
    monotone.Directions(),
    utility.Utility(),
    utility.Regression(),
    fidelity.Marginals(),
    links.StrongLinks(),
    fidelity.WorstMeans(),
    fidelity.WorstPair(),
    fidelity.ImpossibleRows(),
    fidelity.Relations(),
    fidelity.Detection(),
    histories.Counts(),
    histories.InChildTables(fidelity.Marginals(), "shapes"),
    histories.Persistence(),
    histories.Detection(),
    privacy.Copies(),
    privacy.NearCopies(),
    privacy.Membership(),
    privacy.SinglingOut(),
    privacy.AttributeInference(),
    histories.CopiedHistories(),
    histories.RareCounts(),
    histories.InChildTables(privacy.Copies(), "copies"),
    histories.InChildTables(privacy.NearCopies(), "nearness"),
    histories.InChildTables(privacy.SinglingOut(), "singling out"),
    histories.Membership(),
    churn.Churn(),
)
