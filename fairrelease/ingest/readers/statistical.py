"""Read the files of Stata, SPSS and SAS, with each code replaced by its value label."""

import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairrelease.config import Source
from fairrelease.decaf.errors import InputError
from fairrelease.errors import SourceSettingError
from fairrelease.ingest.readers.cells import (
    BATCH_CELLS,
    require_width,
    text_column,
    untyped_field,
    with_labels,
)

STARTS = {
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]@\(#\)",
    "por": rb"(?s).{40}ASCII SPSS PORT FILE",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
"""How a file of each format begins, by the name that pyreadstat has for it."""

# A date is a number with a display format, and pyreadstat converts only the commonest of those.
_STATA = {"d": "D", "c": "ms", "C": "ms", "w": "W", "m": "M", "q": "3M", "h": "6M"}
_SPSS_DATES = r"([AEJS]?DATE|MOYR|QYR|WKYR)\d"
_SAS_DATES = r"DATE\d*\.?$|DDMMYY|MMDDYY|MMYY|YYMM|MONYY|YYMON|YYQ|W(ORD|EEK)DAT|JULIAN|[BE]8601DA"
_SAS_TIMESTAMPS = r"DATETIME|DATEAMPM|DTDATE|[BE]8601D[NTZ]"


def read_statistical(
    content: IO[bytes], kind: str, origin: str, source: Source
) -> Iterator[pa.Table]:
    """A file of one of these formats, in batches. It is held in memory while it is read.

    Text stays text. The other variables come untyped, as from CSV, since SPSS and SAS store
    integers as floats, and labels may cover only some of the numbers.
    """
    frame, about = _read(content, kind, origin, source)
    require_width(frame.shape[1], origin)
    stored, labels = about.readstat_variable_types, about.variable_value_labels
    for name, cells in frame.select_dtypes("number").items():
        frame[name] = _dated(cells, kind, about.original_variable_types.get(name) or "")
    schema = pa.schema(
        with_labels(
            pa.field(name, pa.string()) if stored[name] == "string" else untyped_field(name),
            labels.get(name, {}),
        )
        for name in frame
    )
    n_rows = BATCH_CELLS // max(len(schema), 1)
    for start in range(0, len(frame), n_rows):
        columns = [
            _as_text(cells, labels.get(name, {}), stored[name], source.decimal)
            for name, cells in frame.iloc[start : start + n_rows].items()
        ]
        yield pa.table(columns, schema=schema)


def _read(content: IO[bytes], kind: str, origin: str, source: Source) -> tuple[pd.DataFrame, Any]:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{origin} is a Stata, SPSS or SAS file; to read it, run "
            "`pip install 'fairrelease[stats]'`."
        ) from None
    is_told = source.encoding != "utf-8" and kind != "por"  # most files name their own
    options = {"encoding": source.encoding} if is_told else {}
    try:
        return getattr(pyreadstat, f"read_{kind}")(content, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError):
        raise SourceSettingError(
            f"{origin} is damaged, has an impossible date, or has text in another encoding",
            "export it again, or set `source.encoding` (such as cp1252).",
        ) from None


def _dated(numbers: pd.Series, kind: str, shown_as: str) -> pd.Series:
    """Numbers as the dates that their format shows. With any other format, they stay."""
    start, unit = "1960-01-01", None
    if kind == "dta" and (found := re.match(r"%-?(?:t([dcCwmqh])|(d))", shown_as)):
        unit = _STATA[found[1] or found[2]]
    elif kind in ("sav", "por") and re.match(_SPSS_DATES, shown_as):
        start, unit, numbers = "1582-10-14", "D", numbers // 86_400
    elif kind in ("sas7bdat", "xport") and re.match(f"{_SAS_TIMESTAMPS}|{_SAS_DATES}", shown_as):
        unit = "s" if re.match(_SAS_TIMESTAMPS, shown_as) else "D"
    if unit is None:
        return numbers
    counts = numbers.fillna(0).to_numpy("int64")
    if unit == "W":  # Stata's years have 52, of which the first starts on 1 January
        years = np.datetime64(start, "Y") + counts // 52
        moments = years.astype("M8[D]") + counts % 52 * 7
    else:
        moments = np.array(start, f"M8[{unit.lstrip('36')}]") + counts.astype(f"m8[{unit}]")
    values = moments.astype("M8[ms]" if unit in ("s", "ms") else "M8[D]").astype(object)
    return pd.Series(values, numbers.index, object).mask(numbers.isna())


def _as_text(
    cells: pd.Series, labels: Mapping[Any, str], stored: str, decimal: str | None
) -> pa.Array:
    """Each cell's label, or else its value. A single-precision 0.1 stays 0.1."""
    codes, values = pd.factorize(cells)
    is_single = stored == "float" and cells.dtype == float
    shown = values.to_numpy("float32") if is_single else values
    texts = text_column((labels.get(value) or value for value in shown), decimal)
    return texts.take(pa.array(codes, mask=codes < 0))
