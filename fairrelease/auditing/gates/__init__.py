"""Every gate, in the manifest's order."""

from fairrelease.auditing.gates import fairness, fidelity, monotone, privacy, regression, utility

GATES = (fairness.GATE, monotone.GATE, utility.GATE, regression.GATE, fidelity.GATE, privacy.GATE)
