"""People with histories for the benchmarks: OULAD, an NLS panel, and simulated borrowers."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from benchmarks.downloads import data_folder

_ENROLMENT = ["id_student", "code_module", "code_presentation"]
_EARLY_DAYS = 60  # over a whole course, the number of assessments gives the result away
_MEDIAN_LN_WAGE = 1.64


@dataclass(frozen=True)
class Histories:
    """A main table and one child table or, without `child`, a panel.

    Attributes:
        settings: The roles and keys, as a config has them, but for the sources.
        constants: The columns of a panel that never change in a real person.
    """

    main: pd.DataFrame
    child: pd.DataFrame | None
    settings: dict[str, Any]
    constants: tuple[str, ...] = ()

    @property
    def person(self) -> str:
        return self.settings["entity_key"]

    @property
    def child_name(self) -> str | None:
        return next(iter(self.settings.get("tables", {})), None)

    @property
    def link(self) -> dict[str, Any]:
        """The `key` by which children name their parent, and their `order_by`."""
        if self.child_name:
            return self.settings["tables"][self.child_name]
        return {"key": [self.person], "order_by": self.settings["order_by"]}

    def family(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Parents, and their children in time with `owner`, the position of each one's parent.

        A panel's parents are its people, and their children its rows.
        """
        key, parents, children = self.link["key"], self.main, self.child
        if children is None:
            parents = self.main.groupby(self.person, as_index=False)[list(self.constants)].first()
            children = self.main.drop(columns=list(self.constants))
        owners = parents[key].assign(owner=np.arange(len(parents)))
        children = children.merge(owners, "left", on=key, validate="many_to_one")
        if children["owner"].isna().any():
            raise ValueError("Some children have no parent.")
        children = children.drop(columns=key).sort_values(["owner", self.link["order_by"]])
        return parents.reset_index(drop=True), children.reset_index(drop=True)

    def of_family(self, parents: pd.DataFrame, children: pd.DataFrame) -> Self:
        """The reverse of `family`, in which each parent is a person."""
        parents = parents.assign(**{self.person: np.arange(len(parents))})
        shared = list(parents) if self.child is None else self.link["key"]
        rows = children.join(parents[shared], on="owner").drop(columns="owner")
        return self.like(rows, None) if self.child is None else self.like(parents, rows)

    def like(self, main: pd.DataFrame, child: pd.DataFrame | None) -> Self:
        """Other rows with these columns, stored alike, so that no detector reads a type."""
        person = self.person

        def stored_alike(rows: pd.DataFrame, real: pd.DataFrame) -> pd.DataFrame:
            columns = {name: _plain(rows[name], real[name]) for name in real.drop(columns=person)}
            return pd.DataFrame(columns | {person: rows[person].astype("str")})

        child = None if child is None else stored_alike(child, self.child)
        return replace(self, main=stored_alike(main, self.main), child=child)

    def split(self, n_people: int | None = None) -> tuple[Self, Self]:
        """Four fifths of the people, or at most `n_people`, and the last fifth."""
        people = self.main[self.person].drop_duplicates().sample(frac=1, random_state=0)
        n_test = len(people) // 5
        return self._of(people.iloc[n_test:].iloc[:n_people]), self._of(people.iloc[:n_test])

    def write(self, folder: Path) -> dict[str, Any]:
        """Write the sources, and return a config that releases them."""
        config = self.settings | {"name": "histories", "source": str(folder / "main.parquet")}
        self.main.to_parquet(config["source"], index=False)
        if self.child is not None:
            source = str(folder / "child.parquet")
            self.child.to_parquet(source, index=False)
            config["tables"] = {self.child_name: self.link | {"source": source}}
        return config | {"destination": f"{folder}/releases", "workspace": f"{folder}/workspace"}

    def _of(self, people: pd.Series) -> Self:
        def theirs(rows: pd.DataFrame) -> pd.DataFrame:
            return rows[rows[self.person].isin(people)].reset_index(drop=True)

        child = None if self.child is None else theirs(self.child)
        return replace(self, main=theirs(self.main), child=child)


def oulad() -> Histories:
    """Enrolments at the Open University, and the assessments handed in early in each."""
    students, assessments, results = (
        _read("oulad", name) for name in ["student", "assessment", "student_assessment"]
    )
    results = results[results["date_submitted"] <= _EARLY_DAYS].merge(assessments)
    results = results.drop(columns="id_assessment")
    settings = {
        "entity_key": "id_student",
        "order_by": "code_presentation",
        "tables": {"assessments": {"key": _ENROLMENT, "order_by": "date_submitted"}},
        "protected": "disability",
        "target": "final_result",
        "favourable": ["Pass", "Distinction"],
    }
    return Histories(students, results, settings)


def nls() -> Histories:
    """Young women's work and wages, in up to 15 years each."""
    rows = _read("nls", "nlswork").drop(columns="rownames")
    for name in ["race", "ind_code", "occ_code"]:  # as text, so that no tool takes them for amounts
        rows[name] = rows[name].map("code {:g}".format, na_action="ignore")
    settings = {
        "entity_key": "idcode",
        "order_by": "year",
        "protected": "race",
        "target": "ln_wage",
        "favourable": f"> {_MEDIAN_LN_WAGE}",
    }
    return Histories(rows, None, settings, constants=("birth_yr", "race", "grade", "collgrad"))


def borrowers(n_people: int, mean_payments: float, seed: int) -> Histories:
    """People and their payments. Only where they shop tells their sex, and it sways approval."""
    random = np.random.default_rng(seed)
    is_woman, (means, care) = random.random(n_people) < 0.5, random.normal(size=(2, n_people))
    counts = random.poisson(mean_payments * random.gamma(6, 1 / 6, n_people))
    owners = np.repeat(np.arange(n_people), counts)

    def chance(logits: np.ndarray) -> np.ndarray:
        return random.logistic(size=len(logits)) < logits

    def share(is_so: np.ndarray) -> np.ndarray:
        return (np.bincount(owners, is_so, n_people) + 0.25) / (counts + 1)

    is_proxy, is_late = chance(2.5 * is_woman[owners] - 2.5), chance(1.2 * care[owners] - 1.5)
    others = random.choice(["food", "fuel", "travel", "home"], len(owners), p=[0.4, 0.3, 0.1, 0.2])
    waits = pd.Series(random.geometric(mean_payments / 700, len(owners)))
    days = waits.groupby(owners).cumsum().to_numpy().astype("timedelta64[D]")
    payments = {
        "person_id": owners,
        "day": np.datetime64("2022-01-01") + days,
        "shop": np.where(is_proxy, "clothes", others),
        "amount": random.lognormal(3.5 + 0.3 * means[owners], 0.6).round(2),
        "late": np.where(is_late, "yes", "no"),
    }
    is_approved = chance(2.2 + 1.3 * means - 5 * share(is_late) - 4 * share(is_proxy))
    people = {
        "person_id": np.arange(n_people),
        "sex": np.where(is_woman, "female", "male"),
        "age": random.integers(20, 70, n_people),
        "region": random.choice(["north", "east", "south", "west"], n_people),
        "income": random.lognormal(10.4 + 0.4 * means, 0.15).round(-2),
        "approved": np.where(is_approved, "yes", "no"),
    }
    settings = {
        "entity_key": "person_id",
        "tables": {"payments": {"key": ["person_id"], "order_by": "day"}},
        "protected": "sex",
        "target": "approved",
        "favourable": ["yes"],
    }
    return Histories(pd.DataFrame(people), pd.DataFrame(payments), settings)


def _plain(column: pd.Series, real: pd.Series) -> pd.Series:
    """As floats, which for dates are days, or as the real categories, so that each has a share."""
    if real.dtype.kind == "M":
        return (column.astype("datetime64[s]") - pd.Timestamp(0)) / pd.Timedelta(days=1)
    if real.dtype.kind in "if":
        return column.astype(float)
    known = sorted(real.dropna().astype("str").unique())
    return column.astype("str").astype("category").cat.set_categories(known)


def _read(folder: str, name: str) -> pd.DataFrame:
    for path in (data_folder(folder) / folder).glob(f"{name}.csv*"):  # gzipped or not
        return pd.read_csv(path)
    raise SystemExit(f"{folder}/{name}.csv is not under FAIRRELEASE_DATA; see docs/benchmarks.md.")
