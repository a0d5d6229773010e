"""Simulated people with histories: customers with loans and payments, and a panel of reviews."""

import numpy as np
import pandas as pd

STATUSES = ["new", "active", "overdue", "settled"]
TABLES = {
    "payments": {"parent": "loans", "key": "loan_no", "order_by": "paid_on"},
    "loans": {"key": {"holder": "customer_id"}, "order_by": "opened", "rules": ["opened < closed"]},
}
ROLES = {"protected": "sex", "target": "approved", "favourable": "yes", "definitions": ["dp"]}


def _days(numbers):
    return pd.to_timedelta(numbers, "D")


def bank(n_people, seed=0):
    """By table, shuffled rows. Only what a loan is for tells a sex, and that sways approval."""
    random = np.random.default_rng(seed)
    is_woman, means = random.random(n_people) < 0.5, random.normal(size=n_people)
    joined = pd.Timestamp("2015-01-01") + _days(random.integers(0, 2000, n_people))
    names = np.array([f"C{number:07}" for number in random.choice(10**7, n_people, False)])
    n_loans = random.binomial(3, 0.55, n_people)
    whose = np.repeat(np.arange(n_people), n_loans)
    is_proxy = random.random(len(whose)) < np.where(is_woman[whose], 0.6, 0.1)
    opened = joined[whose] + _days(random.integers(1, 900, len(whose)))
    terms = random.integers(100, 700, len(whose))
    loans = {
        "loan_no": 5000 + random.permutation(len(whose)),
        "holder": names[whose],
        "opened": opened,
        "closed": opened + _days(terms),
        "purpose": np.where(is_proxy, "childcare", random.choice(["car", "home"], len(whose))),
    }
    of = np.repeat(np.arange(len(whose)), random.integers(0, 5, len(whose)))
    payments = pd.DataFrame(
        {
            "loan_no": loans["loan_no"][of],
            "customer_id": loans["holder"][of],
            "paid_on": opened[of] + _days(random.integers(1, terms[of])),
            "paid": random.lognormal(4 + 0.3 * means[whose][of], 0.4).round(2),
        }
    ).sort_values(["loan_no", "paid_on"])
    steps = pd.Series(random.random(len(of)) < 0.35, payments.index).groupby(payments["loan_no"])
    payments["status"] = np.array(STATUSES)[steps.cumsum().clip(upper=3)]
    share = np.bincount(whose, is_proxy, n_people) / n_loans.clip(1)
    customers = {
        "customer_id": names,
        "sex": np.where(is_woman, "F", "M"),
        "joined": joined,
        "income": random.lognormal(10.4 + 0.3 * means, 0.1).round(-2),
        "approved": np.where(
            random.logistic(size=n_people) < 1 + 2 * means - 3 * share, "yes", "no"
        ),
    }
    loans["repaid"] = np.bincount(of, payments["paid"].sort_index(), len(whose)).round(2)
    loans = pd.DataFrame(loans).sample(frac=1, random_state=0, ignore_index=True)
    return {
        "": pd.DataFrame(customers),
        "loans": loans,
        "payments": payments.reset_index(drop=True),
    }


def reviews(n_people, seed=0):
    """A panel, in order. A decision is biased, and mostly repeats the last one."""
    random = np.random.default_rng(seed)
    whose = np.repeat(np.arange(n_people), random.integers(1, 7, n_people))
    is_first, n_rows = np.diff(whose, prepend=-1) > 0, len(whose)
    is_woman, born = (random.random(n_people) < 0.5)[whose], random.integers(-7000, 9000, n_people)
    days = pd.Series(random.integers(30, 500, n_rows)).groupby(whose).cumsum().to_numpy()
    days = days + random.integers(16_000, 17_000, n_people)[whose]
    score, employer = random.normal(size=n_rows), random.integers(15, size=n_rows)
    is_approved, stays = np.zeros(n_rows, bool), random.random(n_rows) < 0.9
    for at, luck in enumerate(random.logistic(size=n_rows)):
        carried = 0
        if not is_first[at]:
            score[at] = 0.8 * score[at - 1] + 0.6 * score[at]
            employer[at] = employer[at - stays[at]]
            carried = 3 * is_approved[at - 1] - 1.5
        is_approved[at] = luck < 0.6 + 1.8 * score[at] - 1.2 * is_woman[at] + carried
    return pd.DataFrame(
        {
            "person": whose + 1,
            "email": [f"user{number}@example.org" for number in whose],
            "day": pd.Timestamp(0) + _days(days),
            "age": ((days - born[whose]) // 365.25).astype(int),
            "sex": np.where(is_woman, "F", "M"),
            "employer": [f"firm {number}" for number in employer],
            "score": (50 + 10 * score).round(1),
            "approved": np.where(is_approved, "yes", "no"),
        }
    )


def written(folder, tables, **settings):
    """Save tables as CSV, and return a config. `settings` under a table's name go to that table."""
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name or 'main'}.csv", index=False)
    children = {
        name: {
            "source": str(folder / f"{name}.csv"),
            **TABLES.get(name, {}),
            **settings.pop(name, {}),
        }
        for name in filter(None, tables)
    }
    places = {"destination": str(folder / "out"), "workspace": str(folder / "private")}
    config = {"name": "people", "source": str(folder / "main.csv"), "tables": children}
    return config | places | ROLES | settings
