"""A store in a container of Azure Blob Storage, with credentials from the usual variables."""

import os

from obstore import store

from fairrelease.storage.obstore_bucket import ObstoreBucket

# For each of obstore's settings: its name in a connection string, and its variables.
_SETTINGS = {
    "account_name": ("accountname", ["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]),
    "account_key": ("accountkey", ["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"]),
    "sas_key": ("sharedaccesssignature", ["AZURE_STORAGE_SAS_TOKEN"]),
    "endpoint": ("blobendpoint", ["AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"]),
}


class AzureStore(ObstoreBucket):
    """A `BucketStore` at az://container/prefix. A version is an ETag."""

    _CLIENT_TYPE = store.AzureStore
    _IF_STALE = {"e_tag": '"0x1"'}
    _ENDPOINT_SETTING = "AZURE_STORAGE_ENDPOINT"
    _VARIABLES = "AZURE_STORAGE_CONNECTION_STRING, or AZURE_STORAGE_ACCOUNT and its credentials"
    _REMEDIES = {
        r"Immutable": "the container's immutability policy forbids this, so change it or use "
        "another container",
        r"^40[13]|token request": f"check {_VARIABLES}, the account's firewall, and that they have "
        "the role Storage Blob Data Contributor, or Reader if they only read",
        r"": f"check the container's name and settings, and {_VARIABLES}",
    }

    def _settings(self) -> dict[str, str]:
        """obstore knows neither connection strings nor the variables of Azure's own tools."""
        given, settings = _connection_string(), {}
        for setting, (field, variables) in _SETTINGS.items():
            if value := next(filter(None, [given.get(field), *map(os.getenv, variables)]), None):
                settings[setting] = value.strip()
        return settings


def _connection_string() -> dict[str, str]:
    """Its fields, by their names in lower case, with whichever follow from the others."""
    text = os.getenv("AZURE_STORAGE_CONNECTION_STRING", "")
    pairs = (field.partition("=") for field in text.split(";"))
    given = {name.strip().lower(): value for name, _, value in pairs}
    if "accountname" in given and "endpointsuffix" in given:
        given.setdefault(
            "blobendpoint", f"https://{given['accountname']}.blob.{given['endpointsuffix']}"
        )
    if "blobendpoint" in given:  # one with a shared access signature names no account
        given.setdefault("accountname", given["blobendpoint"].partition("//")[2].partition(".")[0])
    return given
