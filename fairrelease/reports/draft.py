"""A commented config, drafted from the profiles of its tables."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader

from fairrelease.decaf.histories.linked import MAIN
from fairrelease.ingest.keys import Link
from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.profile import Profile


def render_draft(
    name: str,
    sources: Mapping[str, Mapping[str, str]],
    profiles: Mapping[str, Profile],
    links: Mapping[str, Link],
) -> str:
    """Write the config that `init` drafts. The mappings are by table, and `links` lacks `MAIN`."""
    loader = PackageLoader(__package__)
    templates = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["scalar"] = yaml_scalar
    templates.filters["names"] = _names
    templates.filters["key"] = _key
    tables = {"sources": sources, "profiles": profiles, "links": links}
    main = {"source": sources[MAIN], "profile": profiles[MAIN]}
    return templates.get_template("config.yaml").render(name=name, **tables, **main)


def _names(names: list[str]) -> str:
    return ", ".join(map(yaml_scalar, names))


def _key(key: dict[str, str]) -> str:
    """A list if the parent's columns have the same names, and otherwise a mapping."""
    if list(key) == list(key.values()):
        return f"[{_names(list(key))}]"
    return "{" + ", ".join(f"{yaml_scalar(a)}: {yaml_scalar(b)}" for a, b in key.items()) + "}"
