"""Measures of fairness, utility, fidelity and privacy, each with its uncertainty."""
