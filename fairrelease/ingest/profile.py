"""Describe a table before any training: its columns, their likely roles, its bias and proxies."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.stats.contingency import crosstab, expected_freq

from fairrelease.auditing.results import MIN_SHOWN_PEOPLE
from fairrelease.config import Config, Source
from fairrelease.decaf.concealment.numbers import numbers_a_list
from fairrelease.decaf.concealment.people import HOUSEHOLD, Repeats
from fairrelease.decaf.concealment.personal import MANY
from fairrelease.decaf.concealment.screening import Withheld
from fairrelease.decaf.discovery.search import coarse_codes
from fairrelease.decaf.errors import InputError
from fairrelease.decaf.fairness.attributes import NO_FLAG, find_attributes, groupings
from fairrelease.decaf.histories.features import HistoryFeatures, is_extreme
from fairrelease.decaf.schema.columns import MAX_COLUMNS
from fairrelease.decaf.schema.roles import is_favourable
from fairrelease.decaf.schema.scales import primitive, primitive_table
from fairrelease.ingest.columns import for_model
from fairrelease.ingest.parsing.dates import Instants
from fairrelease.ingest.parsing.numbers import Numbers
from fairrelease.ingest.parsing.text import yaml_scalar
from fairrelease.ingest.parsing.types import Reader, Reading, is_named_as_id
from fairrelease.ingest.readers.cells import HEAD_LINES, MAX_FILE_COLUMNS, has_semicolons
from fairrelease.ingest.readers.fetch import is_delta_table, open_files
from fairrelease.ingest.readers.files import layout, lines_of, unpacked
from fairrelease.ingest.readers.raw import Spool, WantedColumns, read_raw
from fairrelease.ingest.requirements import screen
from fairrelease.ingest.snapshot import stored_as
from fairrelease.ingest.table import SourceTable

_SEXES = "(fe)?male|(wo)?m[ae]n"
_RACES = (
    "(non)?white|black|asian|caucasian|hispanic|latin[oax]|african|afam|indigenous|minority|"
    "immigrant"
)
# Likeliest first: a word in the name of such a column, and the groups that a flag is named for.
_PROTECTED = [
    ("sex|gender", _SEXES),
    ("race?|eth(nic.*)?|hisp", _RACES),
    ("religion", "christian|catholic|muslim|jewish|hindu"),
    ("disab.*", ""),
    ("nationality|citizen.*|native", ""),
    ("marital", "married"),
    ("age", ""),
]
_AFTER_A_GROUP = "american|flag|ind|dummy|applicant|borrower"  # unlike "collar" after "white"
_WHOLE_SET = 0.9  # of the rows have one of a one-hot set's flags

_BAD_NEWS = "default(ed)?|churn(ed)?|readmi.*|recid.*|fraud|reject(ed)?|den(y|ied)|attrition"
_OUTCOMES = (
    "target|label|outcome|result|decision|approved?|approval|accepted|admitted|hired|passed|"
    f"callback|survived|{_BAD_NEWS}"
)
_ALONE = "y|class|income|risk"  # name an outcome only if nothing else is in the name
_NO_OUTCOME = "missing|na|nan|null|(un)?known|imputed|prior|prev.*|past|ever|last|history"
_GOOD = r"y(es)?|t(rue)?|1(\.0)?|\+|good|approved?|accept(ed)?|pass(ed)?|hired|>.*"
_TIMES = "date|time(stamp)?|year|quarter|month|week|day|wave|round|visit|period|term|seq(uence)?"
_DATED = r"(19|20)\d\d(\D.*)?"  # such as 2013, or 2013-Q1
_MISTYPED = 0.02  # of the rows may be those of a person whose trait seems to change
_LONG_HEAD = 10 * HEAD_LINES

_CLEAR = 4  # standard errors
_LEAST_EFFECT = 0.03  # standardised
_DIP = 2.5  # standard errors by which a fifth of the rows may fall short of a lower fifth

_LEVELS = 10
_GROUP_ROWS = 10 * MIN_SHOWN_PEOPLE  # a smaller group's rate is mostly chance


@dataclass(frozen=True)
class ColumnProfile:
    """What `init` found out about one column."""

    name: str
    type: str | None  # None where the user must decide
    remark: str
    common: list[str]  # the values that many rows share, commonest first
    n_values: int
    median: float | None = None
    is_person: bool = False  # an identifier that repeats
    declaration: str = ""  # its value under `types`
    decimal: str | None = None  # the mark of its numbers, if that should be declared

    @property
    def words(self) -> list[str]:
        """The words of its name, in lower case."""
        return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", self.name)]

    def is_called(self, pattern: str) -> bool:
        """Whether a word of the column's name matches the pattern."""
        return any(re.fullmatch(pattern, word) for word in self.words)

    def is_flag_for(self, groups: str) -> bool:
        """Whether it has two values and is named for one of these groups, as `is_black` is."""
        words = [word for word in self.words if not re.fullmatch(_AFTER_A_GROUP, word)]
        return bool(self.n_values == 2 and words and re.fullmatch(groups, words[-1]))

    @property
    def is_time(self) -> bool:
        """Whether its type, its name or its values say when something happened."""
        is_dated = bool(self.common) and all(re.fullmatch(_DATED, value) for value in self.common)
        is_named = self.type != "id" and self.n_values > 2 and self.is_called(_TIMES)
        return self.type in ("date", "datetime") or is_dated or is_named

    @property
    def is_named_as_outcome(self) -> bool:
        """Whether its name says that it is an outcome, and not a note on one or an earlier one."""
        is_named = self.is_called(_OUTCOMES) or re.fullmatch(_ALONE, self.name.lower())
        return bool(is_named and not self.is_called(_NO_OUTCOME))


@dataclass(frozen=True)
class Profile:
    """What `init` found out about a table, from which it drafts a config."""

    n_rows: int
    names: list[str] | None  # made up, for a file without a header
    columns: list[ColumnProfile]
    notes: list[str]
    spool: Spool  # all its rows, as they were read
    sample: pd.DataFrame  # of those
    repeats: Repeats | None = None
    directions: dict[str, str] = field(default_factory=dict)  # for its `target`
    one_hot: list[list[str]] = field(default_factory=list)  # sets of flags that may be protected

    @property
    def is_too_wide(self) -> bool:
        """Whether the table has more columns than a release can."""
        return len(self.columns) > MAX_COLUMNS

    @property
    def problems(self) -> list[str]:
        """All that the user must settle before a run."""
        found = [column.remark for column in self.columns if column.type is None]
        if self.is_too_wide:
            found.append(f"A release has at most {MAX_COLUMNS} columns; list them under `keep`.")
        if not self.protected:
            found.append("No column looks protected; name one under `protected`.")
        if not self.target:
            found.append("No column is clearly the outcome; set `target` and `favourable`.")
        elif not self.favourable:
            found.append(f"Set `favourable` to the value of {self.target.name!r} that people want.")
        return found

    @property
    def decimal(self) -> str | None:
        """The decimal mark to declare, where a point would not be taken for granted."""
        return next((column.decimal for column in self.columns if column.decimal), None)

    @property
    def entity_key(self) -> list[str]:
        """The identifier to draft as `entity_key`, if one repeats.

        Other columns that mark people are not drafted: a run finds them again, and keeps their
        type.
        """
        found = self.repeats.key.names if self.repeats and not self.repeats.key.shared else []
        keys = [c.name for c in self.columns if [c.name] == found and c.type == "id"]
        return keys or [column.name for column in self.columns if column.is_person][:1]

    def order_by(self, key: list[str]) -> str | None:
        """The time that best tells apart the rows that share a key, if any does."""
        times = [c.name for c in self.columns if c.is_time and c.name not in key]
        times = [name for name in times if not (self.target and name == self.target.name)]
        ties = {name: self.sample.duplicated([*key, name]).sum() for name in times}
        best = min(ties, key=ties.__getitem__, default=None)
        return best if best and ties[best] < self.sample.duplicated(key).sum() else None

    @cached_property
    def protected(self) -> list[ColumnProfile]:
        """The columns that may be protected, likeliest first."""
        usable = [c for c in self.columns if c.type in ("categorical", "boolean", "numeric")]
        found = [c for c in usable if any(re.fullmatch(_SEXES, v.lower()) for v in c.common[:2])]
        for word, groups in _PROTECTED:
            found += [c for c in usable if c.is_called(word) or c.is_flag_for(groups)]
        return list({c.name: c for c in found if c.n_values > 1}.values())

    @property
    def attributes(self) -> list[list[str]]:
        """The names of those columns, with each one-hot flag in its whole set."""
        sets = {name: tuple(flags) for flags in self.one_hot for name in flags}
        found = dict.fromkeys(sets.get(c.name, (c.name,)) for c in self.protected)
        return list(map(list, found))

    @property
    def targets(self) -> list[ColumnProfile]:
        """The columns that may be the target, likeliest first: by name, then from the right."""
        taken = {name for names in self.attributes for name in names}
        few = [c for c in self.columns[::-1] if len(c.common) > 1 and c.n_values <= 5]
        few = [column for column in few if column.name not in taken]
        return sorted(few, key=lambda column: not column.is_named_as_outcome)

    @property
    def target(self) -> ColumnProfile | None:
        """The target, if it can be told.

        It can if only one column is named as an outcome, or if the last column is. Without a
        header, a last column of two values is taken to be one.
        """
        named = [column for column in self.targets if column.is_named_as_outcome]
        last = self.columns[-1]
        if last in named or (self.names and last in self.targets and last.n_values == 2):
            return last
        return named[0] if len(named) == 1 else None

    @property
    def favourable(self) -> str | None:
        """The target's value that people would want, if it can be told: no for `default`, say."""
        if not (target := self.target):
            return None
        affirming = [value for value in target.common if re.fullmatch(_GOOD, value.lower())]
        if affirming and target.is_called(_BAD_NEWS):
            return next((value for value in target.common if value not in affirming), None)
        return next(iter(affirming), None)


def profile(source: Source) -> Profile:
    """Read a table that has no config yet, and describe its columns and their likely roles."""
    names = None if source.query or is_delta_table(source.uri) else _names_if_headerless(source)
    source = source.model_copy(update={"names": names})
    raw = read_raw(source, WantedColumns(at_most=MAX_FILE_COLUMNS))
    spool, sample = raw.spool, raw.spool.sample()
    reader = Reader(sample, spool.schema, source, {})
    described = {n: _describe(reader, cells, spool.schema.field(n)) for n, cells in sample.items()}
    columns = [column for column, _ in described.values()]
    found = Profile(spool.n_rows, names, columns, list(raw.notes), spool, sample)
    rows = pd.DataFrame({name: cells for name, (column, cells) in described.items() if column.type})
    types = {column.name: column.type for column in found.columns if column.type}
    roles = [column.name for column in found.protected if column.n_values <= MANY]
    screened = screen(rows, for_model(rows, types, {}), types, protected=roles)
    columns = [_as_withheld(each, screened.withheld.get(each.name)) for each in found.columns]
    columns = [_as_key(each, rows, roles[:1]) for each in columns]
    found = replace(found, columns=columns, repeats=screened.repeats)
    found = replace(found, one_hot=list(_one_hot_sets(found, rows)))
    return replace(found, directions=_directions(found, rows))


def _one_hot_sets(found: Profile, rows: pd.DataFrame) -> Iterator[list[str]]:
    """Yield the sets of flags that have one which may be protected.

    A flag of any other name belongs only to a set that nearly everyone is in, since `male` and
    `pregnant` exclude each other too.
    """
    flags = rows[[c.name for c in found.columns if c.type and c.n_values == 2]]
    flags = flags.drop(
        columns=[c.name for c in found.targets if c.is_named_as_outcome], errors="ignore"
    )
    left = [column.name for column in found.protected if column.name in flags]
    while left:
        near = find_attributes(flags, left[:1], {}, {})[0].columns
        whole = find_attributes(flags[near], near, {}, {})[0]
        names = whole.protected
        if (whole.groups(flags) != NO_FLAG).mean() < _WHOLE_SET:
            names = [name for name in names if name in left]
        left = [name for name in left if name not in names]
        if len(names) > 1:
            yield [name for name in flags if name in names]


def _as_withheld(column: ColumnProfile, why: Withheld | None) -> ColumnProfile:
    if not why:
        return column
    remark = f"{why.reason}, so it gets fresh values"
    if not why.is_certain:
        remark = f"DECIDE: {remark}; if they are no secret, make it categorical"
    return replace(column, type="id", remark=remark, common=[])


def _as_key(column: ColumnProfile, rows: pd.DataFrame, traits: list[str]) -> ColumnProfile:
    """Take a number such as `id_student` to mark people, if rows that share it share a trait."""
    is_named = column.type == "numeric" and column.is_called("id(code|no|num(ber)?)?")
    if not (is_named and traits and column.n_values > MANY):
        return column
    repeated = rows[rows.duplicated(column.name, keep=False)].dropna(subset=column.name)
    differs = repeated.groupby(column.name)[traits[0]].transform("nunique") > 1
    if len(repeated) < MANY or differs.mean() > _MISTYPED:
        return column
    return replace(column, type="id", remark="it marks people", common=[], is_person=True)


def _directions(found: Profile, rows: pd.DataFrame) -> dict[str, str]:
    if not ((target := found.target) and found.favourable):
        return {}
    roles = [target.name, *next(iter(found.attributes), [])]
    numbers = [c.name for c in found.columns if c.type == "numeric" and c.name not in roles]
    known = rows.dropna(subset=target.name)
    labels = is_favourable(known[target.name], found.favourable)
    return clear_directions(known[numbers].astype(float), labels)


def _describe(reader: Reader, raw: pd.Series, stored: pa.Field) -> tuple[ColumnProfile, pd.Series]:
    """The profile, and the cells as they were read."""
    name, n_values = str(raw.name), raw.astype("str").nunique()
    try:
        reading = reader.choose(raw)
    except InputError as error:
        if is_named_as_id(raw) and n_values > MANY and not numbers_a_list(name):
            remark = "repeating values under such a name"
            is_person = len(raw) <= HOUSEHOLD * n_values  # or else the rows must show it
            return ColumnProfile(name, "id", remark, [], n_values, is_person=is_person), raw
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


def clear_directions(numbers: pd.DataFrame, labels: np.ndarray) -> dict[str, str]:
    """By column, "increasing" or "decreasing" where it clearly moves the favourable rate.

    It must point that way in a regression beside the other numbers, and over its whole range.
    """
    ranks = numbers.loc[:, numbers.nunique() > 1].rank(pct=True)
    if ranks.empty or not 0 < labels.mean() < 1:
        return {}
    inputs = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy()
    inverse = np.linalg.inv(inputs.T @ inputs + np.eye(inputs.shape[1]))
    effects = inverse @ inputs.T @ (labels - labels.mean()) / labels.std()
    is_clear = abs(effects) > np.maximum(_CLEAR * np.sqrt(inverse.diagonal()), _LEAST_EFFECT)
    return {
        name: "increasing" if effect > 0 else "decreasing"
        for name, effect in zip(ranks.columns[is_clear], effects[is_clear], strict=True)
        if _rises(ranks[name], labels if effect > 0 else ~labels)
    }


def _rises(ranks: pd.Series, labels: np.ndarray) -> bool:
    fifths = pd.Series(labels).groupby(np.ceil(5 * ranks.to_numpy()))
    rates, variances = fifths.mean().to_numpy(), labels.var() / fifths.size().to_numpy()
    dips = np.triu(rates[:, None] - rates) / np.sqrt(variances[:, None] + variances)
    return bool(rates[-1] > rates[0] and dips.max() < _DIP)


def declaration_of(reading: Reading) -> str:
    """A column's value under `types`, as YAML, that declares what was inferred of it."""
    kind, keys = reading.published, {}
    stored = stored_as(kind.value_type if pa.types.is_dictionary(kind) else kind)
    if isinstance(dates := reading.of_text, Instants):
        keys["format"] = dates.spelling.format if "%" in dates.spelling.format else None
        keys["latest_year"] = str(dates.spelling.latest_year or "")
        keys["timezone"] = dates.column.timezone or (dates.zone and "UTC")
    others = "".join(f", {key}: {yaml_scalar(value)}" for key, value in keys.items() if value)
    return f"{{type: {stored}{others}}}" if others else stored


def decimal_mark_of(reading: Reading, field: pa.Field) -> str | None:
    """The column's decimal mark, if `privacy` would not take it for granted."""
    if not isinstance(numbers := reading.of_text, Numbers):
        return None
    is_open = has_semicolons(field) and not numbers.is_whole
    return numbers.mark if is_open or numbers.mark == "," else None


def drafted_types(config: Config, frame: pd.DataFrame | None) -> tuple[dict[str, str], str | None]:
    """What `init` would draft under `types` for the columns it can read, and the decimal mark."""
    wanted = WantedColumns(
        [config.target, *config.protected], config.named_columns, config.kept_columns
    )
    types, mark = {}, None
    with suppress(InputError):
        spool = read_raw(config.source, wanted, frame).spool
        sample, fields = spool.sample(), spool.schema
        reader = Reader(sample, fields, config.source, config.columns)
        for name, cells in sample.items():
            with suppress(InputError):
                types[name] = declaration_of(reading := reader.choose(cells))
                mark = mark or decimal_mark_of(reading, fields.field(name))
    return types, mark


def bias(source: SourceTable) -> Iterator[str]:
    """For each attribute, a sentence on the widest gap in the source's favourable rate."""
    for name in (attribute.name for attribute in source.attributes):
        groups = source.groups.loc[name]
        large = groups[groups["rows"] >= min(_GROUP_ROWS, groups["rows"].nlargest(2).min())]
        rates = (large["favourable"] / large["rows"])[large["rows"] >= MIN_SHOWN_PEOPLE]
        if len(rates) > 1:
            yield (
                f"Bias by {name}: a gap of {rates.max() - rates.min():.3f} in the favourable rate, "
                f"between {rates.idxmax()} and {rates.idxmin()}."
            )


def proxies(config: Config, source: SourceTable) -> dict[str, pd.Series]:
    """For each attribute, every other column's Cramér's V with it, strongest first."""
    rows = primitive_table(source.modelled_rows).reset_index(drop=True)
    if source.histories and config.tables:
        sample = source.histories.sample.primitive
        joined = HistoryFeatures.fit(sample, []).beside(sample)
        rows = joined[[name for name in joined if not is_extreme(name)]]
    groups = {attribute.name: attribute.groups(rows) for attribute in source.attributes}
    rows = rows.drop(columns=[config.target, *config.protected]).assign(**groups)
    codes = pd.DataFrame(coarse_codes(rows, _LEVELS), columns=rows.columns)
    return {
        name: codes.drop(columns=name).apply(_association, other=codes[name]).nlargest(5)
        for name in groups
        if codes.shape[1] > 1
    }


def people_by_group(config: Config, source: SourceTable) -> pd.Series:
    """How many people each group has. With an entity key, only the sampled rows are counted."""
    if not source.entity_key:
        return source.groups["rows"]
    people = pd.Series(source.key.people(source.rows))
    roles, ways = primitive_table(source.rows[config.protected]), groupings(source.attributes)
    return pd.concat({way.name: people.groupby(way.groups(roles)).nunique() for way in ways})


def _association(codes: pd.Series, other: pd.Series) -> float:
    """Cramér's V, less what chance would give (Bergsma, 2013)."""
    counts = crosstab(codes, other).count
    expected, sides = expected_freq(counts), np.subtract(counts.shape, 1)
    excess = ((counts - expected) ** 2 / expected).sum() - sides.prod()
    return float(np.sqrt(max(excess, 0) / len(codes) / max(sides.min(), 1)))
