"""Buckets as companies set them up, and what their refusals are taken to mean."""

import base64
import hashlib
import io
import ssl

import pytest
from botocore.awsrequest import AWSResponse
from clouds import refusal
from publishers import FIRST, SECOND, publish_table
from urllib3 import HTTPResponse

from fairrelease import InputError
from fairrelease.catalog.maintenance import revoke
from fairrelease.catalog.releases import Releases
from fairrelease.errors import TransientError
from fairrelease.storage import open_store


def test_a_bucket_with_object_lock_takes_releases(s3):
    s3.create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    s3.put_object_lock_configuration(
        Bucket="locked", ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    releases, sent = Releases("s3://locked/loans"), []
    releases.store._client.meta.events.register(
        "before-send.s3.PutObject", lambda request, **_: sent.append(request.headers)
    )
    with releases.store.lock(pytest.fail):
        publish_table(releases, "one", FIRST)
        publish_table(releases, "two", SECOND, day=2)
    assert revoke(releases, "two", "wrong") == releases.verify().release_id == "one"
    assert releases.paths("two") == set()
    # Not every test server insists on the header, as AWS does.
    assert all("Content-MD5" in headers for headers in sent)
    assert sent[0]["Content-MD5"] == base64.b64encode(hashlib.md5(b"").digest())


def answered_by(answer, location):
    """A store whose requests go nowhere. `answer` gives each one's status and body."""

    def reply(request, **_):
        status, body = answer(request)
        return AWSResponse(
            request.url, status, {"ETag": '"1"'}, HTTPResponse(body, preload_content=False)
        )

    store = open_store(location)
    store._client.meta.events.register("before-send.s3", reply)
    return store


def test_a_directory_bucket_gets_no_md5_and_is_listed_by_whole_folders():
    session = (
        b"<CreateSessionResult><Credentials><SessionToken>dummy</SessionToken>"
        b"<SecretAccessKey>dummy</SecretAccessKey><AccessKeyId>dummy</AccessKeyId>"
        b"<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"
    )
    item = "<Contents><Key>{}</Key><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
    items = "".join(map(item.format, ["in/a2", "in/b", "in/a1"]))
    sent = []

    def answer(request):
        sent.append(request)
        listing = f"<ListBucketResult>{items}</ListBucketResult>".encode()
        return 200, io.BytesIO(session if request.url.endswith("?session") else listing)

    store = answered_by(answer, "s3://lake--use1-az4--x-s3")
    assert list(store.listing("in/a")) == ["in/a1", "in/a2"]
    assert "prefix=in%2F&" in sent[-1].url
    store._put("key", b"data", None)
    assert "Content-MD5" not in sent[-1].headers
    assert "x-amz-checksum-crc32" in sent[-1].headers


def test_a_tls_fault_within_a_body_is_transient():
    class Garbled(io.BytesIO):
        def read(self, *_):
            raise ssl.SSLError("decryption failed or bad record mac")

    store = answered_by(lambda _: (200, Garbled()), "s3://lake")
    for read in [store.read, lambda key: store.download(key, io.BytesIO())]:
        with pytest.raises(TransientError, match=r"Cannot reach s3://lake \(SSLError\)"):
            read("key")


@pytest.mark.parametrize(
    ("status", "code", "text", "remedy"),
    [
        (403, "AccessDenied", "CANARY", "credentials and the bucket policy"),
        (403, "InvalidAccessKeyId", "CANARY", "credentials"),
        (400, "ExpiredToken", "CANARY", "credentials"),
        (403, "AccessDenied", "CANARY may not perform: kms:GenerateDataKey", "kms:Decrypt"),
        (400, "KMS.DisabledException", "CANARY", "KMS key is enabled"),
        (400, "InvalidRequest", "CANARY is required with Object Lock parameters", "Object Lock"),
        (400, "InvalidRequest", "CANARY is WORM protected", "Object Lock"),
        (403, "RequestTimeTooSkewed", "CANARY", "clock"),
        (400, "InvalidArgument", "CANARY", "bucket's name and settings"),
    ],
)
def test_a_refusal_gets_its_own_remedy(status, code, text, remedy):
    body = refusal(status, code, text).body
    store = answered_by(lambda _: (status, io.BytesIO(body)), "s3://lake")
    with pytest.raises(InputError, match=f"answered {code}; .*{remedy}") as caught:
        store.swap("key", None, b"data")
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
@pytest.mark.parametrize(
    "endpoint",
    [
        "localhost:9000",
        "127.0.0.1",
        "//127.0.0.1:9000",
        "htp://127.0.0.1",
        "http://127.0.0.1:port",
        "http://me:[CANARY@127.0.0.1",
    ],
)
def test_a_malformed_endpoint_is_named_but_not_shown(monkeypatch, variable, endpoint):
    monkeypatch.setenv(variable, endpoint)
    with pytest.raises(InputError, match=r"AWS_ENDPOINT_URL.*starts with https://") as caught:
        open_store("s3://lake")
    assert "CANARY" not in str(caught.value)
