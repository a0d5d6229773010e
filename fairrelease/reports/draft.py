"""A commented config, drafted from a table's profile."""

from jinja2 import Environment, PackageLoader

from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.profile import ColumnProfile, Profile, favourable_value


def render_draft(name: str, source: dict[str, str], profile: Profile) -> str:
    """Write the config that `init` drafts."""
    loader = PackageLoader(__package__)
    templates = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    templates.filters["scalar"] = yaml_scalar
    return templates.get_template("config.yaml").render(
        name=name,
        source=source,
        profile=profile,
        protected=profile.protected,
        targets=profile.targets,
        favourable=profile.targets and favourable_value(profile.targets[0]),
        candidates=_candidates,
    )


def _candidates(columns: list[ColumnProfile]) -> str:
    listed = ", ".join(yaml_scalar(column.name) for column in columns)
    return listed and f" Other candidates: {listed}"
