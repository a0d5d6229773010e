"""The bucket policies of the manual, as MinIO enforces them."""

import re
import shutil
from pathlib import Path

import boto3
import pandas as pd
import pytest
from publishers import FIRST, SECOND, publish_table, table_of

import fairrelease
from fairrelease.catalog.maintenance import prune, revoke, roll_back
from fairrelease.catalog.releases import Releases

pytestmark = pytest.mark.skipif(not shutil.which("minio"), reason="moto enforces no policy")

MANUAL = (Path(__file__).parents[2] / "docs/operations.md").read_text()


@pytest.fixture
def under_policy(bucket, monkeypatch):
    tokens = boto3.client("sts")

    def under_policy(sid, may_list=True):
        (policy,) = (p for p in re.findall(r"```json\n(.*?)```", MANUAL, re.S) if f'"{sid}"' in p)
        if not may_list:
            policy = policy.replace("s3:ListBucket", "s3:GetBucketLocation")
        granted = tokens.assume_role(
            RoleArn="arn:aws:iam::000000000000:role/test",
            RoleSessionName=sid,
            Policy=policy.replace(":lake", f":{bucket}"),
        )["Credentials"]
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", granted["AccessKeyId"])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", granted["SecretAccessKey"])
        monkeypatch.setenv("AWS_SESSION_TOKEN", granted["SessionToken"])
        return Releases(f"s3://{bucket}/fair/loans")

    return under_policy


def test_each_policy_allows_its_job_and_no_more(under_policy):
    owner = under_policy("Publish")
    for day, table in enumerate([SECOND, SECOND, FIRST, table_of(4)], start=1):
        publish_table(owner, f"r{day}", table, day=day)
    roll_back(owner, "r3")
    revoke(owner, "r4", "wrong")
    assert prune(owner, 2, None, dry_run=False).releases == ["r1"]
    owner.store.swap("releases/r2/data/none/part-00000.parquet", None, b"biased")
    owner.store.swap("releases/r2/data/dp-payments/part-00000.parquet", None, b"a child")

    reader = under_policy("Read")
    assert reader.verify().release_id == "r3"
    with pytest.raises(fairrelease.InputError, match="AccessDenied"):
        roll_back(reader, "r3")

    reader = under_policy("ReadDp")
    pd.testing.assert_frame_equal(reader.table("dp"), FIRST)
    pd.testing.assert_frame_equal(reader.table("dp", "r2"), SECOND)
    assert reader.store.read("releases/r2/data/dp-payments/part-00000.parquet") == b"a child"
    with pytest.raises(fairrelease.InputError, match="AccessDenied"):
        reader.store.read("releases/r2/data/none/part-00000.parquet")


def test_following_latest_needs_no_right_to_list(under_policy):
    owner = under_policy("Publish")
    for day, table in enumerate([FIRST, SECOND, SECOND], start=1):
        publish_table(owner, f"r{day}", table, day=day)
    revoke(owner, "r2", "wrong")
    reader = under_policy("ReadDp", may_list=False)
    with pytest.raises(fairrelease.InputError, match="AccessDenied"):
        reader.ids()
    pd.testing.assert_frame_equal(reader.table("dp"), FIRST)
