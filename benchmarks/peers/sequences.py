"""Fit TabularARGN's flat model to parents and its sequential one to their children, and sample."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from mostlyai.engine import TabularARGN

if __name__ == "__main__":
    settings = {"random_state": json.loads(sys.argv[2])["seed"], "device": "cpu"}
    parents, children = pd.read_parquet("table.parquet"), pd.read_parquet("children.parquet")
    start = time.process_time()
    flat = TabularARGN(**settings).fit(parents)
    sequential = TabularARGN(
        ctx_data=parents.assign(owner=range(len(parents))),
        ctx_primary_key="owner",
        tgt_context_key="owner",
        **settings,
    ).fit(children)
    seconds = time.process_time() - start
    made = flat.sample(len(parents))
    made.to_parquet("made/parents.parquet")
    made = sequential.sample(ctx_data=made.assign(owner=range(len(made))))
    made.astype({"owner": int}).to_parquet("made/children.parquet")
    Path("answer.json").write_text(json.dumps({"fit": seconds}))
