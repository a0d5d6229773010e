"""Differential privacy: noisy counts of the real rows, and stand-in rows made from those alone."""
