"""Debiasing by drawing the target again. `score` states the problem that is solved."""
