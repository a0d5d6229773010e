"""The `iceberg` section: the catalogue in which a dataset's tables are kept."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from fairrelease import locations
from fairrelease.config.sections import SQLITE, Section, config_folder, short_for

# Any other property may be a secret.
_SHOWN = {"name", "type", "uri", "warehouse", "prefix", "glue.id", "glue.region", "s3.region"}
_SHOWN |= {"s3.endpoint", "scope", "oauth2-server-uri", "rest.sigv4-enabled", "rest.signing-name"}


def _as_text(properties: Any) -> Any:
    """pyiceberg takes every property as text, and true in lower case."""
    if not isinstance(properties, dict):
        return properties
    simple = (bool, int, float)
    return {k: str(v).lower() if isinstance(v, simple) else v for k, v in properties.items()}


def _beside_the_config(properties: dict[str, str], info: ValidationInfo) -> dict[str, str]:
    """A SQL catalogue's files are found from any working folder, as the config's others are."""
    folder, found = config_folder(info), dict(properties)
    uri, warehouse = properties.get("uri", ""), properties.get("warehouse", "")
    if uri.startswith(SQLITE) and not uri.endswith(":memory:"):
        found["uri"] = f"{SQLITE}{folder / uri.removeprefix(SQLITE)}"
    is_sql = properties.get("type") == "sql" or uri.startswith(("sqlite", "postgresql"))
    path = warehouse.removeprefix("file://")
    if is_sql and path and not locations.is_url(path):  # elsewhere, a warehouse may be a name
        found["warehouse"] = f"file://{folder / path}"
    return found


class Iceberg(Section):
    """pyiceberg's own properties, or the name of a catalogue in its config, and a namespace."""

    catalog: Annotated[
        dict[str, str],
        BeforeValidator(_as_text),
        BeforeValidator(short_for("name")),
        AfterValidator(_beside_the_config),
    ] = Field(repr=False)
    namespace: Annotated[str, Field(pattern=r"^[^.]+(\.[^.]+)*$")]

    @property
    def catalog_name(self) -> str | None:
        """The name under which pyiceberg's config and variables may give further properties."""
        return self.catalog.get("name")

    @property
    def properties(self) -> dict[str, str]:
        """The properties that are given here."""
        return {key: value for key, value in self.catalog.items() if key != "name"}

    @property
    def place(self) -> tuple[str | None, ...]:
        """What tells its tables from those of other settings."""
        return self.catalog_name, self.catalog.get("uri"), self.namespace

    def without_secrets(self) -> Self:
        """A copy that has only the properties which are known to hold no secret."""
        shown = {
            k: v for k, v in self.catalog.items() if k in _SHOWN and not locations.has_secret(v)
        }
        return self.model_copy(update={"catalog": shown})
