"""Every gate, in the manifest's order."""

from fairrelease.core.audit.gates import fairness, fidelity, privacy, utility

GATES = (fairness.GATE, utility.GATE, fidelity.GATE, privacy.GATE)
