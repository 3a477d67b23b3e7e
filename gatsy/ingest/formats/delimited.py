"""CSV, TSV and their kin. pyarrow reads the lines that are plainly one row each, and `records` the others."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gatsy.arrays.cells import containing, matching
from gatsy.errors import InputError
from gatsy.ingest.accounting import DROPPED_AS, LINE, malformed
from gatsy.ingest.columns import Request, resolve
from gatsy.ingest.files import Piece
from gatsy.ingest.formats import text
from gatsy.ingest.formats.header import UNIT, Header, find_header, is_blank, is_surely_a_header
from gatsy.ingest.formats.records import Dialect


def columns(piece: Piece, request: Request, wanted: dict[str, str]) -> dict[str, pa.DataType]:
    return dict.fromkeys(find_header(piece, request, wanted).names, pa.string())


def read(piece: Piece, request: Request, wanted: dict[str, str]) -> Iterator[pa.Table]:
    header = find_header(piece, request, wanted)
    if not header.names:
        return
    numbers = {name: number for number, name in enumerate(header.names)}
    found = resolve(wanted, header.names, piece.file.path, is_surely_a_header(header.names, request))
    places = {column: numbers[name] for column, name in found.items()}
    reader = _Reader(piece, request, header, sorted(set(places.values())) or [0])

    first_line = 1
    for lines, stops_short in text.blocks(piece, request, header.line_end, reader.dialect.overhang):
        above = 0 if piece.start else max(0, len(header.above) + 1 - first_line)
        table = reader.parse(lines, above, first_line, stops_short)
        yield table.select([*map(str, places.values()), LINE, DROPPED_AS]).rename_columns([*places, LINE, DROPPED_AS])
        first_line += len(lines)


def lines_before(piece: Piece, request: Request, wanted: dict[str, str]) -> int:
    header = find_header(piece, request, wanted)
    return text.lines_before(piece, header.line_end, Dialect.of(header, request.spec.quoted).overhang)


class _Reader:
    def __init__(self, piece: Piece, request: Request, header: Header, places: list[int]) -> None:
        self.piece = piece
        self.request = request
        self.header = header
        self.places = places
        self.dialect = Dialect.of(header, request.spec.quoted)
        self.schema = pa.schema(
            [*((str(at), pa.string()) for at in places), (LINE, pa.int32()), (DROPPED_AS, pa.string())]
        )

    def parse(self, lines: pa.Array, above: int, first_line: int, stops_short: bool) -> pa.Table:
        """A block's rows in order. Its first `above` lines are not below the header."""
        delimiter = self.request.spec.delimiter or ""
        if len(delimiter) > 1:
            lines = pc.replace_substring(lines, delimiter, UNIT)
        lines = pc.utf8_trim(lines, "\n") if self.header.line_end == "\r" else lines

        plain = self._are_plain(lines)
        plain[:above] = False
        plain[-1] &= not stops_short
        table, parsed = self._parse_plain(lines, np.flatnonzero(plain))
        plain[:] = False
        plain[parsed] = True

        others = []
        end = 0
        for at in np.flatnonzero(~plain).tolist():
            if at < above:
                if first_line + at < len(self.header.above) and lines[at].as_py().strip():
                    others.append(self._row([], first_line + at, "above the header"))
            elif at >= end:
                cells, count = self.dialect.record(lambda each: lines[each].as_py(), at, len(lines))
                end = at + count
                if stops_short and at == len(lines) - 1 and self.dialect.is_left_open(lines[at].as_py()):
                    raise self._truncated()
                plain[at:end] = False
                others += self._rows_of(cells, first_line + at, stops_short and end == len(lines), count)

        table = table.append_column(LINE, pa.array(first_line + parsed, pa.int32()))
        table = table.append_column(DROPPED_AS, pa.nulls(len(parsed), pa.string()))
        if others:
            by_hand = pa.table(list(zip(*others, strict=True)), self.schema)
            table = pa.concat_tables([table.filter(plain[parsed]), by_hand]).sort_by(LINE)
        return self._mark_headers(table.combine_chunks())

    def _are_plain(self, lines: pa.Array) -> np.ndarray:
        stripped = pc.utf8_rtrim(lines, "\r")
        plain = pc.binary_length(stripped).to_numpy() > 0
        for unusual in (text.UNDECODED, "\r", "\n"):
            plain &= ~containing(stripped, unusual)
        if self.dialect.quoted and (quoting := plain & containing(lines, '"')).any():
            plain[quoting] = matching(lines.filter(quoting), self.dialect.plain_line)
        return plain

    def _parse_plain(self, lines: pa.Array, which: np.ndarray) -> tuple[pa.Table, np.ndarray]:
        """The cells of those lines that have the right width, and the indexes of those lines."""
        schema = pa.schema(list(self.schema)[:-2])
        wrong = []
        if not len(which):
            return schema.empty_table(), which

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            wrong.append(row.number - 1)
            return "skip"

        data = pc.binary_join(pa.ListArray.from_arrays([0, len(which)], lines.take(which)), "\n")[0].as_buffer()
        table = pyarrow.csv.read_csv(
            io.BytesIO(b"".join([data, b"\n"])),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self.dialect.width))), use_threads=False, block_size=len(data) + 2
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter, quote_char=self.dialect.quoted and '"', invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(column_types=schema, include_columns=schema.names, check_utf8=False),
        )
        return table, np.delete(which, wrong)

    def _rows_of(self, cells: list[str], line: int, is_last: bool, lines: int = 1) -> list[list[Any]]:
        width = self.dialect.width
        delimiter = self.dialect.delimiter
        whole = delimiter.join(cells)
        if not whole.strip("\r"):
            return []
        if lines == 1 and "\r" in whole:
            # A carriage return inside what is otherwise exactly one row ends no line.
            if len(cells) != width or width == 1:
                return [row for part in whole.split("\r") for row in self._rows_of(part.split(delimiter), line, False)]
            cells = [cell.replace("\r", " ") for cell in cells]

        if len(cells) != width and is_blank(whole):
            return [self._row([], line, "blank")]
        if len(cells) != width and text.is_remark(whole):
            return [self._row([], line, "comment")]
        # Some writers leave out an empty last field.
        is_short = len(cells) < width and (len(cells) < width - 1 or len(cells) <= self.places[-1])
        if is_last and len(cells) < width:
            raise self._truncated()
        if text.UNDECODED in whole:
            return [self._row([], line, malformed(text.not_text(self.request)))]
        if is_short or len(cells) > width:
            return [self._row([], line, malformed(f"{len(cells)} fields, not {width}"))]
        return [self._row(cells, line, None)]

    def _truncated(self) -> InputError:
        return InputError(f"{self.piece.file.path} is truncated: it ends in the middle of a row. Copy it again.")

    def _row(self, cells: list[str], line: int, dropped_as: str | None) -> list[Any]:
        return [*(cells[at] if cells else None for at in self.places), line, dropped_as]

    def _mark_headers(self, table: pa.Table) -> pa.Table:
        """Files joined with `cat` repeat their header. A player's log may have one as a remark."""
        # Numbers and single letters could as well be data.
        if all(len(name) < 2 or name.isdigit() for name in self.header.names):
            return table
        repeats = pa.scalar(True)
        for at in self.places:
            name = self.header.names[at]
            spellings = pa.array([name, f" {name}", f"\ufeff{name}", f"#{name.upper()}"])
            repeats = pc.and_(repeats, pc.is_in(table[str(at)], spellings))
            if not pc.any(repeats).as_py():
                return table
        marks = pc.if_else(repeats, "repeated header", table[DROPPED_AS])
        return table.set_column(table.num_columns - 1, DROPPED_AS, marks)
