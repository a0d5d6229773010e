"""Debiasing by drawing the target again. `problem` states the problem that is solved."""
