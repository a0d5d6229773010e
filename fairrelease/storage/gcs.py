"""A store in a bucket of Google Cloud Storage, with credentials from the usual variables."""

import os

from obstore import store

from fairrelease.storage.obstore_bucket import ObstoreBucket

_SETTINGS = ["application_credentials", "service_account_key", "base_url"]


class GoogleStore(ObstoreBucket):
    """A `BucketStore` at gs://bucket/prefix. A version is an object's generation."""

    _CLIENT_TYPE = store.GCSStore
    _IF_STALE = {"version": "1"}
    _ENDPOINT_SETTING = "GOOGLE_BASE_URL"
    _VARIABLES = "GOOGLE_APPLICATION_CREDENTIALS, or whatever else gives the credentials"
    _REMEDIES = {
        r"retention|ObjectUnderActiveHold": "the bucket's retention policy or a hold forbids this, "
        "so change it or use another bucket",
        r"^40[13]|token request": f"check {_VARIABLES}, and that they have the role Storage Object "
        "User, or Viewer if they only read",
        r"": "check the bucket's name and settings",
    }

    def _settings(self) -> dict[str, str]:
        given = {name: os.getenv(f"GOOGLE_{name.upper()}") for name in _SETTINGS}
        return {name: value for name, value in given.items() if value}
