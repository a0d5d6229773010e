"""Azure and Google: their settings, and a release that passes through both."""

import base64
import hmac
import json
import os
import sys
from urllib.parse import urlencode

import pytest
from clouds import AZURE_ACCOUNT, AZURE_KEY, Reply, refusal

import fairrelease
from fairrelease import InputError
from fairrelease.catalog.releases import Releases
from fairrelease.errors import TransientError
from fairrelease.storage import open_store

CONNECTION = "AZURE_STORAGE_CONNECTION_STRING"


def test_a_release_goes_from_one_cloud_to_another(
    azurite, new_place, write_tiny_config, tmp_path, release, one_gate, cli, caplog
):
    azure, google = new_place("az"), new_place("gs")
    open_store(azure).swap("in/loans.csv", None, (tmp_path / "tiny.csv").read_bytes())
    config = write_tiny_config(
        source=f"{azure}/in/*.csv", workspace=f"{azure}/private", destination=f"{google}/fair"
    )
    release(config, "one")
    assert cli("verify", f"{google}/fair/loans")[0] == 0
    assert len(fairrelease.read(f"{google}/fair/loans", definition="none")) == 1_500
    assert Releases(f"{google}/fair/loans").latest_id() == "one"

    written = [open_store(place) for place in [google, f"{azure}/private"]]
    texts = [caplog.text.encode(), *(s.read(key) for s in written for key in s.listing(""))]
    assert not any(secret in t for t in texts for secret in [b"dummysecret", AZURE_KEY.encode()])
    assert not (tmp_path / ".fairrelease").exists()


@pytest.mark.parametrize(("place", "extra"), [("az://lake", "azure"), ("gs://lake", "gcs")])
def test_a_missing_extra_gives_its_install_command(monkeypatch, place, extra):
    monkeypatch.setitem(sys.modules, "obstore", None)
    with pytest.raises(InputError, match=rf"pip install 'fairrelease\[{extra}\]'"):
        open_store(place)


def signature(container, rights):
    """A shared access signature for one of the emulator's containers."""
    fields = {"sp": rights, "se": "2999-01-01T00:00:00Z", "sv": "2019-12-12", "sr": "c"}
    text = "{sp}\n\n{se}\n/blob/{}/{}\n\n\n\n{sv}\n{sr}\n\n\n\n\n\n"
    signed = text.format(AZURE_ACCOUNT, container, **fields).encode()
    digest = hmac.digest(base64.b64decode(AZURE_KEY), signed, "sha256")
    return urlencode(fields | {"sig": base64.b64encode(digest)})


@pytest.fixture
def container_with(azurite, new_place, monkeypatch):
    """Open a container with the variables of Azure's own tools: a key, or some signed rights."""
    place, endpoint = new_place("az"), os.environ[CONNECTION].partition("BlobEndpoint=")[2]

    def container_with(rights):
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT", AZURE_ACCOUNT)
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", endpoint)
        if rights == "key":
            monkeypatch.setenv("AZURE_STORAGE_KEY", AZURE_KEY)
        else:
            token = signature(place.removeprefix("az://"), rights)
            monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", f"?{token}")
        monkeypatch.delenv(CONNECTION)
        return open_store(place)

    return container_with


@pytest.mark.parametrize("rights", ["key", "rcwdl"])
def test_the_variables_of_azure_s_own_tools_are_read(container_with, rights):
    store = container_with(rights)
    assert store.swap("key", None, b"one")
    assert store.swap("key", b"one", b"two")
    store.delete("key")
    assert store.listing("") == {}


def test_a_deletion_that_azure_refuses_within_its_batch_is_an_error(container_with):
    store = container_with("rcwl")
    assert store.swap("key", None, b"one")
    with pytest.raises(InputError, match=r"answered .*Storage Blob Data Contributor") as caught:
        store.delete("key")
    assert "sig=" not in str(caught.value)


@pytest.mark.parametrize(
    ("reply", "error"), [(None, TransientError), (Reply(400, {}, b"CANARY"), InputError)]
)
def test_a_failed_login_names_the_variables_of_the_credentials(relay_to, monkeypatch, reply, error):
    relay_to("az://lake").meddle = lambda _: reply
    endpoint = os.environ[CONNECTION].partition("BlobEndpoint=")[2]
    application = {
        CONNECTION: f"AccountName={AZURE_ACCOUNT};BlobEndpoint={endpoint}",
        "AZURE_CREDENTIAL_TYPE": "client_secret",
        "AZURE_AUTHORITY_HOST": endpoint,
    } | dict.fromkeys(["AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"], "CANARY")
    for setting in application.items():
        monkeypatch.setenv(*setting)
    with pytest.raises(error, match="AZURE_STORAGE_ACCOUNT and its credentials") as caught:
        open_store("az://lake").check()
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (
            "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=aw==;EndpointSuffix=b.invalid",
            {"account_name": "a", "account_key": "aw==", "endpoint": "https://a.blob.b.invalid"},
        ),
        (
            "BlobEndpoint=https://a.blob.b.invalid/; SharedAccessSignature=sv=1&sig=2;",
            {"account_name": "a", "sas_key": "sv=1&sig=2", "endpoint": "https://a.blob.b.invalid/"},
        ),
    ],
)
def test_a_connection_string_is_read_as_the_portal_writes_it(monkeypatch, text, settings):
    monkeypatch.setenv(CONNECTION, text)
    assert open_store("az://lake")._settings() == settings  # opening sends nothing


@pytest.mark.parametrize(
    ("place", "variable", "change", "advice"),
    [
        ("az://lake", CONNECTION, (AZURE_KEY, "CANARY!"), CONNECTION),
        ("az://lake", CONNECTION, ("http://", "me:CANARY@"), "starts with https://"),
        ("gs://lake", "GOOGLE_SERVICE_ACCOUNT_KEY", ("true", json.dumps("CANARY")), "GOOGLE_APP"),
    ],
)
def test_a_malformed_setting_is_named_but_not_shown(monkeypatch, place, variable, change, advice):
    monkeypatch.setenv(variable, os.environ[variable].replace(*change))
    with pytest.raises(InputError, match=advice) as caught:
        open_store(place)
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize(
    ("place", "status", "code", "remedy"),
    [
        ("az://lake", 409, "BlobImmutableDueToPolicy", "immutability policy"),
        ("gs://lake", 403, "RetentionPolicyNotMet", "retention policy"),
    ],
)
def test_a_locked_object_is_not_taken_for_a_lost_race(relay_to, place, status, code, remedy):
    relay_to(place).meddle = lambda _: refusal(status, code)
    with pytest.raises(InputError, match=f"answered {code}; .*{remedy}"):
        open_store(place).swap("key", None, b"data")
