"""Places as users write them: a path, or a URL such as s3://bucket/prefix."""

import glob
import os
import re
from pathlib import Path, PurePosixPath

from fairrelease.decaf.errors import InputError

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
"""For dataset names and release ids, which become parts of paths."""

BUCKET_SCHEMES = ("s3://", "az://", "gs://")
"""Amazon S3, Azure Blob Storage and Google Cloud Storage."""

_SECRET = r"((password|passwd|pwd|secret|token|key|signature|credential)\w*|\bsig)\s*="
_CONNECTION_STRING = re.compile(
    "|".join(
        [
            r"^(jdbc|odbc):|://",  # jdbc:postgresql://host, or a URL with a typo before it
            r"^(?![a-z]:[\\/])[^/]*:.*@",  # user:password@host, but not C:\me@work
            r"^\w+/[^/]+@(//|\(|[\w.-]+:\d{4})",  # Oracle's user/password@host:1521
            r"^[\w ]+=.*[;\s][\w ]+=",  # ODBC's and libpq's host=db user=me
            rf"^\s*(password|pwd)\s*=|[;\s?&,:][\w.-]*{_SECRET}",
        ]
    ),
    re.IGNORECASE | re.DOTALL,
)
_BUCKET_LOGIN = re.compile(
    rf"({'|'.join(BUCKET_SCHEMES)})([^/]*(:.*)?@|.*[?;&][\w.-]*{_SECRET})", re.IGNORECASE
)
_URL = re.compile(
    r"(?:[^/?#]*@)?(?P<host>\[[\da-fA-F:]+\]|[\w.-]*)(?P<port>:\d+)?(?P<path>/[^?#;]*)?"
)


def is_url(location: str) -> bool:
    """Whether a location is a URL. One that begins with a variable, such as ${DATABASE_URL}, is."""
    return re.match(r"[A-Za-z][A-Za-z0-9+_.-]+://|\$\{\w+\}", location) is not None


def is_bucket(location: str) -> bool:
    """Whether a location is in a cloud's bucket or, as Azure calls it, container."""
    return location.startswith(BUCKET_SCHEMES)


def has_secret(url: str) -> bool:
    """Whether a URL has a login, or a parameter such as a token."""
    return re.search(rf"://([^/]*@|[^/]*:.*@)|{_SECRET}", url, re.IGNORECASE) is not None


def real_location(location: str) -> str:
    """A location in one spelling, with links followed, so that two can be compared."""
    return location.rstrip("/") if is_url(location) else str(Path(location).resolve())


def is_inside(inner: str, outer: str) -> bool:
    """Whether one folder or URL is the other, or lies under it."""
    if is_url(inner) or is_url(outer):
        return PurePosixPath(inner).is_relative_to(outer)
    return Path(inner).resolve().is_relative_to(Path(outer).resolve())


def refuse_connection_string(location: str, folder: Path = Path()) -> None:
    """Raise `InputError` if a location looks like a connection string, or has a bucket's login.

    Taken for a path, it would be quoted in messages and become a folder's name.
    """
    if _BUCKET_LOGIN.match(location) or (not is_url(location) and _is_no_path(location, folder)):
        raise InputError(
            "This looks like a connection string, which may hold a password and so is not shown. "
            "A database can only be a source, with a `query` and a SQLAlchemy URL such as "
            "postgresql://user:${PASSWORD}@host/database. A bucket takes its keys from its "
            "cloud's usual variables. If it is a folder, create it first."
        )


def require_place(location: str, folder: Path = Path()) -> None:
    """Raise `InputError` unless files can be kept there."""
    refuse_connection_string(location, folder)
    if location.startswith("${"):
        raise InputError("Only a database's URL can use a ${VARIABLE}; write this place out.")
    if is_url(location) and not is_bucket(location):
        scheme = location.partition(":")[0]
        raise InputError(
            f"Cannot keep files at {scheme}://; give a folder, or an s3://, az:// or gs:// URL."
        )


def without_secrets(location: str) -> str:
    """A location fit for a message: a URL loses its login and its parameters."""
    if not is_url(location):
        is_safe = "@" not in location and not _CONNECTION_STRING.search(location)
        return location if is_safe else "(a place not shown, as it may hold a password)"
    if location.startswith("${"):
        variable, _, rest = location.partition("}")
        return variable + ("}..." if rest else "}")
    scheme, _, rest = location.partition("://")
    if is_bucket(location) and not _BUCKET_LOGIN.match(location):
        return location
    parts = _URL.match(rest)
    assert parts  # every part of it is optional
    shown = "".join(filter(None, parts.group("host", "port", "path")))
    # A password with / or ? in it leaves no telling where the host begins.
    is_unclear = ":" in re.split("[/?#]", rest)[0] and "@" in rest[parts.end("host") :]
    return f"{scheme}://" + ("..." if is_unclear or re.search(_SECRET, shown, re.I) else shown)


def _is_no_path(text: str, folder: Path) -> bool:
    """A path may look like a connection string, if the part that does is there under `folder`."""
    if not (found := _CONNECTION_STRING.search(text)):
        return False
    suspect = text[: found.end()] + text[found.end() :].partition("/")[0]
    pattern = os.path.expanduser(suspect).replace("[", "[[]")  # noqa: PTH111
    return not glob.glob(pattern, root_dir=folder)  # noqa: PTH207
