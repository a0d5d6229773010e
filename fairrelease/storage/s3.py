"""A store in an S3 bucket. Credentials and the endpoint come from the usual AWS settings."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any

import urllib3
from botocore import exceptions
from botocore.config import Config
from botocore.loaders import Loader
from botocore.session import Session, get_session

from fairrelease.decaf.errors import InputError
from fairrelease.storage.bucket import (
    BucketStore,
    Condition,
    Outcome,
    content_type,
    folder_of,
    is_endpoint,
)

_CLIENT = Config(
    connect_timeout=5,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Some S3-compatible stores reject boto3's checksums. All take the MD5 that `_write` sends.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_OUTCOMES: dict[str, Outcome] = {
    "PreconditionFailed": "refused",
    "NoSuchKey": "refused",
    "NotImplemented": "unsupported",
}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.HTTPError,  # within a body, botocore lets a TLS fault through as it is
)


class S3Store(BucketStore):
    """A `BucketStore` on S3, or on a server that speaks its protocol."""

    _IF_ABSENT, _IF_STALE = {"IfNoneMatch": "*"}, {"IfMatch": '"0"'}
    _ENDPOINT_SETTING = "AWS_ENDPOINT_URL"
    _TRANSIENT = r"^(5\d\d|408|409|429|\d+ (RequestTimeout|BadDigest|KMS.ThrottlingException)) "
    _REMEDIES = {
        r"\bkms\b": "check that the bucket's KMS key is enabled, and that these credentials have "
        "kms:Decrypt and, to write, kms:GenerateDataKey on it",
        r"object ?lock|\bworm\b": "the bucket's Object Lock settings forbid this, so change them "
        "or use another bucket",
        r"Redirect|region": "set AWS_DEFAULT_REGION to the bucket's region",
        r"TimeTooSkewed": "set this machine's clock",
        r"Denied|Forbidden|Disabled|AccessKey|Signature|Token|Authoriz|^40[13]": "check the AWS "
        "credentials and the bucket policy",
        r"": "check the bucket's name and settings, and that AWS_ENDPOINT_URL is an S3 server",
    }

    def delta_options(self) -> dict[str, str]:
        """deltalake would find its own credentials, and follows no redirect to another region."""
        with self._explained():
            session, region = _session(), self._region()
            client = session.create_client("s3", region_name=region)
            keys = session.get_credentials().get_frozen_credentials()
        options = {
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            "aws_session_token": keys.token,
            "aws_region": region,
            "aws_endpoint_url": client.meta.endpoint_url,
            "aws_allow_http": "true",
        }
        return {name: value for name, value in options.items() if value}

    def _region(self) -> str:
        """The bucket's region, which S3 gives even to those whom it refuses."""
        try:
            reply = self._client.head_bucket(Bucket=self._bucket)
        except exceptions.ClientError as error:
            reply = error.response
            if reply["ResponseMetadata"]["HTTPStatusCode"] >= 500:
                raise
        region = reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
        return region or self._client.meta.region_name.replace("aws-global", "us-east-1")

    @property
    def _is_directory_bucket(self) -> bool:
        return self._bucket.endswith(("--x-s3", "--xa-s3"))

    def _connect(self) -> Any:
        try:
            client = _session().create_client("s3", config=_CLIENT)
            if is_endpoint(client.meta.endpoint_url):
                return client
        except ValueError as error:
            if isinstance(error, exceptions.BotoCoreError):
                raise
        raise self._bad_endpoint()

    def _open(self, path: str) -> tuple[Iterable[bytes], Condition] | None:
        try:
            reply = self._client.get_object(Bucket=self._bucket, Key=path)
        except self._client.exceptions.NoSuchKey:
            return None
        return reply["Body"].iter_chunks(2**20), {"IfMatch": reply["ETag"]}

    def _write(self, path: str, data: bytes, condition: Condition) -> Outcome:
        options = self._checksum(data) | {"ContentType": content_type(path)} | (condition or {})
        try:
            self._client.put_object(Bucket=self._bucket, Key=path, Body=data, **options)
        except exceptions.ClientError as error:
            if condition and (outcome := _OUTCOMES.get(error.response["Error"]["Code"])):
                return outcome
            raise
        return "written"

    def _checksum(self, data: bytes) -> dict[str, str]:
        """Object Lock refuses a write with no checksum, and a directory bucket one with an MD5."""
        if self._is_directory_bucket:
            return {"ChecksumAlgorithm": "CRC32"}
        md5 = hashlib.md5(data, usedforsecurity=False)
        return {"ContentMD5": base64.b64encode(md5.digest()).decode()}

    def _pages(self, prefix: str) -> Iterator[dict[str, datetime]]:
        prefix = folder_of(prefix) if self._is_directory_bucket else prefix
        paginator = self._client.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=self._bucket, Prefix=prefix):
            yield {item["Key"]: item["LastModified"] for item in page.get("Contents", [])}

    def _remove(self, path: str) -> None:
        self._client.delete_object(Bucket=self._bucket, Key=path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            said = error.response["Error"]
            raise self._refusal(status, said["Code"], said.get("Message", "")) from None
        except _NETWORK_ERRORS as error:
            raise self._unreachable(type(error).__name__) from None
        except exceptions.BotoCoreError as error:
            raise InputError(
                f"Cannot use {self.location} ({type(error).__name__}); check the bucket's name and "
                "the AWS variables, such as AWS_ACCESS_KEY_ID or AWS_PROFILE."
            ) from None


def _session() -> Session:
    session = get_session()
    session.register_component("data_loader", _loader())
    return session


@cache
def _loader() -> Loader:
    """Return the one loader of S3's description, which is slow to parse and holds no setting."""
    return get_session().get_component("data_loader")
