"""A release's metadata in Croissant 1.0, which data catalogues and loaders read."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fairrelease.catalog.manifest import Manifest, folder_of
from fairrelease.locations import is_url
from fairrelease.reports.layout import joins
from fairrelease.reports.statements import promise
from fairrelease.reports.wording import guarantee_statements, limits, strength, withheld

_PARQUET = "application/x-parquet"
_TYPES = {
    "integer": "sc:Integer",
    "float": "sc:Float",
    "decimal": "sc:Float",
    "boolean": "sc:Boolean",
    "date": "sc:Date",
    "datetime": "sc:DateTime",
    "time": "sc:Time",
    # mlcroissant has no duration, and fails to cast one to any number or text. It hands on what
    # it reads only under a media type, so one follows the true type, and the field says why.
    "duration": ["sc:Duration", "sc:VideoObject"],
}
_DURATION = (
    "A duration, stored as a whole number of {unit}. It is no video: that type is listed only so "
    "that mlcroissant, which knows no durations, loads the value as it is."
)
_TERMS = """
    citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet
    format includes isLiveDataset jsonPath key md5 parentField path recordSet references regex
    repeated replace samplingRate separator source subField transform
"""
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
} | {term: f"cr:{term}" for term in _TERMS.split()}


def croissant(manifest: Manifest, place: str) -> str:
    """Make the file. Its paths are relative, so it holds wherever the release is copied.

    The specification requires a URL, a creator and a licence, so none is left out or made up.
    """
    config = manifest.config
    creator = config.get("creator") or f"The publisher of {manifest.name}, who is not named"
    privacy = [strength(manifest), *guarantee_statements(manifest)]
    parts = [
        {
            "@type": "cr:FileObject",
            "@id": file.path,
            "contentUrl": file.path,
            "contentSize": f"{file.size} B",
            "encodingFormat": _PARQUET,
            "sha256": file.sha256,
        }
        for file in manifest.data_files
    ]
    tables = [(name, table) for name in manifest.datasets for table in manifest.source.by_table]
    folders = [
        {
            "@type": "cr:FileSet",
            "@id": _file_set(definition, table),
            "encodingFormat": _PARQUET,
            "includes": f"{folder_of(definition, table)}/*.parquet",
        }
        for definition, table in tables
    ]
    fields = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": manifest.name,
        "description": config["description"]
        or f"Synthetic rows for predicting {config['target']}.",
        "license": config["license"] or "Not stated; ask the publisher before you share it.",
        "creator": {"@type": "sc:Organization", "name": creator},
        "url": config.get("url") or (place if is_url(place) else Path(place).absolute().as_uri()),
        "identifier": manifest.release_id,
        "version": f"{manifest.sequence}.0.0",
        "datePublished": manifest.created_at.isoformat(),
        "citeAs": f"{manifest.name}, release {manifest.release_id}, made with fairrelease",
        "rai:dataLimitations": limits(manifest),
        "rai:personalSensitiveInformation": [
            *filter(None, [withheld(manifest.source.withheld)]),
            *(f"{said.label}: {said.text}" for said in privacy if said),
        ],
        "distribution": parts + folders,
        "recordSet": [_record_set(manifest, definition, table) for definition, table in tables],
    }
    return json.dumps({key: value for key, value in fields.items() if value}, indent=1)


def _file_set(definition: str, table: str) -> str:
    return f"{folder_of(definition, table).removeprefix('data/')}-parts"


def _id(definition: str, table: str, column: str | None = None) -> str:
    """The id of a record set, such as dp_payments, or of one of its fields."""
    record_set = definition + (table and f"_{table}")
    return record_set if column is None else f"{record_set}/{quote(column, safe='')}"


def _record_set(manifest: Manifest, definition: str, name: str) -> dict[str, Any]:
    table = manifest.source.by_table[name]
    fields = {
        column: {
            "@type": "cr:Field",
            "@id": _id(definition, name, column),
            "name": column,
            "dataType": _TYPES.get(kind, "sc:Text"),
            "source": {
                "fileSet": {"@id": _file_set(definition, name)},
                "extract": {"column": column},
            },
        }
        for column, kind in table.stored_as.items()
    }
    for column, unit in table.units.items():
        fields.get(column, {})["description"] = _DURATION.format(unit=unit)
    for column, theirs in table.key.items():
        # mlcroissant joins by one reference alone, so several would give it each row many times.
        other = _id(definition, table.parent, theirs)
        part = {"description": f"With the rest of its key, it refers to {other}."}
        fields[column] |= part if len(table.key) > 1 else {"references": {"field": {"@id": other}}}
    # The columns by which a child table refers to its rows are unique.
    keys = (child.key.values() for child in manifest.source.tables.values() if child.parent == name)
    key = [{"@id": _id(definition, name, column)} for column in next(keys, [])]
    about = promise(manifest.datasets[definition].audit), joins(manifest, name)
    return {
        "@type": "cr:RecordSet",
        "@id": _id(definition, name),
        "name": _id(definition, name),
        "description": " ".join(filter(None, about)),
        **({"key": key} if key else {}),
        "field": list(fields.values()),
    }
