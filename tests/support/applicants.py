"""Simulated people with a chosen bias, and the audit of a table of them."""

import numpy as np
import pandas as pd

from fairrelease.config import config_for_audit
from fairrelease.pipeline.any_table import Auditor

ROLES = {"protected": ["sex"], "target": "approved", "favourable": "yes"}


def applicants(n_rows, seed, merit=lambda table: 2 * table.skill, **columns):
    """`columns` are made from the random numbers and the table so far; `merit` gives log-odds."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"sex": random.choice(["f", "m"], n_rows)})
    table["skill"] = random.normal(size=n_rows).round(3)
    for name, make in columns.items():
        table[name] = make(random, table)
    is_approved = merit(table) + random.logistic(size=n_rows) > 0
    return table.assign(approved=np.where(is_approved, "yes", "no"))


def auditor_of(real, **settings):
    """The last fifth of the rows is held out."""
    config, split = config_for_audit(ROLES | settings, source="unread"), len(real) * 4 // 5
    return Auditor(config, real[:split], real[split:])


def failed(audit):
    return {gate.title for gate in audit.findings if gate.blocks}
