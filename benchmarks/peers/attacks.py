"""Anonymeter's risks for a release, with held-out rows as its control."""

import json
import sys
from pathlib import Path

import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, SinglingOutEvaluator

_ATTACKS = 1_000


def risks(secrets: list[str]) -> dict[str, float]:
    table = pd.read_parquet("table.parquet")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), object))
    train, release, control = (
        table[table.side == side].drop(columns="side").reset_index(drop=True)
        for side in ["train", "release", "control"]
    )
    shared = {"ori": train, "syn": release, "control": control, "n_attacks": _ATTACKS}
    singling_out = SinglingOutEvaluator(**shared, seed=0).evaluate("multivariate")
    inferences = [
        InferenceEvaluator(
            **shared,
            aux_cols=list(train.columns.drop(secret)),
            secret=secret,
            regression=train[secret].dtype != object,
        ).evaluate(n_jobs=1)
        for secret in secrets
    ]
    return {
        "singling_out": float(singling_out.risk().value),
        "inference": max(float(attack.risk().value) for attack in inferences),
    }


if __name__ == "__main__":
    Path("answer.json").write_text(json.dumps(risks(**json.loads(sys.argv[2]))))
