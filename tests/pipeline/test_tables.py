"""Whole releases of tables as people have them."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairrelease
from fairrelease.catalog.releases import Releases

pytestmark = pytest.mark.slow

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


def test_the_same_schema_comes_out_and_rules_hold(release, write_config, loans, tmp_path, cli):
    real = messy(loans)
    real.to_parquet(tmp_path / "messy.parquet")
    config = write_config(
        source="messy.parquet",
        **QUICK,
        columns={"shop": {"type": "categorical"}},
        rules=["start < end", "doubled = 2 * `net pay`", "`âge` >= 20"],
    )
    result = release(str(config), release_id="one")
    assert result.status == "published", result.message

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


def test_nanoseconds_and_untyped_columns_become_what_spark_reads(
    release, write_tiny_config, tmp_path
):
    config = write_tiny_config(source="odd.parquet")
    table = pd.read_csv(tmp_path / "tiny.csv")
    at = pd.to_datetime(10**18 + table.index * 10**9 + 1)
    table.assign(at=at, nothing=None).to_parquet(tmp_path / "odd.parquet")
    assert release(str(config)).status == "published"
    schema = next(Releases(tmp_path / "releases/loans").parts("none")).schema
    assert schema.types[-2:] == [pa.timestamp("us"), pa.string()]


def test_numbers_declared_categorical_gain_no_new_value(release, write_tiny_config, tmp_path):
    config = write_tiny_config(source="zips.parquet", columns={"zip": {"type": "categorical"}})
    zips = np.random.default_rng(0).choice(np.arange(10_000, 90_000, 2_000), 1_500)
    pd.read_csv(tmp_path / "tiny.csv").assign(zip=zips).to_parquet(tmp_path / "zips.parquet")
    assert release(config).status == "published"
    made = fairrelease.read(tmp_path / "releases/loans", definition="none")["zip"]
    assert made.dtype == zips.dtype
    assert set(made) <= set(zips)
