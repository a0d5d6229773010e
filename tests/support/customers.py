"""Simulated customers, each with some years of rows, and with payments under each year."""

import numpy as np
import pandas as pd

from fairrelease.auditing.gate import Trial
from fairrelease.auditing.real import ExactReference, ExactRows, RealHistories
from fairrelease.config import Config
from fairrelease.decaf.histories.features import HistoryFeatures
from fairrelease.decaf.histories.linked import MAIN, Linked

KINDS = np.array(["food", "rent", "travel", "toys"])


def drifting(random, owners, keep):
    """Normal numbers, each with this correlation to its owner's one before."""
    values = random.normal(size=len(owners))
    places = np.arange(len(owners)) - owners.searchsorted(owners)
    for place in range(1, places.max(initial=0) + 1):
        at = np.flatnonzero(places == place)
        values[at] = keep * values[at - 1] + (1 - keep**2) ** 0.5 * values[at]
    return values


def customers(n_people, seed, *, years=5, payments=3, toys=0.0):
    """Skill decides who is approved. Women spend a further share on `toys`."""
    random = np.random.default_rng(seed)
    people = np.repeat(np.arange(n_people), random.integers(1, years + 1, n_people))
    main = pd.DataFrame(
        {
            "sex": random.choice(["f", "m"], n_people)[people],
            "born": random.integers(1950, 2000, n_people)[people],
            "year": 2010 + np.arange(len(people)) - people.searchsorted(people),
            "skill": drifting(random, people, 0.8).round(4),
        }
    )
    main["approved"] = np.where(2 * main.skill + random.logistic(size=len(main)) > 0, "yes", "no")
    owners = np.repeat(main.index.to_numpy(), random.poisson(payments, len(main)))
    is_toy = random.random(len(owners)) < toys * (main.sex.to_numpy()[owners] == "f")
    kinds = KINDS[np.digitize(drifting(random, owners, 0.8), [-0.5, 0.5, 1.5])]
    child = pd.DataFrame(
        {
            "kind": np.where(is_toy, "toys", kinds),
            "amount": (5_000 * np.exp(drifting(random, owners, 0.6))).round(2),
            "items": 1 + random.poisson(2, len(owners)),
        }
    )
    owners = {MAIN: people, "payments": owners}
    return Linked({MAIN: main, "payments": child}, owners, {"payments": MAIN})


def changed(linked, table, **columns):
    """The same histories, with other values in some columns of one table."""
    return linked.map(lambda name, rows: rows.assign(**columns) if name == table else rows)


class Bank:
    """The real side of an audit of these training and held-out customers."""

    def __init__(self, train, held_out, payments=None, **settings):
        tables = {name: {"source": "c", "key": "id", **(payments or {})} for name in train.parents}
        roles = {"protected": "sex", "target": "approved", "favourable": "yes", "entity_key": "id"}
        config = Config(
            name="bank", source="a", destination="b", tables=tables, **roles, **settings
        )
        self.features = HistoryFeatures.fit(train, ["year", "skill", "approved"])
        ours, others = (
            side.rows(MAIN).with_table(self.features.beside(side)) for side in (train, held_out)
        )
        rows = ExactRows(ours, ours, others, histories=RealHistories(train, train, held_out))
        self.real = ExactReference(config, rows, len(ours.table), {})

    def trial(self, made, definition="dp"):
        table, people = self.features.beside(made), made.people(MAIN)
        relabelled = [] if definition == "none" else ["approved"]
        return Trial(self.real, definition, table, relabelled, people=people, histories=made)
