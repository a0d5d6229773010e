"""A release's metadata in Croissant 1.0, which data catalogues and loaders read."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fairrelease.catalog.manifest import Manifest
from fairrelease.locations import is_url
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
    folders = [
        {
            "@type": "cr:FileSet",
            "@id": f"{definition}-parts",
            "encodingFormat": _PARQUET,
            "includes": f"data/{definition}/*.parquet",
        }
        for definition in manifest.datasets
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
        "recordSet": [_record_set(manifest, definition) for definition in manifest.datasets],
    }
    return json.dumps({key: value for key, value in fields.items() if value}, indent=1)


def _record_set(manifest: Manifest, definition: str) -> dict[str, Any]:
    columns, units = manifest.source.stored_as.items(), manifest.source.units
    about = {name: {"description": _DURATION.format(unit=unit)} for name, unit in units.items()}
    return {
        "@type": "cr:RecordSet",
        "@id": definition,
        "name": definition,
        "description": promise(manifest.datasets[definition].audit),
        "field": [
            {
                "@type": "cr:Field",
                "@id": f"{definition}/{quote(name, safe='')}",
                "name": name,
                "dataType": _TYPES.get(kind, "sc:Text"),
                "source": {"fileSet": {"@id": f"{definition}-parts"}, "extract": {"column": name}},
                **about.get(name, {}),
            }
            for name, kind in columns
        ],
    }
