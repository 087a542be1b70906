import csv
import gzip
import io

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from packing import make_zip

from evenhand.data.tables import delimited
from evenhand.data.tables.cells import parse_numbers, parse_timestamps
from evenhand.data.tables.table import parse_table, read_table
from evenhand.utils.errors import EvenhandError

HEADER = ("item", "Zoë", "Ben")
ROWS = [("Amélie", "5", "4"), ("007", None, "3")]
CLEAN = "item,Zoë,Ben\nAmélie,5,4\n007,,3\n"


def make_workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook_writer:
        for name, rows in sheets.items():
            sheet = workbook_writer.add_worksheet(name)
            for start_cell, row in rows.items():
                sheet.write_row(start_cell, row)
    return buffer.getvalue()


def make_parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


FRAME = pl.DataFrame(ROWS, HEADER, orient="row")
SHEET = {"B1": ["Films"], "B3": HEADER, "B4": ["Amélie", 5, 4], "B5": ["007", None, 3]}
FILES_BY_FORMAT = {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
    **{
        repr(separator): CLEAN.replace(",", separator)
        for separator in (";", "\t", "|", "::", " , ")
    },
    **{
        repr(line_ending): CLEAN.replace("\n", line_ending)
        for line_ending in ("\r\n", "\r", "\n\n", ",\n", "\n,,\n")
    },
    "title": "Film night\n" + CLEAN,
    "title with a comma": "Film night, March\n" + CLEAN,
    "padded titles": "Film night,,\nExported,today,\n,,\n" + CLEAN,
    "comment": "# made, at last, by hand\n" + CLEAN,
    "sep=": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted": '"item","Zoë","Ben"\n"Amélie","5","4"\n"007","","3"',
    "joined": CLEAN.replace("007", "item,Zoë,Ben\n007"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": make_zip({"a/t.csv": CLEAN, "a/README.txt": "x", "__MACOSX/a/._t.csv": "x"}),
    "xlsx": make_workbook(blank={}, films=SHEET),
    "zipped xlsx": make_zip({"t.xlsx": make_workbook(films=SHEET)}),
    "parquet": make_parquet(FRAME),
    "json lines": FRAME.write_ndjson(),
    "json": FRAME.write_json(),
}


def parse_content(content, **options):
    return parse_table(content.encode() if isinstance(content, str) else content, "t", **options)


@pytest.mark.parametrize("format_name", FILES_BY_FORMAT)
def test_parse_table_is_format_independent(format_name):
    table = parse_content(FILES_BY_FORMAT[format_name])
    assert (table.header, table.frame.rows()) == (HEADER, ROWS)
    assert len(table.notes) == (format_name == "cp1252")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("item,€5,ben,Up\nUp,2,1,4\nann,0,3,5\nŞule,5,5,4\n", "utf-8"),
        ("item,Œuvre\nWALL·E,2\n€5,0\n", "utf-8-sig"),
        ("item,Amélie,€5,“x”\n€5,3,5,3\nZoë,2,4,1\nDon’t,2,0,2\n", "cp1252"),
    ],
)
def test_parse_table_preserves_unusual_characters(text, encoding):
    table = parse_content(text.encode(encoding))
    assert [table.header, *table.frame.rows()] == [tuple(line.split(",")) for line in text.split()]


INVALID_FILES = {
    "t is empty": ["", " \n,,\n", make_workbook(blank={})],
    "no rows of data": ["a,b\n", make_parquet(FRAME.clear())],
    "line 4: 2 cells, where line 1 has 3": ['a,b,c\n"x\ny",1,2\nz,1\n'],
    "line 4: 3 cells, where line 1 has 2": ["user,item\na,x\nb,y\nc,Matrix, The\n"],
    "line 2: a quote does not end": ['a,b\n"x,1\ny,2\n'],
    "not a table|as text": [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"],
    "truncated": [FILES_BY_FORMAT["gzip"][:-9], FILES_BY_FORMAT["zip"][:-30]],
    "as Parquet": [FILES_BY_FORMAT["parquet"][:-9]],
    "as JSON Lines": ['{"a": 1}\n{"a": \n'],
    "nests more than 32": ['{"a":' * 500 + "1" + "}" * 500],
    "holds 'a.csv', 'b.csv'": [make_zip({"a.csv": CLEAN, "b.csv": CLEAN})],
    "nested in more than 2 archives": [gzip.compress(gzip.compress(FILES_BY_FORMAT["gzip"]))],
    "spans more than": [make_workbook(films={"A1": HEADER, "XFD1000000": [1]})],
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_parse_table_reports_cause_of_invalid_file(message):
    for content in INVALID_FILES[message]:
        with pytest.raises(EvenhandError, match=message):
            parse_content(content)


def test_read_table_rejects_invalid_source(tmp_path):
    for source in (tmp_path, tmp_path / "absent.csv", [1, 2]):
        with pytest.raises(EvenhandError, match="Cannot read"):
            read_table(source)


@pytest.mark.parametrize("format_name", ["gzip", "zip", "xlsx"])
def test_unpack_archive_enforces_size_limit(format_name):
    with pytest.raises(EvenhandError, match="unpacks to more than"):
        parse_content(FILES_BY_FORMAT[format_name], limit=20)


def test_unpack_archive_selects_least_nested_match():
    archive = make_zip({"deleted/ratings.csv": "a\n1", "ratings.csv": CLEAN, "watched.csv": "a\n1"})
    assert parse_content(archive, prefer=["ratings.*"]).header == HEADER


def test_check_nesting_ignores_brackets_in_strings():
    assert parse_content('{"a": "\\\\\\"' + "[" * 99 + '"}').frame.item() == '\\"' + "[" * 99


def test_workbook_reports_skipped_sheets_and_keeps_row_numbers():
    table = parse_content(make_workbook(films=SHEET, more=SHEET))
    assert table.notes == ("Read the sheet 'films' of t, and not 'more'.",)
    assert table.format_location(1, 2) == "t, row 5, column 'Ben'"


def test_parse_table_accepts_unquoted_tsv():
    table = parse_content('id\tname\n1\t"Weird Al" Yankovic\n2\t5\'9"\n')
    assert table.get_column(1).to_list() == ['"Weird Al" Yankovic', "5'9\""]


def test_parse_table_accepts_thousands_of_columns():
    text = ",".join(f"c{index}" for index in range(3000)) + "\n" + ",".join(["1"] * 3000)
    assert parse_content(text).frame.shape == (1, 3000)


def test_to_named_frame_numbers_blank_and_duplicate_names():
    assert parse_content("a,,a\n1,2,3\n").to_named_frame().columns == ["a", "column_2", "a_3"]


CELLS = st.sampled_from(["1", "x", "é", "", " y ", "a,b", 'q"r', "l\nm", "\xa0z"])
LINES = st.one_of(*[st.lists(CELLS, min_size=3, max_size=3)] * 6, st.lists(CELLS, max_size=4))


@given(st.lists(LINES, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_fast_parser_matches_general_parser(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
        [["a", "b", "c"]] * 70 + rows
    )
    data = text.getvalue().encode()
    fast_grid = delimited._parse_regular_grid(data, "t", separator)
    if all(len(row) == 3 and "1" in row and set(row) <= {"1", "x", "é", ""} for row in rows):
        assert fast_grid is not None
    if fast_grid is not None:
        general_grid = delimited.parse_delimited(data, "t")
        assert fast_grid.cells.rows() == general_grid.cells.rows()
        assert list(fast_grid.line_numbers) == list(general_grid.line_numbers)


@pytest.mark.parametrize("separator", [",", "\t", " ", "::"])
@pytest.mark.parametrize(
    "cell", ['"x"3""', '""3""', '"', '"x', ' "x"y"', '"x"', '"q""r"', '12"', '""', "", "\x1cx"]
)
def test_parse_delimited_is_independent_of_file_size(cell, separator, monkeypatch):
    rows = [["1", "2", "3"]] * 70 + [["1", cell, "3"]]
    data = "".join(separator.join(row) + "\n" for row in rows).encode()

    def parse_rows():
        try:
            return delimited.parse_delimited(data, "t").cells.rows()
        except EvenhandError as error:
            return str(error)

    expected = parse_rows()
    monkeypatch.setattr(delimited, "_FAST_PATH_BYTES", 100)
    assert parse_rows() == expected


@pytest.mark.parametrize("tail", ["1,2\n", "1,2,3,4\n", '1,2\n1,"a,b",3\n'])
def test_parse_table_locates_ragged_row_in_large_file(tail):
    with pytest.raises(EvenhandError, match="line 30002:"):
        parse_content("a,b,c\n" + "1,2,3\n" * 30_000 + tail)


def make_column_table(cells, separator="\t"):
    return parse_content("".join(f"k{separator}{cell}\n" for cell in ["v", *cells]))


@pytest.mark.parametrize(
    ("cells", "separator", "is_count", "expected"),
    [
        (["4,5", "−1", "1,250"], "\t", False, [4.5, -1, 1.25]),
        (["1,250", "2"], ";", False, [1.25, 2]),
        (["1,250", "2"], "\t", True, [1250, 2]),
        (["13.883", "2"], ";", True, [13883, 2]),
        (["1.250", "2.5"], ";", True, [1.25, 2.5]),
        (["1,250.5", "1,250"], "\t", False, [1250.5, 1250]),
        (["1.250,5", "1.250"], "\t", False, [1250.5, 1250]),
        (["1 250", "1'250", "TRUE", "４．５", "1e3"], "\t", False, [1250, 1250, 1, 4.5, 1000]),
    ],
)
def test_parse_numbers_accepts_localized_formats(cells, separator, is_count, expected):
    assert parse_numbers(make_column_table(cells, separator), [1], is_count=is_count).tolist() == [
        expected
    ]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("1,250", "could hold"), ("inf", "is infinite"), ("4 5", "is not a"), ("1,2,3", "is not a")],
)
def test_parse_numbers_locates_invalid_cell(cell, message):
    with pytest.raises(EvenhandError, match=f"line 3, column 'v': '{cell}' {message}"):
        parse_numbers(make_column_table(["1", cell]), [1])


@pytest.mark.parametrize(
    "cell",
    [
        *("1706659200", "1706659200000", "2024-01-31", "2024-01-31T01:00:00+01:00"),
        *("2024-01-31T00:00:00.000Z", "31/01/2024", "1/31/2024 12:00 AM", "31.01.24"),
        *("31 Jan 2024", "2024-01-31 00:00:00 UTC"),
    ],
)
def test_parse_timestamps_accepts_common_formats(cell):
    assert parse_timestamps(make_column_table([cell]), 1).tolist() == [1706659200]


def test_parse_timestamps_accepts_spreadsheet_serial_days():
    assert parse_timestamps(parse_content("k,Date\nk,45322\n"), 1).tolist() == [1706659200]


def test_parse_timestamps_rejects_ambiguous_date():
    with pytest.raises(EvenhandError, match="line 2.*day or the month first"):
        parse_timestamps(make_column_table(["01/02/2024"]), 1)
