"""Describe a table that has no config yet, and guess which columns have which role."""

import re
from dataclasses import dataclass, field, replace
from itertools import islice

import pandas as pd
import pyarrow as pa

from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.config import Source
from fairrelease.decaf.concealment.labels import Withheld
from fairrelease.decaf.concealment.people import Repeats
from fairrelease.decaf.concealment.personal import MANY
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.schema.columns import MAX_COLUMNS
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.scales import primitive
from fairrelease.ingest.declarations import decimal_mark_of, declaration_of
from fairrelease.ingest.directions import clear_directions
from fairrelease.ingest.parsing.identifiers import is_named_as_id
from fairrelease.ingest.parsing.types import Reader
from fairrelease.ingest.people import screen
from fairrelease.ingest.readers.cells import HEAD_LINES, MAX_FILE_COLUMNS
from fairrelease.ingest.readers.delimited import layout
from fairrelease.ingest.readers.fetch import open_files
from fairrelease.ingest.readers.files import lines_of, unpacked
from fairrelease.ingest.readers.lakes import is_delta_table
from fairrelease.ingest.readers.raw import Wanted, open_raw
from fairrelease.ingest.table import for_model, raw_sample

_PROTECTED = [
    *("sex|gender", "race|ethnic.*", "religion", "disab.*", "nationality|citizen.*|native"),
    *("marital", "age"),
]
_SEXES = {"male", "female", "man", "woman", "men", "women"}
_TARGET = (
    "target|label|outcome|class|y|result|decision|approved?|accepted|admitted|hired|income"
    "|default(ed)?|risk|churn(ed)?|readmitted|passed|recid.*"
)
_GOOD = r"yes|true|1|\+|good|approved?|accept(ed)?|pass(ed)?|hired|>.*"
_BAD_NEWS = "default|churn|readmi|recid|fraud|reject|denied"
_LONG_HEAD = 10 * HEAD_LINES


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    type: str | None  # None where the user must decide
    remark: str
    common: list[str]  # the values that many rows share, commonest first
    n_values: int
    median: float | None = None
    is_person: bool = False  # an identifier that repeats
    declaration: str = ""  # its value under `types`
    decimal: str | None = None  # the mark of its numbers, if that should be declared

    def is_called(self, pattern: str) -> bool:
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+", self.name)
        return any(re.fullmatch(pattern, word.lower()) for word in words)


@dataclass(frozen=True)
class Profile:
    n_rows: int
    names: list[str] | None  # made up, for a file without a header
    columns: list[ColumnProfile]
    notes: list[str]
    repeats: Repeats | None = None
    directions: dict[str, str] = field(default_factory=dict)  # for the likeliest target

    @property
    def is_too_wide(self) -> bool:
        return len(self.columns) > MAX_COLUMNS

    @property
    def problems(self) -> list[str]:
        """All that the user must settle before a run."""
        found = [column.remark for column in self.columns if column.type is None]
        if self.is_too_wide:
            found.append(f"A release has at most {MAX_COLUMNS} columns; list them under `keep`.")
        if not self.protected:
            found.append("No column looks protected; name one under `protected`.")
        if not self.targets:
            found.append("No column looks like an outcome; set `target` and `favourable`.")
        return found

    @property
    def decimal(self) -> str | None:
        """The mark to declare, where a point would not be taken for granted."""
        return next((column.decimal for column in self.columns if column.decimal), None)

    @property
    def entity_key(self) -> list[str]:
        """An identifier. A run finds other columns that mark people again, and keeps their type."""
        found = self.repeats.key.names if self.repeats and not self.repeats.key.shared else []
        keys = [c.name for c in self.columns if [c.name] == found and c.type == "id"]
        return keys or [column.name for column in self.columns if column.is_person][:1]

    @property
    def protected(self) -> list[ColumnProfile]:
        """Candidates, likeliest first."""
        usable = [c for c in self.columns if c.type in ("categorical", "boolean", "numeric")]
        by_values = [c for c in usable if _SEXES & {value.lower() for value in c.common[:2]}]
        by_name = [c for pattern in _PROTECTED for c in usable if c.is_called(pattern)]
        return list({c.name: c for c in by_values + by_name if c.n_values > 1}.values())

    @property
    def targets(self) -> list[ColumnProfile]:
        """Candidates, likeliest first: by name, then from the right."""
        few = [c for c in self.columns[::-1] if len(c.common) > 1 and c.n_values <= 5]
        few = [column for column in few if column not in self.protected]
        return sorted(few, key=lambda column: not column.is_called(_TARGET))


def favourable_value(target: ColumnProfile) -> str:
    is_bad_news = bool(re.search(_BAD_NEWS, target.name.lower()))
    return max(target.common, key=lambda v: bool(re.fullmatch(_GOOD, v.lower())) != is_bad_news)


def profile(source: Source) -> Profile:
    names = None if source.query or is_delta_table(source.uri) else _names_if_headerless(source)
    source = source.model_copy(update={"names": names})
    with open_raw(source, Wanted(at_most=MAX_FILE_COLUMNS)) as raw:
        spool, sample = raw.spool, raw_sample(raw.spool)
    reader = Reader(sample, spool.schema, source, {})
    described = {n: _describe(reader, cells, spool.schema.field(n)) for n, cells in sample.items()}
    found = Profile(
        spool.n_rows, names, [column for column, _ in described.values()], list(raw.notes)
    )
    rows = pd.DataFrame({name: cells for name, (own, cells) in described.items() if own.type})
    types = {column.name: column.type for column in found.columns if column.type}
    roles = [column.name for column in found.protected if column.n_values <= MANY]
    screened = screen(rows, for_model(rows, types, {}), types, protected=roles)
    columns = [_as_withheld(each, screened.withheld.get(each.name)) for each in found.columns]
    found = replace(found, columns=columns, repeats=screened.repeats)
    return replace(found, directions=_directions(found, rows))


def _as_withheld(column: ColumnProfile, why: Withheld | None) -> ColumnProfile:
    if not why:
        return column
    remark = f"{why.reason}, so it gets fresh values"
    if not why.is_certain:
        remark = f"DECIDE: {remark}; if they are no secret, make it categorical"
    return replace(column, type="id", remark=remark, common=[])


def _directions(found: Profile, rows: pd.DataFrame) -> dict[str, str]:
    if not found.targets:
        return {}
    target, roles = found.targets[0], [*found.targets[:1], *found.protected[:1]]
    numbers = [own.name for own in found.columns if own.type == "numeric" and own not in roles]
    known = rows.dropna(subset=target.name)
    labels = is_favourable(known[target.name], favourable_value(target))
    return clear_directions(known[numbers].astype(float), labels)


def _describe(reader: Reader, raw: pd.Series, stored: pa.Field) -> tuple[ColumnProfile, pd.Series]:
    """The profile, and the cells as they were read."""
    name, n_values = str(raw.name), raw.astype("str").nunique()
    try:
        reading = reader.choose(raw)
    except InputError as error:
        if is_named_as_id(raw) and n_values > MANY:
            remark = "repeating values under such a name"
            return ColumnProfile(name, "id", remark, [], n_values, is_person=True), raw
        return ColumnProfile(name, None, str(error), [], n_values), raw
    column = primitive(reading.parse(raw))
    counts = column.value_counts()
    remark = f"{len(counts):,} values"
    if reading.holds:
        remark = f"{reading.holds}, so it {reading.treatment}"
    if column.hasnans:
        remark += f", {column.isna().mean():.1%} missing"
    return ColumnProfile(
        name,
        reading.type,
        remark,
        common=[]
        if reading.holds
        else list(map(str, counts.index[counts >= MIN_SHOWN_PEOPLE][:8])),
        n_values=len(counts),
        median=float(column.median()) if reading.type == "numeric" and len(counts) else None,
        declaration=declaration_of(reading),
        decimal=decimal_mark_of(reading, stored),
    ), column


def _names_if_headerless(source: Source) -> list[str] | None:
    """A first row is data if its cells turn up again in their own columns, or it has a fraction."""
    for file in open_files(source.uri):
        content, kind = unpacked(file)
        n_lines = _LONG_HEAD if kind == "delimited" else 0
        head = list(islice(lines_of(content, file.name, source), n_lines))
        rows = [[cell.strip() for cell in row] for _, row in layout(head, source, [])[1]]
        if len(rows) < 2:
            return None
        first, others = rows[0], pd.DataFrame([row for row in rows[1:] if row != rows[0]])
        again = sum(bool(cell) and cell in set(others.get(at, [])) for at, cell in enumerate(first))
        has_fractions = any(re.fullmatch(r"-?\d+\.\d+", cell) for cell in first)
        is_data = has_fractions or again >= max(2, len(first) / 4)
        return [f"column_{at + 1}" for at in range(len(first))] if is_data else None
    return None
