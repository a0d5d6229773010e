"""Figures, codes and dates as real exports spell them."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from fairrelease import InputError
from fairrelease.config import Column, Source
from fairrelease.ingest.parsing.types import Reader
from fairrelease.ingest.readers.cells import untyped_field
from fairrelease.tables import to_frame


def read(cells, name="x", column=None, delimiter=",", **source):
    """The type and the values. A list is read as a text file's cells, an Arrow array as stored."""
    field = untyped_field(name, delimiter) if isinstance(cells, list) else (name, cells.type)
    table = pa.table([cells], schema=pa.schema([field]))
    raw, columns = to_frame(table), {name: Column(**column or {})}
    reading = Reader(raw, table.schema, Source(uri="t", **source), columns).choose(raw[name])
    return reading.type, pa.array(reading.parse(raw[name]), from_pandas=True).to_pylist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,234.56", "-$5.00", "$-7.00", "($8.50)", "$ (9.00)"], [1234.56, -5, -7, -8.5, -9]),
        (["$1,234", "$12"], [1234, 12]),
        (["$ -", "$-", "$3.50", "4"], [0, 0, 3.5, 4]),
        (["₹1,23,456.78", "₹ 900"], [123456.78, 900]),
        (["Rs. 1,200.50", "Rs. 7"], [1200.5, 7]),
        (["R$ 1.234,50", "R$ 2,00"], [1234.5, 2]),
        (["1.234,50\u00a0€", "-   €"], [1234.5, 0]),
        (["12.34%", "5 %", "0", "-1%"], [12.34, 5, 0, -1]),
        (["(123.45)", "7", "-"], [-123.45, 7, 0]),
        (["123.45-", "\u22127"], [-123.45, -7]),
        (["1\u00a0234,5", "12\u202f000", "3"], [1234.5, 12000, 3]),
        (["1'234.50", "1\u2019000"], [1234.5, 1000]),
        (["1.5", "#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "Err:502"], [1.5, *[None] * 5]),
        (["244.-", "1'250.\u2013", "12.50"], [244, 1250, 12.5]),
        (["55.932,-", ",5733"], [55932, 0.5733]),
        (["1e+05", "2.5E-1"], [100_000, 0.25]),
    ],
)
def test_a_dressed_number_is_a_number(cells, expected):
    assert read(cells) == ("numeric", expected)


def test_a_declared_number_loses_the_unit_that_all_have():
    assert read(["12.5 kg", "3kg"], column={"type": "numeric"}) == ("numeric", [12.5, 3])
    assert read(pa.array(["$1.50"]), column={"type": "numeric"}) == ("numeric", [1.5])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "€5"], "more than one unit"),
        (["50%", "0.5"], "more than one unit"),
        ([*(f"{n}.930" for n in range(1, 9)), "556"], "source.decimal"),
        ([*map(str, range(18, 65)), "65-"], "also text"),
        ([f"{n}{'-' * (n % 2)}" for n in range(60)], "end in a dash"),
        (["None", "1", "2"], "None among counts"),
        ([f"P{n % 11 + 1}M{n}D" for n in range(60)], "cannot be read"),
        (["1.234 €", "2 €"], "source.decimal"),
        (["250.1", "250.10", "401.9"], "differ only in final zeros"),
        ([f"{n * 1.7:.1f}k" for n in range(60)], "numbers with units"),
        ([f"CHF {n * 37}" for n in range(60)], "numbers with units"),
        ([f"{n * 37:09.2f}" for n in range(60)], "could identify people"),
        ([f"{n % 28 + 1} février {1990 + n}" for n in range(60)], "dates"),
        ([f"{1990 + n}年1月{n % 28 + 1}日" for n in range(60)], "dates"),
    ],
)
def test_figures_and_dates_are_never_replaced_unasked(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


@pytest.mark.parametrize(
    "spell",
    [
        "C{}".format,
        "INV-{:05}".format,
        "2023-{:06}".format,
        "{:08}Z".format,
        "+34 600 {:03}".format,
    ],
)
def test_identifiers_stay_identifiers(spell):
    assert read([spell(n * 7) for n in range(60)])[0] == "id"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["008.45", "250.1", "250.10"]),
        ("diag_1", ["250.1", "250.10"]),
        ("x", ["(1)", "(2)"]),
        ("x", ["250.00", "305.10", "311"]),
        ("x", ["1.1", "1.2", "2.10", "3.5"]),
        ("x", ["401.9", "272.4", "530.81", "300.00", "486"]),
        ("icd9", ["401.9", "311"]),
        ("DiagnosisCode", ["250.00", "305.10"]),
    ],
)
def test_codes_stay_text(name, cells):
    assert read(cells * 2, name) == ("categorical", cells * 2)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["7.50", "20.00", "0", "999"]),
        ("x", ["7.50", "20", "19.99"]),
        ("x", ["7.5", "20.0", "100", "0.25"]),
        ("x", ["0.500", "1.20", "12.0", "120", "1500"]),
        ("x", ["7.50", "20.00", "20"]),
        ("age_at_diagnosis", ["45.5", "60"]),
        ("tariff", ["0.10", "0.25"]),
    ],
)
def test_amounts_that_recur_in_any_style_stay_numbers(name, cells):
    assert read(cells * 3, name) == ("numeric", list(map(float, cells * 3)))


def test_amounts_may_differ_in_final_zeros():
    assert read(["1.50", *(f"{n}.5" for n in range(60))])[0] == "numeric"


@pytest.mark.parametrize(
    ("cells", "missing", "expected"),
    [
        (["-999.0", "-999.00", "-9.99e2", "3"], "-999", [None, None, None, 3]),
        (["-999", "3"], "-999.0", [None, 3]),
        (["-999,0", "3,5"], "-999", [None, 3.5]),
        (["($999.00)", "$3.00"], "-999", [None, 3]),
        (["-999.0", "a"], "-999", [None, "a"]),
        (["099", "99"], "99", ["099", None]),
        (["31/12/9999", "17/01/2020"], "9999-12-31", [None, dt.date(2020, 1, 17)]),
        (pa.array([-99.9, 2], pa.float32()), "-99.9", [None, 2]),
        (pa.array([Decimal("-999.00"), Decimal("2.00")]), "-999", [None, 2]),
        (pa.array([dt.date(1900, 1, 1), dt.date.max]), "1900-01-01", [None, dt.date.max]),
        (pa.array(["", " ", "a"]), [], [None, None, "a"]),
        (pa.array(["", "a"]).dictionary_encode(), [], [None, "a"]),
    ],
)
def test_missing_is_missing_however_it_is_spelt_or_stored(cells, missing, expected):
    assert read(cells, missing=missing)[1] == expected


DAYS = [dt.date(2019, 1, 1) + dt.timedelta(13 * n) for n in range(90)]


def spelt(spelling, days=DAYS):
    return [day.strftime(spelling) for day in days]


def serials(days=DAYS):
    return [(day - dt.date(1899, 12, 30)).days for day in days]


@pytest.mark.parametrize(
    "cells",
    [
        *map(spelt, ["%Y%m%d", "%Y%m%d.0", "%d%m%Y", "%m%d%Y", "%d%b%Y", "%d%b%y", "%d-%b-%y"]),
        *map(spelt, ["%m/%d/%y", "%d.%m.%y", "%y-%m-%d"]),
        [text.lower() for text in spelt("%d%b%Y")],
        [text.upper() for text in spelt("%d-%b-%y")],
        pa.array(map(int, spelt("%Y%m%d"))),
        pa.array(map(float, spelt("%d%m%Y"))),
        spelt("%Y-%m-%d", DAYS[:80]) + list(map(str, serials(DAYS[80:]))),
        spelt("%d/%m/%Y", DAYS[:40]) + spelt("%Y%m%d", DAYS[40:]),
    ],
    ids=lambda cells: f"{cells[1]} {cells[-1]}",
)
def test_dates_are_dates(cells):
    assert read(cells) == ("date", DAYS)


@pytest.mark.parametrize("spelling", ["%d%b%Y:%H:%M:%S", "%Y%m%d%H%M%S", "%m/%d/%y %H:%M"])
def test_times_of_day_are_kept(spelling):
    instants = [dt.datetime.combine(day, dt.time(15, 30)) for day in DAYS]
    assert read(spelt(spelling, instants)) == ("datetime", instants)


@pytest.mark.parametrize("name", ["x", "ApplicationDate"])
@pytest.mark.parametrize("cells", [pa.array(serials()), list(map(str, serials()))])
def test_a_workbooks_serial_numbers_are_asked_about(name, cells):
    with pytest.raises(InputError, match="may hold dates that were saved as numbers"):
        read(cells, name)
    assert read(cells, name, {"type": "date"}) == ("date", DAYS)
    assert read(cells, name, {"type": "numeric"}) == ("numeric", serials())


@pytest.mark.parametrize("spelling", ["%Y%m%d", "%Y-%m-%d"])
@pytest.mark.parametrize("none", ["0", "-1", "9999", "00000000", "99999999", "0000-00-00"])
def test_a_placeholder_among_dates_is_no_date(spelling, none):
    cells = [*spelt(spelling), none]
    with pytest.raises(InputError, match=rf'`x: {{missing: \["?{none}"?\]}}`'):
        read(cells)
    assert read(cells, column={"missing": none}) == ("date", [*DAYS, None])


def test_other_numbers_are_not_taken_for_dates():
    assert read(pa.array(range(38_000, 46_000, 100)), "salary")[0] == "numeric"
    assert read(pa.array(range(43_001, 45_000, 7)), "zip")[0] == "numeric"
    assert read(pa.array(range(20_000_000, 21_000_000, 997)), "turnover")[0] == "numeric"


def test_a_format_is_honoured_on_integers():
    cells = pa.array(map(int, spelt("%d%m%y")))
    assert read(cells, column={"format": "%d%m%y"}) == ("date", DAYS)


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    cells = [
        f"{day:%d/%m/%Y}"
        if day.day > 12
        else str(serials([dt.date(day.year, day.day, day.month)])[0])
        for day in DAYS
    ]
    with pytest.raises(InputError, match="spelt unlike the others"):
        read(cells)


def yearly(first, last):
    return [dt.date(year, 9, day) for year in range(first, last + 1) for day in (3, 18)]


NOW = dt.date.today().year


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("dob", yearly(1945, 2004)),
        ("dob", yearly(1940, 1962)),
        ("x", yearly(1960, 2015)),
        ("matures", yearly(NOW - 5, NOW + 25)),
    ],
)
@pytest.mark.parametrize("column", [{"format": "%m/%d/%y"}, {}])
def test_a_year_of_two_digits_gets_its_century(name, days, column):
    assert read(spelt("%m/%d/%y", days), name, column, day_first=False)[1] == days


@pytest.mark.parametrize(
    ("name", "days"), [("dob", yearly(NOW - 104, NOW - 20)), ("x", yearly(1945, 1965))]
)
def test_an_unclear_century_is_asked_about(name, days):
    with pytest.raises(InputError, match="set its `latest_year`"):
        read(spelt("%d-%b-%y", days), name)
    assert read(spelt("%d-%b-%y", days), name, {"latest_year": NOW - 20})[1] == days


@pytest.mark.parametrize("cells", [pa.array(map(int, spelt("%Y%m%d"))), spelt("%Y%m%d")])
def test_births_saved_as_numbers_keep_only_their_year(cells):
    assert read(cells, "birth_date")[0] == "year_only"
    assert read(pa.array(serials()), "dob", {"type": "year_only"}) == ("year_only", DAYS)


def test_decimals_are_narrowed_to_what_spark_reads():
    cells = pa.array([Decimal(1) / 3, Decimal(10**12), None], pa.decimal256(76, 38))
    assert read(cells)[1] == [Decimal("0." + "3" * 18), 10**12, None]


@pytest.mark.parametrize("marked", ["57.18 CR", "<57.18>", "\u25b257.18", "1.2K"])
def test_a_mark_on_only_some_numbers_is_not_left_out(marked):
    with pytest.raises(InputError, match="on only some"):
        read([marked, "24.11"], column={"type": "numeric"})


@pytest.mark.parametrize(
    ("cells", "spellings", "expected"),
    [
        (["1.0", "2.0"], {"1": "a", "2": "b"}, ["a", "b"]),
        (pa.array([True, False]), {"True": "y", "False": "n"}, ["y", "n"]),
        (["unk", "null", "a"], {"unk": "null"}, [None, "null", "a"]),
    ],
)
def test_a_map_finds_values_as_they_are_meant(cells, spellings, expected):
    assert read(cells, column={"map": spellings})[1] == expected


@pytest.mark.parametrize(
    ("cell", "spelling", "expected"),
    [
        ("21974", "days since 1960-01-01", dt.date(2020, 2, 29)),
        ("1582979400", "seconds since 1970-01-01", dt.datetime(2020, 2, 29, 12, 30)),
        (
            "29-02-2020 09.37 PM -05:00",
            "%d-%m-%Y %I.%M %p %z",
            dt.datetime(2020, 3, 1, 2, 37, tzinfo=dt.UTC),
        ),
    ],
)
def test_a_format_gives_the_start_of_a_count_and_keeps_a_zone(cell, spelling, expected):
    assert read([cell], column={"format": spelling})[1] == [expected]
