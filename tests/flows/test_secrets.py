import os
from pathlib import Path

import numpy as np
import pytest
from prefect.logging.handlers import APILogHandler
from servers import eventually

from fairrelease.catalog.releases import Releases
from fairrelease.decaf import Decaf

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]


def test_no_rare_value_and_no_secret_gets_out(cli, write_config, loans, bucket, tmp_path, caplog):
    table = loans[["sex", "sector", "income", "credit_score", "approved"]][:2_000]
    table = table.assign(email=[f"person{n}@example.org" for n in range(2_000)])
    rare = np.arange(len(table)) < 20  # so that both sides of the split have some
    for column in ["sex", "sector", "approved", "email"]:
        table.loc[rare, column] = [f"CANARY-{n}" for n in range(20)]
    table.loc[:3, "income"] = 987_654_321
    table.to_csv(tmp_path / "rare.csv", index=False)

    def run(**settings):
        places = {"source": "rare.csv", "destination": f"s3://{bucket}", "rows": 5_000}
        quick = {"objective": "likelihood", "definitions": ["none"]}
        return cli("run", write_config(**places | quick | settings))

    too_few = {"strict": True, "ftu": 0.1}  # 20 people cannot be judged that closely
    outcomes = [run(), run(definitions=["none", "ftu"], gates=too_few)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Decaf, "train", lambda *_, **__: float(table.sector[0]))
        outcomes.append(run(seed=1))
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummysecret-but-wrong")
        outcomes.append(run(seed=1))
    outcomes.append(cli("check", tmp_path / "config.yaml"))
    assert [code for code, *_ in outcomes[:3]] == [0, 3, 1]
    assert "(rare values)" in outcomes[1][2]

    def database():
        files = Path(os.environ["PREFECT_HOME"]).rglob("*")
        return b"".join(
            path.read_bytes() for path in files if path.is_file() and "ui" not in path.parts
        )

    APILogHandler().flush()
    eventually(lambda: str(next(tmp_path.rglob("errors/*"))).encode() in database())
    releases = Releases(f"s3://{bucket}/loans")
    everything = [
        *map(releases.store.read, releases.store.listing("")),
        *(path.read_bytes() for path in tmp_path.rglob("report.html")),
        releases.table("none").to_csv().encode(),
        f"{outcomes}{caplog.text}".encode(),
        database(),
    ]
    for secret in [b"CANARY", b"987654321", b"987,654,321", b"@example.org", b"dummysecret"]:
        assert not [index for index, text in enumerate(everything) if secret in text], secret
