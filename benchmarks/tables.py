"""The public tables of the benchmarks, from the UCI Machine Learning Repository.

FAIRRELEASE_DATA names the folder that holds them; docs/benchmarks.md gives its layout and credits.
"""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from fairrelease.core.config import Config
from fairrelease.core.sources.table import modelled, read_source

_ADULT = """age workclass fnlwgt education education-num marital-status occupation relationship race
    sex capital-gain capital-loss hours-per-week native-country income"""
_GERMAN = """checking_status duration credit_history purpose credit_amount savings employment_since
    installment_rate personal_status_sex other_debtors residence_since property age
    other_installment_plans housing existing_credits job dependants telephone foreign_worker
    credit_risk"""
_DIABETES_CODES = (
    "admission_type_id discharge_disposition_id admission_source_id diag_1 diag_2 diag_3"
)

SETTINGS: dict[str, dict[str, Any]] = {
    "adult": {
        "source": {"uri": "adult/adult.data", "names": _ADULT.split()},
        "protected": "sex",
        "target": "income",
        "favourable": ">50K",
        "explanatory": ["education", "education-num", "occupation", "workclass", "hours-per-week"],
    },
    "bank": {
        "source": "bank/bank-full.csv",
        "protected": "marital",
        "target": "y",
        "favourable": "yes",
    },
    "diabetes": {
        "source": {"uri": "diabetes/diabetic_data.csv.gz", "missing": "?"},
        "protected": "race",
        "target": "readmitted",
        "favourable": ["NO", ">30"],
        "entity_key": "patient_nbr",
        "columns": {name: {"type": "categorical"} for name in _DIABETES_CODES.split()},
    },
    "german": {
        "source": {"uri": "german/german.data", "names": _GERMAN.split()},
        "protected": "age",
        "target": "credit_risk",
        "favourable": "1",
        "columns": {"age": {"cuts": [25]}},
    },
    "student": {
        "source": "student/student-por.csv",
        "protected": "sex",
        "target": "G3",
        "favourable": ">= 10",
    },
}


def config_of(name: str, **changes: Any) -> Config:
    if "FAIRRELEASE_DATA" not in os.environ:
        raise SystemExit("Set FAIRRELEASE_DATA to the folder of tables; see docs/benchmarks.md.")
    settings = {"name": name, "destination": "unused", **SETTINGS[name], **changes}
    return Config.model_validate(settings, context={"folder": Path(os.environ["FAIRRELEASE_DATA"])})


def load(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows: Adult's official split, or else four fifths drawn by the seed."""
    config = config_of(name)
    source = read_source(config)
    rows = source.rows[modelled(source.types)]
    if name == "adult":
        official = {"uri": "adult/adult.test", "names": _ADULT.split(), "skip_rows": 1}
        test = read_source(config_of(name, source=official, favourable=">50K.")).rows
        return rows, test.assign(income=test["income"].str.removesuffix("."))
    people = source.rows[config.entity_key[0]] if config.entity_key else rows.index.to_series()
    is_test = people.isin(people.drop_duplicates().sample(frac=0.2, random_state=seed))
    return rows[~is_test].reset_index(drop=True), rows[is_test].reset_index(drop=True)
