"""What analysts ask of two real surveys: regressions, and rows that nobody could have."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

_FEW_VALUES, _SMALL_LEVEL = 14, 100
_Z = 1.96


class Regression(NamedTuple):
    """Logistic if `outcome` makes booleans of its column, and else linear."""

    column: str
    outcome: Callable[[pd.Series], pd.Series]
    terms: list[str]


_PERSON, _RESIDENT = ["Age", "Gender", "Race1", "BMI"], ["AGEP", "SEX", "RAC1P"]
REGRESSIONS = {
    "nhanes": [
        Regression("Diabetes", lambda c: c == "Yes", [*_PERSON, "Poverty"]),
        Regression("TotChol", lambda c: c, [*_PERSON, "PhysActive", "Education"]),
        Regression("BPSysAve", lambda c: c, [*_PERSON, "Smoke100", "SleepHrsNight", "Poverty"]),
    ],
    "acs-race": [
        Regression("PINCP", lambda c: c > 50_000, [*_RESIDENT, "EDU"]),
        Regression("PINCP", lambda c: np.log(c.clip(1_000)), [*_RESIDENT, "MSP", "DENSITY"]),
        Regression("OWN_RENT", lambda c: c == 1, [*_RESIDENT, "MSP", "PINCP", "NPF"]),
    ],
}


def share_inside(name: str, real: pd.DataFrame, made: pd.DataFrame) -> float:
    """The share of all coefficients that lie inside the real rows' 95% intervals."""
    inside = []
    for regression in REGRESSIONS[name]:
        (wanted, errors), (found, _) = (_fit(regression, rows, real) for rows in (real, made))
        inside += [*(abs(found - wanted) < _Z * errors)]
    return float(np.mean(inside))


def _fit(
    regression: Regression, rows: pd.DataFrame, like: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients but for the intercept, and their standard errors."""
    rows, terms = rows.dropna(subset=[regression.column, *regression.terms]), []
    for name in regression.terms:
        counts = like[name].value_counts()
        if like[name].dtype.kind in "if" and len(counts) > _FEW_VALUES:
            terms.append((rows[name] - like[name].mean()) / like[name].std())
        else:
            terms += [rows[name] == level for level in counts[counts > _SMALL_LEVEL].index[1:]]
    inputs = np.column_stack([np.ones(len(rows)), *terms]).astype(float)
    outcome = regression.outcome(rows[regression.column])
    wanted, weights = outcome.to_numpy(float), np.zeros(inputs.shape[1])
    if outcome.dtype.kind == "b":
        for _ in range(12):  # Newton's method
            fitted = expit(inputs @ weights)
            covariance = np.linalg.pinv(inputs.T * (fitted * (1 - fitted)) @ inputs)
            weights += covariance @ inputs.T @ (wanted - fitted)
    else:
        weights = np.linalg.lstsq(inputs, wanted)[0]
        covariance = np.linalg.pinv(inputs.T @ inputs) * (wanted - inputs @ weights).var()
    return weights[1:], np.sqrt(covariance.diagonal())[1:]


def impossible_in_nhanes(rows: pd.DataFrame) -> float:
    """The share that breaks a skipped question, an order of ages, or BMI's formula by over 1."""
    asked_at = {"Marijuana": (18, 59), "SexEver": (18, 69), "Education": (20, 80)}
    asked_at |= {"TVHrsDayChild": (2, 11), "nPregnancies": (20, 80)}
    faults = [
        *(rows[name].notna() & ~rows["Age"].between(*ages) for name, ages in asked_at.items()),
        *(rows[n] > rows["Age"] for n in ("Age1stBaby", "SmokeAge", "SexAge", "AgeFirstMarij")),
        rows["nPregnancies"].notna() & (rows["Gender"] == "male"),
        rows["SmokeNow"].notna() & (rows["Smoke100"] == "No"),
        abs(rows["BMI"] - rows["Weight"] / (rows["Height"] / 100) ** 2) > 1,
    ]
    return float(pd.concat(faults, axis=1).fillna(False).any(axis=1).mean())
