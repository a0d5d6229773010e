"""Tables about made-up people, some of whom have several rows."""

import numpy as np
import pandas as pd

GIVEN = {
    "female": ["Anna", "Maria", "Olivia", "Fatima", "Priya", "Chloe", "Wendy", "Ingrid"],
    "male": ["Ahmed", "Carlos", "David", "Hans", "Kenji", "Oliver", "Pedro", "Rahul"],
}
OWN = ["salary", "account", "birth_date", "home_lat"]  # each person has one


def staff(n_people, rows_each=1, seed=0):
    """`rows_each` is a number, or one for each person. Only `hours` and `approved` vary by row."""
    random = np.random.default_rng(seed)
    sex = random.choice(list(GIVEN), n_people)
    days = random.integers(0, 45 * 365, n_people)
    people = pd.DataFrame(
        {
            "who": np.arange(n_people) + 1,
            "sex": sex,
            "name": [f"{random.choice(GIVEN[own])} Q{letters(n)}" for n, own in enumerate(sex)],
            "salary": random.lognormal(10.6, 0.4, n_people).round(2),
            "account": random.choice(9 * 10**7, n_people, replace=False) + 10**7,
            "birth_date": pd.Timestamp("1958-01-01") + pd.to_timedelta(days, "D"),
            "home_lat": random.uniform(50, 55, n_people).round(6),
            "grade": random.choice(["junior", "senior", "lead"], n_people),
        }
    )
    rows = people.loc[people.index.repeat(rows_each)].reset_index(drop=True)
    rows["hours"] = random.integers(20, 50, len(rows))
    merit = (rows.hours - 35) / 6 + (rows.sex == "male") + random.logistic(size=len(rows))
    return rows.assign(approved=np.where(merit > 0.5, "yes", "no"))


def letters(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def uneven(n_people):
    """Most people have a row or two, and a few have dozens."""
    return np.random.default_rng(1).zipf(1.8, n_people).clip(max=80)
