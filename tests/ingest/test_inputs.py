"""Files as people save them give the clean file's rows, or a message that names the cause."""

import csv
import gzip
import io
import json
import lzma
import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatsy.arrays.cells import text_lists, texts
from gatsy.config.sources import Collections
from gatsy.errors import InputError
from gatsy.ingest import files
from gatsy.ingest.accounting import RowCounts, RowMarks
from gatsy.ingest.columns import Request
from gatsy.ingest.formats import text
from gatsy.ingest.inputs import Input
from gatsy.ingest.numbers import parse_numbers, settle_decimal
from gatsy.ingest.times import parse_times, settle_order

ROWS = [("1", "007"), ("1", "NA"), ("2", "Björk"), ("2", "null"), ("3", "!!!")]
CLEAN = "list,artist\n" + "".join(f"{a},{b}\n" for a, b in ROWS)


def read(path, content=None, piece_bytes=1 << 30, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    options.setdefault("columns", {"context": "list", "artist": "artist"})
    request, counts = Request("log", Collections(kind="collections", path=str(path), **options)), RowCounts()
    source, rows = Input.of_files(request, files.list_files("log", [str(path)]), piece_bytes), []
    for table in source.roles():
        used = table.filter(RowMarks(table, counts).used)
        rows += zip(used["context"].to_pylist(), used["artist"].to_pylist(), strict=True)
    assert counts.used == len(rows)
    counts.examples = [f"{source.locate(each['row'], each['line'])}: {each['cause']}" for each in counts.examples]
    return rows, counts


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": 'My "best, artist list\nexported, today\n\n' + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case": CLEAN.replace("list,artist", " List , ARTIST"),
    "empty lines": CLEAN.replace("\n", "\n\n  \n"),
    "spaces": CLEAN.replace(",", ", "),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "all quoted tabs": '"' + CLEAN.replace(",", '"\t"').replace("\n", '"\n"')[:-1],
    "spaces before quotes": CLEAN.replace(",", ', "').replace("\n", '"\n'),
    "trailing separator": CLEAN.replace("\n", ",\n").replace("artist,", "artist"),
    "columns swapped": "artist,list\n" + "".join(f"{b},{a}\n" for a, b in ROWS),
    "concatenated": CLEAN.replace("2,Bj", "list,artist\n2,Bj"),
    "json lines": "".join(json.dumps({"List": int(a), "artist": b}) + "\r\n\n" for a, b in ROWS),
    "comments": CLEAN.replace("2,Bj", "# a remark\n2,Bj"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("null\n", "null\r"),
    "an unmapped last field left out": CLEAN.replace("\n", ",x\n", 3),
    "json array": json.dumps([{"list": a, "artist": b} for a, b in ROWS], indent=1),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_saved_another_way_gives_the_same_rows(tmp_path, how):
    assert read(tmp_path / "log.txt", SAVED[how])[0] == ROWS


@pytest.mark.parametrize(
    ("options", "content"),
    [
        ({"encoding": "utf-16"}, CLEAN.encode("utf-16")),
        ({"encoding": "cp1252"}, CLEAN.encode("cp1252")),
        ({"delimiter": ":"}, CLEAN.replace(",", ":")),
        ({"header": ["list", "artist"]}, CLEAN.partition("\n")[2]),
        ({"delimiter": "<SEP>"}, CLEAN.replace(",", "<SEP>")),
        ({"header": 2}, "list,artist,decoy\n" + CLEAN),
        ({"columns": {"context": 0, "artist": 1}}, CLEAN.partition("\n")[2]),
        ({"columns": {"context": "_c0", "artist": "_c1"}, "header": True}, CLEAN),
    ],
)
def test_options(tmp_path, options, content):
    assert read(tmp_path / "log.csv", content, **options)[0] == ROWS


@pytest.mark.parametrize("separator", [",", "\t"])
def test_quotes_that_are_part_of_a_name_stay_and_swallow_nothing(tmp_path, separator):
    names = ['"Weird Al" Yankovic', '"Heroes', "x", "y", "z", "Royce da 5'9\"", 'Lee "Scratch" Perry']
    content = f"list{separator}artist\n" + "".join(f"1{separator}{name}\n" for name in names)
    assert [name for _, name in read(tmp_path / "log.txt", content)[0]] == names


def test_tab_separated_quotes_are_dropped_only_where_they_protect_something(tmp_path):
    content = 'list\tartist\n1\t"Demons"\n1\t"Crosby, Stills"\n1\t"""Weird Al"" Yankovic"\n'
    assert [name for _, name in read(tmp_path / "a.tsv", content)[0]] == [
        '"Demons"',
        "Crosby, Stills",
        '"Weird Al" Yankovic',
    ]


@settings(max_examples=60)
@given(
    st.lists(st.text('ab ,"\né', max_size=6).map(lambda inner: f"x{inner}y"), min_size=1, max_size=40),
    st.integers(7, 90),
    st.sampled_from([40, 1000]),
)
def test_any_split_of_a_quoted_file_gives_its_rows_in_order(tmp_path, monkeypatch, names, size, margin):
    monkeypatch.setattr(files, "_SPLITTABLE", 1)
    monkeypatch.setattr(text, "BLOCK", 24)
    monkeypatch.setattr(text, "MARGIN", margin)
    rows, written = [(str(number), name) for number, name in enumerate(names)], io.StringIO()
    csv.writer(written).writerows([("list", "artist"), *rows])
    assert read(tmp_path / "log.csv", written.getvalue(), piece_bytes=size)[0] == rows


def test_valid_csv_is_read_as_such_though_a_cells_lines_look_like_rows(tmp_path):
    name = "Hello, you\nOh, yes\nOh, no\nBye, 12"
    assert read(tmp_path / "log.csv", f'list,artist\n1,"{name}"\n1,Bo\n')[0] == [("1", name), ("1", "Bo")]


def test_an_unescaped_quote_in_a_quoted_name(tmp_path):
    content = 'list,artist,genre\n1,"Royce Da 5\'9"","rap"\n2,"Crosby, Stills" ,"folk"\n3,"Nas","rap"\n'
    assert read(tmp_path / "log.csv", content)[0] == [("1", "Royce Da 5'9\""), ("2", "Crosby, Stills"), ("3", "Nas")]


@pytest.mark.parametrize("piece_bytes", [1 << 30, 900])
@pytest.mark.parametrize(
    ("name", "header", "line"),
    [("a.csv", b"title\n\nlist,artist\n", b'1,"%b"\r\n'), ("a.jsonl", b"\n\n\n", b'{"list": 1, "artist": "%b"}\n')],
)
def test_a_row_that_does_not_decode_is_malformed_at_its_line(tmp_path, monkeypatch, name, header, line, piece_bytes):
    monkeypatch.setattr(files, "_SPLITTABLE", 1)
    content = header + line % "\ufffd".encode() * 700 + line % b"\xe9" + line % b"a"
    rows, counts = read(tmp_path / name, content, piece_bytes)
    assert (len(rows), counts.dropped["malformed"]) == (701, 1)
    assert f"{name}, line 704: it is not utf-8 text" in counts.examples[0]


def test_xz_a_databases_null_and_a_folder_named_like_a_pattern(tmp_path):
    (folder := tmp_path / "x [1]").mkdir()
    (folder / "a.csv.xz").write_bytes(lzma.compress(f"{CLEAN}4,\\N\n".encode()))
    for path in (folder, folder / "*.xz", folder / "a.csv.xz"):
        assert read(path)[0] == [*ROWS, ("4", None)]


@pytest.mark.parametrize(
    ("name", "start"), [("a.csv", ""), ("a.csv", CLEAN), ("a.jsonl", '{"a": 1}\n{"'), ("a.json", '["')]
)
def test_a_line_of_a_gigabyte_is_refused_without_being_held(tmp_path, name, start):
    with pa.output_stream(tmp_path / f"{name}.zst") as file:
        for block in [start.encode(), *[b"x" * (1 << 24)] * 64]:
            file.write(block)
    tracemalloc.start()
    with pytest.raises(InputError, match="which is the limit"):
        read(tmp_path / f"{name}.zst")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 << 20


def test_errors_escape_control_characters(tmp_path):
    with pytest.raises(InputError) as caught:
        read(tmp_path / "\x1b[2J.csv", "list,\x1b]0;x\x07\n1,2\n")
    assert not set(str(caught.value)) & set("\x1b\x07")


def test_a_long_title_survives_a_split(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SPLITTABLE", 1)
    assert read(tmp_path / "log.csv", "a title\n" * 9 + CLEAN, piece_bytes=10)[0] == ROWS


def test_parquet_splits_by_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SPLITTABLE", 1)
    pq.write_table(
        pa.table({"list": range(100), "artist": np.arange(100) * 1e15}), tmp_path / "a.parquet", row_group_size=7
    )
    assert read(tmp_path / "a.parquet", piece_bytes=3000)[0] == [(str(i), str(i * 10**15)) for i in range(100)]


def test_malformed_rows_are_counted_and_shown_without_the_listener(tmp_path):
    rows, counts = read(tmp_path / "log.csv", CLEAN + "alice,a,b\n4,stray\rreturn\n")
    assert rows == [*ROWS, ("4", "stray return")]
    assert counts.dropped["malformed"] == 1
    assert counts.examples[0].endswith("log.csv, line 7: 3 fields, not 2")
    assert "alice" not in counts.examples[0]
    _, counts = read(tmp_path / "log.jsonl", '{"list": "alice", "artist": x}\n{"list": 1, "artist": "a"}\n')
    assert (counts.read, counts.used) == (2, 1)
    assert "alice" not in counts.examples[0]


@pytest.mark.parametrize("content", ["alice,Muse\nalice,Blur\n", "alice\tMuse\t3\nbob\tBlur\t1\n"])
def test_a_missing_header_is_named_without_showing_the_first_row(tmp_path, content):
    with pytest.raises(InputError, match=r"(?s)no header.*log\.header") as caught:
        read(tmp_path / "log.csv", content)
    assert "alice" not in str(caught.value)
    with pytest.raises(InputError, match="It has: who, band"):
        read(tmp_path / "log.csv", "who,band\nalice,Muse\nwho,band\nalice,Blur\n")


def parquet_bytes():
    pq.write_table(pa.table({"list": [1], "artist": [2]}), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN.encode("utf-16"), "log.encoding"),
        ("a.json", b'[{"list": 1,\n"artist": "\xe9"}]', "line 2.*log.encoding"),
        ("a.csv.xz", lzma.compress(CLEAN.encode() * 99)[:-20], "truncated"),
        ("a.jsonl", '{"list": 1, "artist": ' + "[" * 5000 + "]" * 5000 + "}\n", "over 100 levels"),
        ("a.json", '{"a": ' * 200 + "1" + "}" * 200, "over 100 levels"),
        ("a.csv.gz", gzip.compress(CLEAN.encode() * 99)[:-20], "truncated"),
        ("a.csv", CLEAN + "4", "truncated"),
        ("a.csv", CLEAN + '4,"Crosby, St', "truncated"),
        ("a.json", '{\n"list": 1, "artist": ', "truncated"),
        ("a.jsonl", '{"list": 1, "artist": 2}\n{"list": 1, "art', "truncated"),
        ("a.parquet", parquet_bytes()[:-9], "truncated"),
        ("a.parquet", b"", "truncated"),
        ("a.xlsx", b"PK\x03\x04\0", "save it as CSV"),
        ("a.csv", CLEAN.replace("artist", "artistID"), 'It has: list, artistID.* Did you mean "artistID"'),
        ("a.csv", CLEAN.replace("list,artist", "lists,artists"), r'(?s)mean "artists".*mean "lists"'),
        ("a.csv", "list,artist,artist\n1,2,3\n", "2 such columns"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 14 else "",
)
def test_what_cannot_be_read_names_the_file_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path / name, content)
    assert name in str(caught.value)


def test_nested_fields_and_lists_of_records(tmp_path):
    document = {"lists": [{"id": 1, "tracks": [{"by": {"id": 10**30}}, {"by": None}]}, {"id": 2, "tracks": []}]}
    columns = {"context": "lists.id", "artist": "lists.tracks.by.id"}
    expected = [("1", str(10**30)), ("1", None), ("2", None)]
    assert read(tmp_path / "a.json", json.dumps(document, indent=1), columns=columns)[0] == expected
    document["lists"][0]["tracks"][0]["by"]["id"] = str(10**30)
    pq.write_table(pa.Table.from_pylist([document]), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", columns=columns)[0] == expected


def test_listing_keeps_odd_names_and_skips_debris(tmp_path):
    for name in ["_x.csv", "t[1].csv", "p10.csv", "p2.csv", "_SUCCESS", ".p2.csv.crc", "_temporary/p3.csv"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def listed(*paths):
        return [file.name for file in files.list_files("log", [str(tmp_path / path) for path in paths])]

    assert listed("") == listed("*.csv") == ["_x.csv", "p2.csv", "p10.csv", "t[1].csv"]
    assert listed("t[1].csv", "p2.csv", "p?.csv") == ["t[1].csv", "p2.csv"]
    with pytest.raises(InputError, match=r"no file at .* that log\.files matches"):
        files.list_files("log", [str(tmp_path)], [["*.tsv"]])


@pytest.mark.parametrize("globs", [[], [["*.parquet"]]])
@pytest.mark.parametrize("log", ["_delta_log", ".hoodie"])
def test_a_table_that_keeps_its_old_files_is_not_read_as_a_folder(tmp_path, log, globs):
    (tmp_path / log).mkdir()
    for name in ("part-0.parquet", f"{log}/0.json"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="Read it with `table:`"):
        files.list_files("log", [str(tmp_path)], globs)


def test_a_json_record_can_be_read_beside_its_fields(tmp_path):
    content = '{"by": {"id": 7}}\n{"by": null}\n'
    rows, _ = read(tmp_path / "a.jsonl", content, columns={"context": "by", "artist": "by.id"})
    assert rows == [('{"id":7}', "7"), (None, None)]


def test_a_cell_is_spelled_the_same_whatever_stands_beside_it():
    assert texts(pa.array([1e15, 1.5, np.nan, np.inf])).to_pylist() == [str(10**15), "1.5", None, "inf"]
    assert texts(pa.array([{"a": 1}, None])).to_pylist() == ['{"a": 1}', None]
    assert text_lists(pa.array(["a; b|c", None]), [";", "|"]).to_pylist() == [["a", "b", "c"], []]


def test_a_frames_index_may_be_a_column_too():
    frame = pd.DataFrame({"list": [1], "artist": ["a"], "other": [1j]}).set_index("list", drop=False)
    request = Request("log", Collections(kind="collections", columns={"context": "list", "artist": "artist"}))
    assert Input.of_frame(request, frame).table.select(["list", "artist"]).to_pylist() == [{"list": "1", "artist": "a"}]


def numbers(*cells):
    clues = {}
    parse_numbers(pa.array(cells), None, clues)
    return parse_numbers(pa.array(cells), settle_decimal("log", clues), {}).tolist()


def test_numbers_show_their_own_decimal_mark():
    assert numbers("1,234.5", "1,234", "1e3", " 7 ") == [1234.5, 1234, 1000, 7]
    assert numbers("1.234,5", "1.234", "0,125", "1\u00a0234", "\u22122") == [1234.5, 1234, 0.125, 1234, -2]
    assert numbers("1.234", "5.678") == [1.234, 5.678]
    assert np.isnan(numbers(datetime(2021, 3, 14))).all()
    assert np.isnan(numbers("1.5", "1,5", "many")[1:]).all()
    for doubtful in ("1,234", "1.234"):
        with pytest.raises(InputError, match=r"log\.decimal"):
            numbers(doubtful, "12")


MOMENT = datetime(2021, 3, 14, 15, 9, tzinfo=UTC).timestamp()
SPELLINGS = [
    "2021-03-14T15:09:00Z",
    "2021-03-14 15:09",
    "2021-03-14T20:39:00.000+05:30",
    "2021-03-14 07:09:00 -0800",
    "2021-03-14 15:09:00 UTC",
    "2021/03/14 15:09",
    "14.03.2021 15:09",
    "14/3/21 3:09 PM",
    "14 Mar 2021, 15:09",
    "Sun, 14 Mar 2021 15:09:00 GMT",
    "March 14, 2021 3:09 pm",
    f"{MOMENT:.0f}",
    f"{MOMENT * 1000:.0f}",
]


def test_times_in_any_spelling_alone_or_mixed():
    for cells in [*([each] for each in SPELLINGS), SPELLINGS]:
        assert parse_times(pa.array(cells), None, {}).tolist() == [MOMENT] * len(cells), cells
    assert np.isnan(parse_times(pa.array(["soon", "March", "2021-02-30", "2021-03-14 25:00", None]), None, {})).all()
    assert parse_times(pa.array(["03|14|2021 15h09"]), "%m|%d|%Y %Hh%M", {}).tolist() == [MOMENT]


def test_the_order_of_day_and_month_is_shown_or_asked_for():
    def order(*cells):
        parse_times(pa.array(cells), None, clues := {})
        return settle_order("log", clues)

    assert (order("03/04/2021", "03/14/2021"), order("03/04/2021", "14/03/2021")) == ("month-first", "day-first")
    for cells in (["03/04/2021"], ["03/14/2021", "14/03/2021"], ["26-03-14", "26-03-31"]):
        with pytest.raises(InputError, match=r"log\.time_format"):
            order(*cells)
    assert order("26-03-14", "31-03-14") == order("26/3/14") == "day-first"
    assert parse_times(pa.array(["21-03-14 15:09"]), "year-first", {}).tolist() == [MOMENT]
