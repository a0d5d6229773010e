"""A store in an S3 bucket. Credentials and the endpoint come from the usual AWS settings."""

import base64
import hashlib
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import cache, cached_property
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import urlsplit

from botocore import exceptions
from botocore.config import Config
from botocore.loaders import Loader
from botocore.session import get_session

from fairrelease.decaf.errors import FairreleaseError, InputError
from fairrelease.errors import TransientError
from fairrelease.storage.lease import lease
from fairrelease.storage.store import Guard

_CLIENT = Config(
    connect_timeout=5,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Some S3-compatible stores reject boto3's checksums. All take the MD5 that `_put` sends.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)
_RETRY_STATUSES = {408, 409, 429}
_RETRY_CODES = {"RequestTimeout", "BadDigest", "KMS.ThrottlingException"}
# By what a refusal's code or text mentions. The first match counts.
_REMEDIES = {
    r"\bkms\b": "check that the bucket's KMS key is enabled, and that these credentials have "
    "kms:Decrypt and, to write, kms:GenerateDataKey on it",
    r"object ?lock|\bworm\b": "the bucket's Object Lock settings forbid this, so change them or "
    "use another bucket",
    r"Redirect|region": "set AWS_DEFAULT_REGION to the bucket's region",
    r"TimeTooSkewed": "set this machine's clock",
    r"Denied|Forbidden|Disabled|AccessKey|Signature|Token|Authoriz|^40[13]": "check the AWS "
    "credentials and the bucket policy",
    r"": "check the bucket's name and settings, and that AWS_ENDPOINT_URL is an S3 server",
}
_CONDITION_FAILED = {"PreconditionFailed", "NoSuchKey"}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)


class S3Store:
    """A `Store` under a prefix of a bucket. `swap` rests on S3's conditional writes."""

    def __init__(self, location: str, accept_unsafe: bool) -> None:
        self.location, self._accept_unsafe = location, accept_unsafe
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = prefix.strip("/") + "/" if prefix.strip("/") else ""
        with self._explained():
            self._client = _connect()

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

    def lock(self, on_wait: Callable[[], None]) -> AbstractContextManager[Guard]:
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
        # A bucket with Object Lock refuses any write that has no checksum.
        md5 = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        with self._explained():
            try:
                self._client.put_object(
                    **self._address(key), Body=data, ContentMD5=md5, **condition
                )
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
            if status >= 500 or status in _RETRY_STATUSES or code in _RETRY_CODES:
                raise TransientError(f"{self.location} answered {code}; try again.") from None
            said = f"{status} {code} {error.response['Error'].get('Message')}"
            remedy = next(text for sign, text in _REMEDIES.items() if re.search(sign, said, re.I))
            raise InputError(f"{self.location} answered {code}; {remedy}.") from None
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


@cache
def _loader() -> Loader:
    """Return the one loader of S3's description, which is slow to parse and holds no setting."""
    return get_session().get_component("data_loader")


def _connect() -> Any:
    """The endpoint is never shown, as it may hold a login."""
    try:
        session = get_session()
        session.register_component("data_loader", _loader())
        client = session.create_client("s3", config=_CLIENT)
        endpoint = urlsplit(client.meta.endpoint_url)
        if endpoint.scheme in ("http", "https") and endpoint.port != 0:
            return client
    except ValueError as error:
        if isinstance(error, exceptions.BotoCoreError):
            raise
    raise InputError(
        "The AWS settings cannot be used; check that AWS_ENDPOINT_URL, or whatever else sets the "
        "endpoint, starts with https:// or http://, as in https://minio.internal:9000."
    )
