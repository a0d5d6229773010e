"""A release under differential privacy: its plan, its ledger, and its audit by noisy counts."""
