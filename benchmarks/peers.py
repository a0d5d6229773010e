"""Time one peer on a table, and print the seconds as JSON. Runs in the peers' own environment."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
import torch


def tabular_argn(table: pd.DataFrame, edges: list[list[str]], n_rows: int) -> dict[str, float]:
    from mostlyai.engine import TabularARGN

    start = time.perf_counter()
    model = TabularARGN(random_state=0, device="cpu", verbose=0)
    model.fit(table)
    fitted = time.perf_counter()
    model.sample(n_samples=n_rows)
    return {"fit": fitted - start, "sample": time.perf_counter() - fitted}


def authors(table: pd.DataFrame, edges: list[list[str]], n_rows: int) -> dict[str, float]:
    """The DECAF authors' package, on min-max codes. It is handed its graph, and times no search."""
    import pytorch_lightning

    from decaf import DECAF, DataModule

    codes = table.rank(method="dense")
    codes = (codes - codes.min()) / (codes.max() - codes.min())
    dag = [[table.columns.get_loc(name) for name in edge] for edge in edges]
    start = time.perf_counter()
    trainer = pytorch_lightning.Trainer(
        max_epochs=50,
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    data = DataModule(codes.to_numpy("float32"), batch_size=64)
    trainer.fit(DECAF(len(table.columns), dag_seed=dag), data)
    return {"fit": time.perf_counter() - start}


if __name__ == "__main__":
    request = json.load(sys.stdin)
    torch.set_num_threads(request["threads"])
    peer = {"TabularARGN": tabular_argn, "authors": authors}[request["peer"]]
    seconds = peer(pd.read_parquet(request["table"]), request["edges"], request["n_rows"])
    Path(request["result"]).write_text(json.dumps(seconds))
