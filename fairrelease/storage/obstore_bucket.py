"""The requests of a bucket that is reached through obstore, as Azure's and Google's are."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, ClassVar

from obstore.exceptions import BaseError

from fairrelease.decaf.errors import InputError
from fairrelease.errors import TransientError
from fairrelease.storage.bucket import (
    BucketStore,
    Condition,
    Outcome,
    content_type,
    folder_of,
    is_endpoint,
)

# obstore would give a whole transfer 30 seconds. Only an endpoint that says so uses plain HTTP.
_CLIENT = {"timeout": "12h", "read_timeout": "5min", "allow_http": True}
# The tries span more than the second for which Google refuses to rewrite an object.
_RETRIES = {"max_retries": 3, "backoff": {"init_backoff": timedelta(seconds=0.5)}}
_ERRORS = (BaseError, FileNotFoundError, ValueError)


class ObstoreBucket(BucketStore):
    """A `BucketStore` whose cloud gives obstore's class for it, and its settings."""

    _IF_ABSENT = "create"
    _CLIENT_TYPE: ClassVar[Any]
    _VARIABLES: ClassVar[str]  # those that give the credentials, for messages

    @abstractmethod
    def _settings(self) -> dict[str, str]:
        """What the environment says, by obstore's names. It reads its own variables as well."""

    def delta_options(self) -> dict[str, str]:
        return self._settings() | {"allow_http": "true"}

    def _connect(self) -> Any:
        settings = self._settings()
        if not all(is_endpoint(v) for k, v in settings.items() if k.endswith(("endpoint", "url"))):
            raise self._bad_endpoint()
        try:
            return self._CLIENT_TYPE(
                self._bucket, config=settings, client_options=_CLIENT, retry_config=_RETRIES
            )
        except _ERRORS:
            raise self._unusable() from None

    def _open(self, path: str) -> tuple[Iterable[bytes], Condition] | None:
        with self._unless_absent():
            reply = self._client.get(path)
            version = {name: reply.meta[name] for name in ("e_tag", "version")}
            return reply.stream(), {name: value for name, value in version.items() if value}
        return None

    def _write(self, path: str, data: bytes, condition: Condition) -> Outcome:
        try:
            mode, about = condition or "overwrite", {"Content-Type": content_type(path)}
            self._client.put(path, data, mode=mode, attributes=about, use_multipart=False)
        except _ERRORS as error:
            # obstore's own types would take any conflict, such as an immutable blob, for a race.
            status, code = _answer(error)
            if condition and (status == 412 or code in ("BlobAlreadyExists", "BlobNotFound")):
                return "refused"
            raise
        return "written"

    def _pages(self, prefix: str) -> Iterator[dict[str, datetime]]:
        for page in self._client.list(folder_of(prefix) or None, chunk_size=1000):
            yield {
                item["path"]: item["last_modified"]
                for item in page
                if item["path"].startswith(prefix) and (item["size"] or self._is_file(item["path"]))
            }

    def _is_file(self, path: str) -> bool:
        """Whether an empty object is more than a folder's marker, whose slash obstore drops."""
        return bool(self._open(path)) and not next(iter(self._client.list(path, chunk_size=1)), [])

    def _remove(self, path: str) -> None:
        with self._unless_absent():
            self._client.delete(path)

    @contextmanager
    def _unless_absent(self) -> Iterator[None]:
        """Leave the block quietly if an object is absent, but not if its bucket is."""
        try:
            yield
        except FileNotFoundError as error:
            if _answer(error)[1] in ("NoSuchBucket", "ContainerNotFound"):
                raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:  # a ValueError too
            raise
        except _ERRORS as error:
            status, code = _answer(error)
            if status:
                raise self._refusal(status, code, str(error)) from None
            if "token request" in str(error):  # with no credentials, it asks the machine for some
                raise TransientError(
                    f"Cannot log in to {self.location}; check the network, and {self._VARIABLES}."
                ) from None
            if re.search(r"HTTP error|error sending request|response body", str(error), re.I):
                raise self._unreachable(type(error).__name__) from None
            raise self._unusable() from None

    def _unusable(self) -> InputError:
        return InputError(f"Cannot use {self.location}; check its spelling, and {self._VARIABLES}.")


def _answer(error: Exception) -> tuple[int, str]:
    """The server's status, or 0, and its code. obstore gives them only within its message."""
    status = re.search(r"(?:status |\()code: (\d{3})", str(error))  # or within a batch
    code = re.search(r"<Code>(\w+)</Code>", str(error))
    return (int(status[1]), (code or status)[1]) if status else (0, "")
