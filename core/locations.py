"""Places as users write them: a path, or a URL such as s3://bucket/prefix."""

import re
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"
"""For dataset names and release ids, which become parts of paths."""


def is_url(location: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+]+://", location) is not None


def real_location(location: str) -> str:
    """The same for every spelling of one place."""
    return location.rstrip("/") if is_url(location) else str(Path(location).resolve())


def is_inside(inner: str, outer: str) -> bool:
    if is_url(inner) or is_url(outer):
        return PurePosixPath(inner).is_relative_to(outer)
    return Path(inner).resolve().is_relative_to(Path(outer).resolve())


def without_secrets(location: str) -> str:
    """A location fit for a message: a web address loses its password and its signature."""
    if not is_url(location) or location.startswith("s3://"):
        return location
    parts = urlsplit(location)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
