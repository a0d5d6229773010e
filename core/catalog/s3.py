"""A store in an S3 bucket. Credentials and the endpoint come from the usual AWS settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import boto3
from botocore import exceptions
from botocore.config import Config

from fairrelease.core.errors import InputError, TransientError

_CLIENT = Config(
    connect_timeout=5,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Some S3-compatible stores reject boto3's checksums; manifests carry SHA-256 anyway.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_RETRY_STATUSES = {408, 409, 429}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)


class S3Store:
    def __init__(self, location: str) -> None:
        self.location = location
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        with self._explained():
            self._client = boto3.Session().client("s3", config=_CLIENT)

    def check(self) -> None:
        with self._explained():
            self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)

    def read(self, key: str) -> bytes | None:
        return self._get(key)[0]

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        condition = {"IfNoneMatch": "*"}
        if expected is not None:
            current, etag = self._get(key)
            if current != expected:
                return current == data
            condition = {"IfMatch": etag}
        with self._explained():
            try:
                self._client.put_object(**self._address(key), Body=data, **condition)
            except exceptions.ClientError as error:
                if error.response["Error"]["Code"] not in ("PreconditionFailed", "NoSuchKey"):
                    raise
                return self.read(key) == data  # the winner may be our own try, its reply lost
        return True

    def keys(self, prefix: str) -> list[str]:
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=self._prefix + prefix
        )
        with self._explained():
            found = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return sorted(key.removeprefix(self._prefix) for key in found)

    def delete(self, key: str) -> None:
        with self._explained():
            self._client.delete_object(**self._address(key))

    def _get(self, key: str) -> tuple[bytes | None, str]:
        with self._explained():
            try:
                reply = self._client.get_object(**self._address(key))
            except self._client.exceptions.NoSuchKey:
                return None, ""
            return reply["Body"].read(), reply["ETag"]

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn boto3's errors into ours, leaving out the server's text, which may quote a key."""
        try:
            yield
        except exceptions.ClientError as error:
            code = error.response["Error"]["Code"]
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            if code == "NoSuchBucket":
                raise InputError(
                    f"The bucket {self._bucket!r} does not exist; create it or correct its name."
                ) from None
            if status >= 500 or status in _RETRY_STATUSES or code == "RequestTimeout":
                raise TransientError(f"{self.location} answered {code}; try again.") from None
            raise InputError(
                f"{self.location} answered {code}; check the AWS credentials and the bucket policy."
            ) from None
        except _NETWORK_ERRORS as error:
            raise TransientError(
                f"Cannot reach {self.location} ({type(error).__name__}); check the network and "
                "AWS_ENDPOINT_URL."
            ) from None
        except exceptions.BotoCoreError as error:
            raise InputError(
                f"Cannot use {self.location} ({type(error).__name__}); check the bucket's name and "
                "the AWS variables, such as AWS_ACCESS_KEY_ID or AWS_PROFILE."
            ) from None
