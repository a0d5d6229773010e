"""Fit one peer and sample from it. Each returns a sampler for every mode that it offers."""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

Samplers = dict[str, Callable[[int], pd.DataFrame]]


def tabular_argn(table: pd.DataFrame, seed: int, target: str, protected: str, **_: Any) -> Samplers:
    from mostlyai.engine import TabularARGN

    model = TabularARGN(random_state=seed, device="cpu", verbose=0)
    model.fit(table)
    samplers: Samplers = {"TabularARGN": model.sample}
    if protected:
        parity = {"target_column": target, "sensitive_columns": [protected]}
        samplers["TabularARGN, parity"] = partial(model.sample, fairness=parity)
    return samplers


def ctgan(table: pd.DataFrame, **_: Any) -> Samplers:
    from ctgan import CTGAN

    model = CTGAN(epochs=100 if len(table) > 10_000 else 1_000)  # an epoch is 500 rows a step
    model.fit(table, list(table.select_dtypes(object)))
    return {"CTGAN": model.sample}


def tab_fair_gan(
    table: pd.DataFrame, target: str, protected: str, favourable: str, **_: Any
) -> Samplers:
    """With the settings of its README, and more epochs on a small table."""
    from tabfairgan import TFG

    epochs = 200 if len(table) > 10_000 else 2_000
    fairness = {
        "fair_epochs": epochs // 4,
        "lamda": 0.5,
        "S": protected,
        "Y": target,
        "S_under": (table[target] == favourable).groupby(table[protected]).mean().idxmin(),
        "Y_desire": favourable,
    }
    model = TFG(table, epochs, batch_size=256, fairness_config=fairness)
    model.train()
    return {"TabFairGAN": model.generate_fake_df}


def tab_fair_gdt(table: pd.DataFrame, seed: int, target: str, protected: str, **_: Any) -> Samplers:
    """At its strongest setting for fairness."""
    from tabfairgdt import TABFAIRGDT

    kinds = {
        name: {"i": "int", "f": "float"}.get(own.dtype.kind, "category")
        for name, own in table.items()
    }
    model = TABFAIRGDT(
        protected_attribute=protected, target=target, dtype_map=kinds, seed=seed, parallel=False
    )
    model.fit(table.astype(kinds), lamda=1.0)
    return {"TabFairGDT, parity": lambda n_rows: model.generate(n_rows).astype(table.dtypes)}


def authors(
    table: pd.DataFrame, edges: list[list[str]], cut: list[list[str]], **_: Any
) -> Samplers:
    """The DECAF authors' package, on min-max codes. It is handed its graph, and times no search."""
    import pytorch_lightning

    from decaf import DECAF, DataModule

    values = {name: np.unique(column) for name, column in table.items()}
    highest = np.array([len(known) - 1 for known in values.values()])
    codes = (table.rank(method="dense").to_numpy() - 1) / highest
    place = table.columns.get_loc
    model = DECAF(len(values), dag_seed=[[place(a), place(b)] for a, b in edges])
    trainer = pytorch_lightning.Trainer(
        max_epochs=50 if len(table) > 10_000 else 250,
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, DataModule(codes.astype("float32"), batch_size=64))

    @torch.no_grad()
    def sample(cut: list[list[str]], n_rows: int) -> pd.DataFrame:
        parents = {place(b): [place(a) for a, child in cut if child == b] for _, b in cut}
        made = model.gen_synthetic(torch.zeros(n_rows, len(values)), parents).numpy()
        drawn = (made.clip(0, 1) * highest).round().astype(int)
        return pd.DataFrame({name: known[drawn[:, place(name)]] for name, known in values.items()})

    return {"Authors' DECAF": partial(sample, []), "Authors' DECAF, DP": partial(sample, cut)}


if __name__ == "__main__":
    fit, library = {
        "TabularARGN": (tabular_argn, "mostlyai.engine"),
        "CTGAN": (ctgan, "ctgan"),
        "TabFairGAN": (tab_fair_gan, "tabfairgan"),
        "TabFairGDT": (tab_fair_gdt, "tabfairgdt"),
        "authors": (authors, "decaf"),
    }[sys.argv[1]]
    import_module(library)  # before the clock starts
    request, rows = json.loads(sys.argv[2]), pd.read_parquet("table.parquet")
    torch.manual_seed(request["seed"])
    np.random.seed(request["seed"])
    start = time.perf_counter()
    samplers = fit(rows, **request)
    seconds = {"fit": time.perf_counter() - start}
    for name, sample in samplers.items():
        start = time.perf_counter()
        made = sample(request["n_rows"])
        seconds.setdefault("sample", time.perf_counter() - start)
        made.to_parquet(f"made/{name}.parquet")
    Path("answer.json").write_text(json.dumps(seconds))
