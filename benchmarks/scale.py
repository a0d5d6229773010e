"""Time and peak memory of whole releases through the command line, beside an earlier commit's."""

import argparse
import compileall
import json
import os
import subprocess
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

_ROOT = Path(__file__).parent.parent
_CHUNK_ROWS = 100_000
_LENDING = {"protected": "sex", "target": "approved", "favourable": "yes"}
_VERDICTS = {0: "published", 3: "blocked"}
CASES = {
    "demo": None,
    "adult": None,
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


def arguments_for(case: str, folder: Path) -> list[str]:
    """Write a case's source and config, and return the arguments that release it."""
    if case == "demo":
        return ["demo"]
    if shape := CASES[case]:
        source = folder / f"table.{shape[2]}"
        write_source(source, *shape[:2])
        settings = {"name": "simulated", "source": str(source), **_LENDING}
    else:
        unwanted = {"workspace", "tolerance", "definitions"}
        settings = config_of(case).model_dump(mode="json", exclude_defaults=True, exclude=unwanted)
        if case == "diabetes":
            settings["protected"] = ["gender"]  # which publishes without a tolerance
    (folder / "config.yaml").write_text(json.dumps(settings | {"destination": "releases"}))
    return ["run", "config.yaml"]


def measure(code: Path, arguments: list[str], folder: Path) -> dict[str, float | str]:
    """Release with the package in `code`, from an empty workspace and without a Prefect server."""
    with tempfile.TemporaryDirectory() as place:
        for path in folder.glob("config.yaml"):
            (Path(place) / path.name).write_bytes(path.read_bytes())
        settings = {"PYTHONPATH": str(code), "PREFECT_HOME": place, "PREFECT_API_URL": ""}
        command = [sys.executable, "-m", "fairrelease", *arguments]
        start, peak = time.perf_counter(), 0
        run = psutil.Popen(command, cwd=place, env=os.environ | settings, stdout=subprocess.DEVNULL)
        while run.poll() is None:
            peak = max(peak, _memory(run))
            time.sleep(0.1)
        seconds, verdict = time.perf_counter() - start, _VERDICTS.get(run.returncode, "failed")
    return {"seconds": seconds, "peak GB": peak / 1e9, "verdict": verdict}


def install(commit: str, folder: str) -> Path:
    """Install an earlier commit's package, whose folders need not be laid out as it is."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, f"git+{_ROOT.as_uri()}@{commit}"], check=True)
    return Path(folder)


def _memory(run: psutil.Process) -> int:
    try:
        return sum(process.memory_info().rss for process in [run, *run.children(recursive=True)])
    except psutil.NoSuchProcess:
        return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--beside", metavar="COMMIT")
    args, results = parser.parse_args(), []
    for package in (path.parent for path in _ROOT.glob("*/__init__.py")):
        compileall.compile_dir(package, quiet=1)  # as pip does for the earlier commit
    with tempfile.TemporaryDirectory() as installed:
        earlier = args.beside and install(args.beside, installed)
        for case in args.only:
            with tempfile.TemporaryDirectory() as folder:
                arguments = arguments_for(case, Path(folder))
                row = {"case": case, **measure(_ROOT, arguments, Path(folder))}
                if earlier:
                    theirs = measure(earlier, arguments, Path(folder))
                    row |= {f"earlier {name}": value for name, value in theirs.items()}
                    row["times as fast"] = theirs["seconds"] / row["seconds"]
            results.append(row)
            print(pd.DataFrame(results).round(2).to_string(index=False), flush=True)
