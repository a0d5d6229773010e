"""A simulated business table whose rows obey many relations, and a plain check of each."""

from collections.abc import Callable

import numpy as np
import pandas as pd

ROLES = {"protected": ["sex"], "target": "repaid", "favourable": "yes"}
_EXPORTED = pd.Timestamp("2025-06-30")
_CITIES = np.random.default_rng(0).uniform([26, -122], [48, -72], (40, 2))
_CHANNELS = [f"channel_{number}" for number in range(12)]


def business_table(n_rows: int, seed: int, n_postcodes: int = 1_000) -> pd.DataFrame:
    random = np.random.default_rng(seed)

    def days(numbers: np.ndarray) -> pd.TimedeltaIndex:
        return pd.to_timedelta(numbers, "D")

    table = pd.DataFrame({"sex": random.choice(["f", "m"], n_rows)})
    is_man = (table["sex"] == "m").to_numpy()
    table["born"] = _EXPORTED - days(random.integers(18 * 366, 80 * 365, n_rows))
    table["age"] = _age(table["born"])
    table["start"] = pd.Timestamp("2019-01-01") + days(random.integers(0, 2_000, n_rows))
    stay = random.geometric(0.2, n_rows) - 1
    table["end"] = table["start"] + days(stay)
    table["gross"] = random.lognormal(8 + 0.2 * is_man, 0.5).round(2)
    table["tax"] = (table["gross"] * random.uniform(0.1, 0.35, n_rows)).round(2)
    table["net"] = (table["gross"] - table["tax"]).round(2)
    table["price"] = random.lognormal(3, 0.8, n_rows).round(2)
    table["quantity"] = random.integers(1, 12, n_rows)
    table["total"] = (table["price"] * table["quantity"]).round(2)
    shares = 1 / np.arange(10, n_postcodes + 10)
    postcodes = random.choice(n_postcodes, n_rows, p=shares / shares.sum())
    table["postcode"] = [f"P{code:04}" for code in postcodes]
    table["city"] = [f"C{code % 60:02}" for code in postcodes]
    places = _CITIES[random.integers(0, len(_CITIES), n_rows)] + random.normal(0, 0.1, (n_rows, 2))
    table[["latitude", "longitude"]] = places.round(5)
    channel = random.binomial(11, 0.4 + 0.1 * is_man) * 5 % 12
    table[_CHANNELS] = np.eye(12, dtype=int)[channel]
    weekdays = np.busday_offset("2023-01-02", random.integers(0, 520, n_rows))
    minutes = pd.to_timedelta(random.integers(8 * 60, 11 * 60, n_rows), "min")
    table["appointment"] = pd.to_datetime(weekdays) + minutes
    table["volts"] = random.lognormal(3, 0.5, n_rows).round(3)
    table["ohms"] = random.lognormal(2, 0.6, n_rows).round(3)
    table["amps"] = (table["volts"] / table["ohms"] * random.normal(1, 0.01, n_rows)).round(4)
    table["status"] = random.choice(["open", "settled", "waived"], n_rows, p=[0.3, 0.6, 0.1])
    table["fee"] = pd.Series(random.gamma(3, 20, n_rows).round(2)).mask(table["status"] == "open")
    merit = (
        np.log(table["gross"]) - 8 - 0.25 * (stay - 4) + 0.6 * is_man + random.logistic(size=n_rows)
    )
    return table.assign(repaid=np.where(merit > 0, "yes", "no"))


def _age(born: pd.Series) -> pd.Series:
    is_to_come = born.dt.strftime("%m%d") > _EXPORTED.strftime("%m%d")
    return _EXPORTED.year - born.dt.year - is_to_come


def _is_in_its_city(table: pd.DataFrame) -> pd.Series:
    """A peer's mark for a rare value breaks nothing."""
    code, city = (pd.to_numeric(table[n].str[1:], errors="coerce") for n in ("postcode", "city"))
    return ~(abs(code.astype(float) % 60 - city.astype(float)) > 0)


def _is_near_a_city(table: pd.DataFrame) -> np.ndarray:
    places = table[["latitude", "longitude"]].to_numpy(float)
    return np.linalg.norm(places[:, None] - _CITIES, axis=2).min(axis=1) < 0.4


CHECKS: dict[str, Callable[[pd.DataFrame], pd.Series | np.ndarray]] = {
    "start <= end": lambda t: t["start"] <= t["end"],
    "net = gross - tax": lambda t: abs(t["gross"] - t["tax"] - t["net"]) < 0.011,
    "total = price x quantity": lambda t: abs(t["price"] * t["quantity"] - t["total"]) < 0.011,
    "age agrees with the birth date": lambda t: t["age"] == _age(t["born"]),
    "postcode determines city": _is_in_its_city,
    "one of 12 flags is set": lambda t: t[_CHANNELS].sum(axis=1) == 1,
    "the fee is missing while open": lambda t: t["fee"].isna() == (t["status"] == "open"),
    "appointments from 08:00 to 11:00": lambda t: t["appointment"].dt.hour.between(8, 10),
    "appointments on weekdays": lambda t: t["appointment"].dt.day_of_week < 5,
    "near one of 40 cities": _is_near_a_city,
    "amps within 2.6% of volts / ohms": lambda t: (
        abs(t["amps"] * t["ohms"] / t["volts"] - 1) < 0.026
    ),
}


def broken_shares(table: pd.DataFrame) -> dict[str, float]:
    return {name: float(1 - np.mean(holds(table))) for name, holds in CHECKS.items()}
