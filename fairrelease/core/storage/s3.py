"""A store in an S3 bucket. Credentials and the endpoint come from the usual AWS settings."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import cached_property
from http import HTTPStatus
from typing import IO

import boto3
from botocore import exceptions
from botocore.config import Config

from fairrelease.core.errors import FairreleaseError, InputError, TransientError
from fairrelease.core.storage.lease import lease

_CLIENT = Config(
    connect_timeout=5,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Some S3-compatible stores reject boto3's checksums; manifests carry SHA-256 anyway.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_RETRY_STATUSES = {408, 409, 429}
_CONDITION_FAILED = {"PreconditionFailed", "NoSuchKey"}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)


class S3Store:
    def __init__(self, location: str, accept_unsafe: bool) -> None:
        self.location, self._accept_unsafe = location, accept_unsafe
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        with self._explained():
            self._client = boto3.Session().client("s3", config=_CLIENT)

    def check(self) -> None:
        with self._explained():
            self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)

    def check_writes(self) -> None:
        if not self._honours_conditions and not self._accept_unsafe:
            raise InputError(
                f"{self.location} ignores conditional writes, so two writers at once could "
                "overwrite each other; use another store, or accept that risk with "
                "`accept_unsafe_store: true` or --accept-unsafe-store."
            )

    def read(self, key: str) -> bytes | None:
        return self._get(key)[0]

    def download(self, key: str, file: IO[bytes]) -> bool:
        """Like `read`, for an object that need not fit in memory. Say whether there is one."""
        with self._explained():
            try:
                reply = self._client.get_object(**self._address(key))
            except self._client.exceptions.NoSuchKey:
                return False
            file.writelines(reply["Body"].iter_chunks(2**20))
        return True

    def swap(self, key: str, expected: bytes | None, data: bytes) -> bool:
        self.check_writes()
        condition = {"IfNoneMatch": "*"}
        if expected is not None or not self._honours_conditions:
            current, etag = self._get(key)
            if current != expected:
                return current == data
            condition = {"IfMatch": etag} if self._honours_conditions else {}
        # The write that beat ours may be our own earlier try, whose reply was lost.
        return self._put(key, data, condition) is None or self.read(key) == data

    def listing(self, prefix: str) -> dict[str, datetime]:
        paginator = self._client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
        with self._explained():
            items = [item for page in pages for item in page.get("Contents", [])]
        times = {item["Key"].removeprefix(self._prefix): item["LastModified"] for item in items}
        return dict(sorted(times.items()))

    def delete(self, key: str) -> None:
        with self._explained():
            self._client.delete_object(**self._address(key))

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[None]:
        return lease(self, on_wait)

    @cached_property
    def _honours_conditions(self) -> bool:
        """Whether two writes that ought to be refused are."""
        key, doomed = f"probes/{uuid.uuid4().hex}", [{"IfNoneMatch": "*"}, {"IfMatch": '"0"'}]
        self._put(key, b"", {})
        try:
            return all(self._put(key, b"", condition) in _CONDITION_FAILED for condition in doomed)
        finally:
            with suppress(InputError):  # without the right to delete, `prune` clears up
                self.delete(key)

    def _put(self, key: str, data: bytes, condition: dict[str, str]) -> str | None:
        """None if it was written, and otherwise the code with which its condition was refused."""
        with self._explained():
            try:
                self._client.put_object(**self._address(key), Body=data, **condition)
            except exceptions.ClientError as error:
                code = error.response["Error"]["Code"]
                if not condition or code not in {*_CONDITION_FAILED, "NotImplemented"}:
                    raise
                return code
        return None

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
            if status == HTTPStatus.INSUFFICIENT_STORAGE:
                raise FairreleaseError(f"{self.location} is full; free some space.") from None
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
