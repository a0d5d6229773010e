"""Every gate, in the manifest's order."""

from fairrelease.auditing.gate import Gate
from fairrelease.auditing.gates import churn, fairness, fidelity, links, monotone, privacy, utility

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
    privacy.Copies(),
    privacy.NearCopies(),
    privacy.Membership(),
    privacy.SinglingOut(),
    privacy.AttributeInference(),
    churn.Churn(),
)
