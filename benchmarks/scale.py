"""Time and peak memory of whole releases, through the command line, on large and wide tables."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.tables import config_of
from fairrelease.decaf.simulation import lending

_CHUNK_ROWS = 100_000
_LENDING = {"protected": "sex", "target": "approved", "favourable": "yes"}
_VERDICTS = {0: "published", 3: "blocked"}
CASES = {
    "1m": (1_000_000, 20, "parquet"),
    "10m": (10_000_000, 20, "parquet"),
    "1m-csv": (1_000_000, 20, "csv"),
    "10m-csv": (10_000_000, 20, "csv"),
    "wide": (100_000, 200, "parquet"),
    "diabetes": None,
}


def simulated(first_row: int, n_columns: int) -> pd.DataFrame:
    """The lending table, with an identifier, a date, and a chain of further columns."""
    table, random = lending(_CHUNK_ROWS, seed=first_row), np.random.default_rng(first_row)
    days = np.datetime64("2020-01-01") + random.integers(0, 2_000, _CHUNK_ROWS)
    columns = {
        "loan_id": first_row + table.index,
        "day": pd.array(days.tolist(), "date32[pyarrow]"),
    }
    signal = (table["age"] - table["age"].mean()) / table["age"].std()
    for number in range(n_columns - table.shape[1] - len(columns)):
        signal = 0.7 * signal + 0.7 * random.normal(size=_CHUNK_ROWS)
        level = (signal * 3).round().astype(int)
        columns[f"x{number}"] = [signal.round(4), "c" + level.astype("str"), level + 20][number % 3]
    return pd.concat([table, pd.DataFrame(columns)], axis=1)


def write_source(path: Path, n_rows: int, n_columns: int) -> None:
    chunks = (simulated(start, n_columns) for start in range(0, n_rows, _CHUNK_ROWS))
    tables = (pa.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks)
    first = next(tables)
    kind = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with kind(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def measure(case: str, folder: Path) -> dict[str, float | str]:
    if shape := CASES[case]:
        source = folder / f"table.{shape[2]}"
        write_source(source, *shape[:2])
        settings = {"name": "simulated", "source": str(source), **_LENDING}
    else:
        settings = config_of(case).model_dump(
            mode="json", exclude_defaults=True, exclude={"workspace", "tolerance"}
        )
        settings["protected"] = ["gender"]  # which publishes without a tolerance
    (folder / "config.yaml").write_text(json.dumps(settings | {"destination": "releases"}))

    start, peak = time.perf_counter(), 0
    run = psutil.Popen([sys.executable, "-m", "fairrelease", "run", folder / "config.yaml"])
    while run.poll() is None:
        peak = max(peak, _memory(run))
        time.sleep(0.1)
    minutes, verdict = (time.perf_counter() - start) / 60, _VERDICTS.get(run.returncode, "failed")
    return {"case": case, "minutes": minutes, "peak GB": peak / 1e9, "verdict": verdict}


def _memory(run: psutil.Process) -> int:
    try:
        return sum(process.memory_info().rss for process in [run, *run.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    results = []
    for case in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(case, Path(folder)))
        print(pd.DataFrame(results).round(2).to_string(index=False), flush=True)
