"""The report, the data card, and the summary for the Prefect UI. Users' text stays text in all."""

import re
import textwrap
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import jinja2
import networkx as nx
from markupsafe import Markup, escape

from fairrelease.catalog.manifest import Manifest
from fairrelease.decaf.fairness.definitions import DEFINITIONS
from fairrelease.reports import charts, figures, groups, statements, summary, wording
from fairrelease.reports.layout import layout

_TREND_RELEASES = 30
_BOX_LETTERS = 19
_MARKDOWN = re.compile(r"[\\`*\[\]<>|#~&$@]|\b_|_\b|:(?=//)|(?<=www)\.")


def render_report(
    manifest: Manifest,
    earlier: list[Manifest],
    *,
    is_release: bool = True,
    is_dry_run: bool = False,
    is_exact: bool = False,
) -> str:
    """Make one page that needs no network and runs no script. `earlier` is newest first.

    `is_exact` marks the owner's own report on a private release.
    """
    trend = [*reversed(earlier[: _TREND_RELEASES - 1]), manifest]
    graph = draw_graph(manifest) if is_release else ""
    is_public = bool(manifest.privacy or manifest.is_blurred)
    kind = {
        "is_release": is_release,
        "is_dry_run": is_dry_run,
        "is_exact": is_exact,
        "is_published": is_release and is_public and not (is_dry_run or manifest.problems),
    }
    return _render("report.html", manifest, trend=trend, graph=graph, **kind)


def render_notebook(manifest: Manifest, status: str, places: dict[str, str]) -> str:
    """Make the HTML that a notebook shows of a result."""
    return _render("notebook.html", manifest, status=status, places=places)


def render_card(manifest: Manifest, place: str) -> str:
    """Make a release's README. `place` is the path or URL of the release's folder."""
    home = place.removesuffix(f"/releases/{manifest.release_id}")
    return _render("card.md", manifest, home=home, scheme=urlsplit(place).scheme)


def render_summary(
    manifest: Manifest | None,
    verdict: str,
    place: str | None,
    report: str,
    *,
    message: str = "",
    warning: str = "",
    latest: str | None = None,
    is_earlier: bool = False,
) -> str:
    """Make the Markdown of a run's page in Prefect. Without a manifest, it has no figures.

    `place` is that of the run's own release, and `latest` that of the one that teams are pulling.
    `is_earlier` marks a manifest that another run made.
    """
    page = environment(is_markdown=True).get_template("summary.md")
    words = {"verdict": verdict, "message": message, "warning": warning}
    places = {"place": place, "report": report, "latest": latest}
    return page.render(manifest=manifest, is_earlier=is_earlier, **words, **places)


def draw_graph(manifest: Manifest) -> str:
    """Draw the columns from top to bottom as an SVG, each below its parents."""
    graph = nx.DiGraph((edge.parent, edge.child) for edge in manifest.graph)
    graph.add_nodes_from(manifest.split.histograms if manifest.split else [])
    graph.add_nodes_from(manifest.source.withheld)
    target = manifest.config["target"]
    order = nx.lexicographical_topological_sort(
        graph, lambda name: (name == target, name not in manifest.config["protected"])
    )
    cut = {edge for dataset in manifest.datasets.values() for edge in dataset.debiasing.cut_edges}
    boxes, top = {}, 4
    for name in order:
        lines = textwrap.wrap(name, _BOX_LETTERS) or [name]
        boxes[name] = {"lines": lines, "top": top, "bottom": (bottom := top + 10 + 16 * len(lines))}
        top = bottom + 8
    return _render("graph.svg", manifest, boxes=boxes, cut=cut) if boxes else ""


def _render(template: str, manifest: Manifest, **values: Any) -> str:
    page = environment(template.endswith(".md")).get_template(template)
    return page.render(manifest=manifest, config=manifest.config, **values)


@cache
def environment(is_markdown: bool) -> jinja2.Environment:
    """Return the templates, with users' text escaped for HTML or for Markdown."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=not is_markdown,
        finalize=_as_markdown if is_markdown else None,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {
        "figure": figures.figure,
        "interval": figures.interval,
        "rate": figures.rate,
        "thousands": "{:,}".format,
        "percent": "{:.1%}".format,
        "python": repr,
        "code": _with_code,
        "spelt_out": lambda rendered: Markup(wording.spelt_out(rendered)),
    }
    templates.globals |= {"wording": wording, "figures": figures, "statements": statements}
    templates.globals |= {"groups": groups, "summary": summary, "charts_of": charts.charts_of}
    templates.globals |= {"definitions": DEFINITIONS, "layout": layout}
    return templates


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _as_markdown(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(str(value).split()))
