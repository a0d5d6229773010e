"""A simulated lending table whose graph and bias are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

LENDING_GRAPH = [
    ("sex", "sector"),
    ("sex", "part_time"),
    ("sex", "approved"),  # direct discrimination
    ("age", "income"),
    ("age", "credit_score"),
    ("education", "sector"),
    ("education", "income"),
    ("sector", "income"),
    ("part_time", "income"),
    ("part_time", "approved"),  # a proxy
    ("income", "amount"),
    ("income", "approved"),
    ("amount", "approved"),
    ("credit_score", "approved"),
]


def lending(n_rows: int, *, seed: int, bias: float = 1.0) -> pd.DataFrame:
    """Loan decisions that follow `LENDING_GRAPH`. `bias` is the log-odds that women lose."""
    random = np.random.default_rng(seed)

    def noise(scale: float) -> np.ndarray:
        return random.normal(0, scale, n_rows)

    female = random.random(n_rows) < 0.48
    age = (19 + 56 * random.beta(2, 3, n_rows)).astype(int)
    education = random.choice(3, n_rows, p=[0.45, 0.4, 0.15])
    sector = np.digitize(0.6 * education - 0.7 * female + noise(1), [-0.6, 0.2, 1.0])
    part_time = random.random(n_rows) < np.where(female, 0.35, 0.1)
    experience = np.minimum(age - 19, 25) / 25
    earnings = 0.5 * experience + 0.2 * education + 0.1 * sector - 0.45 * part_time + noise(0.3)
    amount = 9.1 + 0.6 * earnings + noise(0.5)
    score = (560 + 2.2 * age + noise(70)).clip(300, 850).round()
    merit = (score - 650) / 50 + 2.2 * earnings - 1.1 * (amount - 9.5) - 0.4 * part_time - 0.9
    approved = random.random(n_rows) < expit(merit - bias * female)
    return pd.DataFrame(
        {
            "sex": np.where(female, "female", "male"),
            "age": age,
            "education": np.array(["school", "bachelor", "master"])[education],
            "sector": np.array(["care", "retail", "trades", "technology"])[sector],
            "part_time": part_time,
            "income": (22_000 * np.exp(earnings)).round(-2).astype(int),
            "amount": np.exp(amount).round(2),
            "credit_score": score.astype(int),
            "approved": np.where(approved, "yes", "no"),
        }
    )
