"""A table with a column of each type, cells that fit none, and the ways in which it is saved."""

import csv
import datetime as dt
import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd

from fairrelease.decaf.simulation import lending

TYPES = {
    "customer": "integer",
    "sex": "text",
    "credit_score": "integer",
    "fee": "float",
    "has_car": "boolean",
    "opened": "date",
    "approved": "text",
}
ODD_CELLS = [
    *(None, "", " ", "-", "(5)", "n/a", "MALE", "Yes", "ann@example.org", "é\u2028", "x" * 5_000),
    *('12"', '"', "a,b", "a\nb", "sex", "\0", "12.5", "1,5", "1e999999999", "9" * 5_000, "5 kg"),
    *("0001-01-01", "9999-12-31T23:59:59-12:00", "31/02/2024", "25:61", "P1Y", "٣"),
    *(0, -1, 10**18, 2**63 - 1, -(2**63), 10**40, 12.5, 1e19, -1e300, 5e-324, True),
    *(float("inf"), float("nan"), Decimal("1e30"), Decimal("sNaN"), b"\xff", [1], {"a": 1}),
    *(dt.date.max, dt.datetime.min, dt.time(1), dt.timedelta.max),
]
_SQL_TYPES = ["BIGINT", "TEXT", "INTEGER", "DECIMAL", "BOOLEAN", "DATE", "TEXT"]


def plain_rows(n_rows):
    random, table = np.random.default_rng(0), lending(n_rows, seed=0)
    table = table.assign(
        customer=table.index + 1,
        fee=random.integers(0, 100, n_rows).astype(float),
        has_car=random.random(n_rows) < 0.5,
        opened=[
            dt.date(2024, 1, 1) + dt.timedelta(int(n)) for n in random.integers(0, 365, n_rows)
        ],
    )
    return table[list(TYPES)].to_dict("records")


def with_odd_row(rows, seed):
    """Anywhere among them, one more person, of whose cells about half are odd."""
    random = np.random.default_rng(seed)
    odd = rows[0] | {"customer": 10**9}
    for name in odd:
        if random.random() < (0.2 if name in ("customer", "approved") else 0.6):
            odd[name] = ODD_CELLS[random.integers(len(ODD_CELLS))]
    at = random.choice([0, random.integers(len(rows)), len(rows)])
    return [*rows[:at], odd, *rows[at:]]


def as_csv(rows, folder):
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return {"source": str(folder / "rows.csv"), "types": TYPES}, None


def as_json_lines(rows, folder):
    (folder / "rows.jsonl").write_text("".join(json.dumps(r, default=str) + "\n" for r in rows))
    return {"source": str(folder / "rows.jsonl"), "types": TYPES}, None


def as_sqlite(rows, folder):
    def cell(value):
        is_small = isinstance(value, int) and abs(value) < 2**63
        return value if is_small or isinstance(value, float | bytes | None) else str(value)

    (path := folder / "rows.db").unlink(missing_ok=True)
    columns = ", ".join(map(" ".join, zip(TYPES, _SQL_TYPES, strict=True)))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE loans ({columns})")
        cells = ([*map(cell, row.values())] for row in rows)
        database.executemany("INSERT INTO loans VALUES (?, ?, ?, ?, ?, ?, ?)", cells)
    return {"source": {"uri": f"sqlite:///{path}", "query": "SELECT * FROM loans"}}, None


def as_objects(rows, folder):
    return {"source": "unread.csv", "types": TYPES}, pd.DataFrame(rows, dtype=object)
