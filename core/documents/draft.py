"""A commented config, drafted from a table's profile."""

import json
import re

from jinja2 import Environment, PackageLoader

from fairrelease.core.sources.profile import ColumnProfile, Profile, favourable_value


def render_draft(name: str, source: dict[str, str], profile: Profile) -> str:
    templates = Environment(
        loader=PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters["scalar"] = _scalar
    return templates.get_template("config.yaml").render(
        name=name,
        source=source,
        profile=profile,
        protected=profile.protected,
        targets=profile.targets,
        favourable=profile.targets and favourable_value(profile.targets[0]),
        people=[column for column in profile.columns if column.is_person],
        candidates=_candidates,
    )


def _candidates(columns: list[ColumnProfile]) -> str:
    listed = ", ".join(_scalar(column.name) for column in columns)
    return listed and f" Other candidates: {listed}"


def _scalar(text: str) -> str:
    """Any text as one line of YAML that means just that text."""
    if re.fullmatch(r"\w[\w./-]*", text):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
