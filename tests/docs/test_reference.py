"""The manual names what the code has, and nothing else."""

import inspect
import re
from typing import get_args

import pytest
import typer
from manual import PAGES, ROOT, blocks, commands, text
from pydantic import BaseModel
from ruamel.yaml import YAML

import fairrelease
from fairrelease import decaf
from fairrelease.catalog.manifest import Manifest
from fairrelease.cli.app import app
from fairrelease.config import Column, ColumnType, Config, Source
from fairrelease.config.sections import Cut, Graph

COMMANDS = typer.main.get_command(app).commands
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def table_under(page, heading, header):
    """The cells of the first such table under a heading, by each name in a row's first cell."""
    table = text(page).partition(f"# {heading}\n")[2].partition(f"\n| {header} |")[2]
    rows = [line[2:-2].split(" |") for line in table.partition("\n\n")[0].splitlines()[2:]]
    return {name: row[1:] for row in rows for name in re.findall("`(.+?)`", row[0])}


def keys_of(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for key, field in annotation.model_fields.items():
            yield key
            yield from keys_of(field.annotation)
    for argument in get_args(annotation):
        yield from keys_of(argument)


@pytest.mark.parametrize(
    ("section", "page", "heading", "header"),
    [
        (Config, "config", "Config", "Key"),
        (Graph, "config", "Graph", "Key"),
        (Cut, "config", "Cut", "Key"),
        (Source, "sources", "Source", "Key"),
        (Column, "sources", "Columns", "Key"),
    ],
)
def test_each_table_of_keys_is_exactly_its_section(section, page, heading, header):
    assert set(table_under(page, heading, header)) == set(section.model_fields)


def test_every_nested_key_is_named():
    manual = text("config") + text("sources")
    assert [key for key in keys_of(Config) if not re.search(rf"`{key}`|\b{key}:", manual)] == []


@pytest.mark.parametrize(("section", "page"), [(Config, "config"), (Source, "sources")])
def test_stated_defaults_are_the_real_ones(section, page):
    for key, (stated, *_) in table_under(page, section.__name__, "Key").items():
        field = section.model_fields[key]
        assert field.is_required() == (stated.strip() == "required"), key
        if literal := re.fullmatch(" `(.+)`", stated):
            assert YAML(typ="safe").load(literal[1]) == field.default, key


def test_the_table_of_types_is_complete():
    assert set(table_under("sources", "Columns", "`type` | Inferred when")) == set(
        get_args(ColumnType)
    )


def test_the_manifest_is_described_field_by_field():
    described = set(table_under("reference", "The manifest", "Field"))
    stored = {*Manifest.model_fields, "verdict", "checksum"}
    assert described == stored - {"refusal"}  # which only a block has


def test_every_command_is_listed_with_exactly_its_options():
    usages = table_under("reference", "Commands", "Command")
    listed = {usage.split()[0]: set(re.findall(r"--[a-z-]+", usage)) for usage in usages}
    for name in ["rollback", "revoke", "prune"]:  # as the line under the table says
        listed[name].add("--accept-unsafe-store")
    assert listed == {
        name: {flag for each in command.params for flag in each.opts if flag.startswith("--")}
        for name, command in COMMANDS.items()
    }


def test_every_public_name_and_argument_is_listed():
    reference, model = text("reference"), decaf.Decaf
    quoted = set(re.findall(r"\w+", " ".join(re.findall("`([^`\n]+)`", reference))))
    assert {*fairrelease.__all__, *decaf.__all__} <= quoted
    assert "fairrelease.read(" in reference
    callables = [decaf.discover, decaf.Knowledge, decaf.Fairness, decaf.Surrogate, model]
    for function in [*callables, model.fit, model.sample, model.save, model.load]:
        (row,) = re.findall(rf"^\| [^|]*\b{function.__name__}\(.*", reference, re.MULTILINE)
        named = re.findall(r"`(\w+)[`=(]", row) + re.findall(r"\((\w+)\)`", row)
        assert set(inspect.signature(function).parameters) <= {"self", *named}


def test_every_config_in_the_manual_is_valid_and_changes_what_it_names(make_config):
    found = [block for page in PAGES for block in blocks(page.read_text(), "yaml")]
    assert len(found) > 5
    for settings in map(YAML(typ="base").load, found):
        assert make_config(**settings) != make_config(), settings


@each_page
def test_every_command_in_the_manual_parses_and_every_make_target_exists(page):
    for name, *arguments in commands(page.read_text(), "fairrelease"):
        COMMANDS[name].make_context(name, arguments)
    targets = re.findall(r"^([a-z]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:`|^)make ([a-z]+)", page.read_text(), re.MULTILINE)) <= set(targets)


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
