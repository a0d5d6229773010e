"""Whole releases of tables as people have them."""

import datetime as dt
import os
import signal
import sys
import threading
from contextlib import ExitStack
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client
from servers import eventually, free_port, process

import fairrelease
from fairrelease.core import generating
from fairrelease.core.catalog.releases import Releases
from fairrelease.flows.release import release

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]

QUICK = {"objective": "likelihood", "definitions": ["dp"], "gates": {"ftu": 0.1, "dp": 0.1}}


def messy(loans):
    random, n = np.random.default_rng(0), len(loans)
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D")
    gaps = random.random(n) < 0.1
    table = loans[["sex", "credit_score", "education", "approved"]].assign(
        sex=loans.sex.mask(random.random(n) < 0.02),
        education=pd.Categorical(loans.education, sorted(set(loans.education))[::-1], ordered=True),
        years=pd.factorize(loans.education)[0].astype("int8") + 9,
        start=start.date,
        end=(start + pd.to_timedelta(random.integers(1, 9, n), "D")).date,
        seen=(start + pd.to_timedelta(random.integers(0, 1_440, n), "min")).tz_localize(
            "Asia/Tokyo"
        ),
        clock=[dt.time(hour, 15) for hour in random.integers(8, 18, n)],
        wait=pd.to_timedelta(random.integers(0, 5_000, n), "s"),
        email=pd.Series([f"CANARY{row}@x.test" for row in range(n)]).mask(gaps),
        shop=random.choice([10_001, 20_002, 30_003], n),
        nothing=pd.Series(np.nan, range(n)),
    )
    table.loc[0, "start"] = dt.date(1871, 3, 4)
    odd = {
        "0": pd.array(2**53 + 1 + 2 * random.integers(0, 30, n), "Int64"),
        "a.b": pd.array(np.where(gaps, None, random.random(n) < 0.5), "boolean"),
        "net pay": [Decimal(int(cents)).scaleb(-2) for cents in random.integers(0, 10**6, n)],
        "âge": loans.age.astype("int64[pyarrow]"),
        "=1+1": random.choice(["NA", "None", "00501", "=2+2"], n),
        "<b>": random.random(n).astype("float32"),
    }
    return table.assign(**odd, doubled=[pay * 2 for pay in odd["net pay"]])


def test_the_same_schema_comes_out_and_rules_hold(write_config, loans, tmp_path, cli):
    real = messy(loans)
    real.to_parquet(tmp_path / "messy.parquet")
    config = write_config(
        source="messy.parquet",
        **QUICK,
        columns={"shop": {"type": "categorical"}},
        rules=["start < end", "doubled = 2 * `net pay`", "`âge` >= 20"],
    )
    state = release(str(config), release_id="one", return_state=True)
    assert state.name == "Completed", state.message

    folder = tmp_path / "releases/loans"
    part = folder / "releases/one/data/dp/part-00000.parquet"
    assert pq.read_schema(part) == pq.read_schema(tmp_path / "messy.parquet")
    made = fairrelease.read(folder, "dp")
    assert made.dtypes.equals(pd.read_parquet(tmp_path / "messy.parquet").dtypes)
    assert made.isna().mean().tolist() == pytest.approx(real.isna().mean().tolist(), abs=0.02)
    assert (made.email.isna() == made["a.b"].isna()).mean() > 0.98
    assert made.start.min() >= dt.date(2020, 1, 1)
    assert (made.start < made.end).all()
    assert (made.doubled == 2 * made["net pay"]).all()
    assert made["âge"].min() == 20
    for name in ["0", "=1+1", "shop", "clock"]:
        assert set(made[name]) == set(real[name])
    assert len(made[["education", "years"]].drop_duplicates()) == real.education.nunique()
    described = duckdb.execute("DESCRIBE SELECT * FROM read_parquet(?)", [str(part)]).fetchall()
    assert {"DATE", "TIME", "TIMESTAMP WITH TIME ZONE", "DECIMAL(6,2)"} <= {d[1] for d in described}

    report = (folder / "releases/one/report.html").read_text()
    assert ("<h3>&lt;b&gt;</h3>" in report, "<h3><b>" in report) == (True, False)
    assert "holds e-mail addresses" in report
    for path in folder.rglob("*.*"):
        assert b"CANARY" not in path.read_bytes()
    assert "1871-" not in report
    assert cli("pull", folder, "--definition", "dp", "--out", tmp_path / "out.csv")[0] == 0
    pulled = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert set(pulled["'=1+1"]) == {"NA", "None", "00501", "'=2+2"}
    assert set(pulled["0"].map(int)) == set(real["0"])


def test_nanoseconds_and_untyped_columns_become_what_spark_reads(write_tiny_config, tmp_path):
    config = write_tiny_config(source="odd.parquet")
    table = pd.read_csv(tmp_path / "tiny.csv")
    at = pd.to_datetime(10**18 + table.index * 10**9 + 1)
    table.assign(at=at, nothing=None).to_parquet(tmp_path / "odd.parquet")
    assert release(str(config), return_state=True).name == "Completed"
    schema = next(Releases(tmp_path / "releases/loans").parts("none")).schema
    assert schema.types[-2:] == [pa.timestamp("us"), pa.string()]


def test_dask_gives_the_same_bytes_though_a_worker_is_killed(write_config, tmp_path):
    port, small_parts = free_port(), tmp_path / "small_parts.py"
    small_parts.write_text(
        "from fairrelease.core import generating\ngenerating._PART_ROWS = 400\n"
        "import fairrelease.tasks.spread\n"
    )
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def files(name, **settings):
        config = write_config(name=name, **QUICK, **settings)
        state = release(str(config), return_state=True)
        assert state.name == "Completed", state.message
        return Releases(tmp_path / "releases" / name).verify().data_files

    with ExitStack() as held:
        held.enter_context(pytest.MonkeyPatch.context()).setattr(generating, "_PART_ROWS", 400)
        held.enter_context(process(*dask, "scheduler", "--port", port, *loopback))
        options = ["--nthreads", 1, "--no-nanny", "--preload", small_parts, *loopback]
        workers = [held.enter_context(process(*dask, "worker", address, *options)) for _ in "ab"]
        here = files("here")
        client = held.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        victim = next(a for a, pid in client.run(os.getpid).items() if pid == workers[0].pid)

        def kill_in_mid_run():
            eventually(lambda: client.has_what()[victim] and client.processing()[victim])
            workers[0].send_signal(signal.SIGKILL)

        killer = threading.Thread(target=kill_in_mid_run, daemon=True)
        killer.start()
        on_dask = files("spread", dask=address)
        assert workers[0].poll() == -signal.SIGKILL
    assert (len(on_dask), on_dask) == (20, here)
