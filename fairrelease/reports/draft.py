"""A commented config, drafted from a table's profile."""

from jinja2 import Environment, PackageLoader

from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.profile import Profile


def render_draft(name: str, source: dict[str, str], profile: Profile) -> str:
    """Write the config that `init` drafts."""
    loader = PackageLoader(__package__)
    templates = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["scalar"] = yaml_scalar
    templates.filters["names"] = _names
    return templates.get_template("config.yaml").render(name=name, source=source, profile=profile)


def _names(names: list[str]) -> str:
    return ", ".join(map(yaml_scalar, names))
