"""A delimited file's separator and header row, which follow from the columns asked for."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from gatsy.config.sources import Collections, Listens
from gatsy.config.tables import PATH_COLUMNS
from gatsy.errors import InputError
from gatsy.ingest.columns import Request, find, fold
from gatsy.ingest.files import Piece
from gatsy.ingest.formats import text

DELIMITERS = "\t,;|"
# Stands in for a delimiter of several characters, and for that of a file with one column.
UNIT = "\x1f"
_SAMPLE_LINES = 200


@dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    line_end: str
    above: list[str]
    """The lines up to and including the header."""
    below: list[str]
    """The first lines after it."""


def is_blank(line: str) -> bool:
    return not line.strip(' \u00a0\x1a"\r\n' + DELIMITERS)


def is_surely_a_header(names: Collection[str], request: Request) -> bool:
    """It has a mapped column's name. A table of listeners may still have a column for each of them."""
    mapped = [column for column in request.settings() if column not in PATH_COLUMNS and len(column) > 1]
    return not isinstance(request.spec, Listens | Collections) and any(find(mapped, names).values())


def find_header(piece: Piece, request: Request, wanted: dict[str, str]) -> Header:
    spec = request.spec
    start = text.head(piece, request)
    if len(start) == text.MARGIN and not re.search("[\r\n]", start):
        raise InputError(f"{piece.file.path} has a first line of over {text.MARGIN >> 10} kB, which is the limit.")
    text.require_text(piece, request, start)

    end = text.line_end(start)
    delimiters = spec.delimiter or DELIMITERS
    if spec.delimiter and len(spec.delimiter) > 1:
        start = start.replace(spec.delimiter, UNIT)
        delimiters = UNIT
    lines = start.split(end)[: -1 if len(start) == text.MARGIN else None][:_SAMPLE_LINES]
    filled = [at for at, line in enumerate(lines) if not is_blank(line)]
    if not filled:
        return Header([], UNIT, end, [], [])

    # Each line's cells under each delimiter.
    readings = {(at, delimiter): _cells(lines[at], delimiter) for at in filled for delimiter in delimiters}
    by_number = bool(wanted) and all(re.fullmatch(r"(_c)?\d+", column) for column in wanted)
    if isinstance(spec.header, list) or spec.header is False or (spec.header is None and by_number):
        given = spec.header if isinstance(spec.header, list) else []
        delimiter, width = _steadiest(readings, len(given))
        at = -1
        names = given or _numbered(width, wanted)
    else:
        at, delimiter = _best_header(readings, wanted, spec.header)
        names = _numbered(len(readings[at, delimiter]), wanted) if by_number else readings[at, delimiter]
    rows = [readings[each, delimiter] for each in filled if each > at]

    if at >= 0 and not by_number and not all(find(wanted, names).values()):
        _require_a_header(piece, request, wanted, names, rows)
    if len(names) == 1 and not spec.delimiter:
        return Header(names, UNIT, end, lines[: at + 1], lines[at + 1 :])
    return Header(_fitted(names, rows), delimiter, end, lines[: at + 1], lines[at + 1 :])


def _cells(line: str, delimiter: str) -> list[str]:
    (cells,) = csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in cells]


def _numbered(width: int, wanted: dict[str, str]) -> list[str]:
    return [f"_c{i}" if f"_c{i}" in wanted else str(i) for i in range(width)]


def _steadiest(readings: dict[tuple[int, str], list[str]], least: int = 0) -> tuple[str, int]:
    """The delimiter that gives most lines one width, and that width. It has the `least` columns that are named."""
    votes = Counter((delimiter, len(cells)) for (_, delimiter), cells in readings.items())
    lines = len({at for at, _ in readings})
    ranked = sorted(votes, key=lambda vote: (-votes[vote], DELIMITERS.find(vote[0])))
    for delimiter, width in ranked:
        is_usual = width > 1 and votes[delimiter, width] > lines / 2
        if width >= least if least else is_usual:
            return delimiter, width
    return next(iter(readings))[1], 1


def _best_header(
    readings: dict[tuple[int, str], list[str]], wanted: dict[str, str], number: int | None
) -> tuple[int, str]:
    """The line and delimiter that show most of the wanted columns; among equals, the first line."""
    if not isinstance(number, bool) and number:
        readings = {key: cells for key, cells in readings.items() if key[0] == number - 1} or readings
    steadiest = _steadiest(readings)
    folded = set(map(fold, wanted))
    # Most files start with their header, and there may be a million of them.
    first = next(iter(readings))[0], steadiest[0]
    if len(readings[first]) == steadiest[1] > 1 and folded <= set(map(fold, readings[first])):
        return first

    def merit(key: tuple[int, str]) -> tuple[int, bool, int, int]:
        shown = len(folded & set(map(fold, readings[key])))
        is_steady = (key[1], len(readings[key])) == steadiest
        return shown, shown < len(folded) and is_steady, -key[0], len(readings[key])

    return max(readings, key=merit)


def _require_a_header(
    piece: Piece, request: Request, wanted: dict[str, str], row: list[str], below: list[list[str]]
) -> None:
    """A column may be missing because the whole header is."""
    if any(text.UNDECODED in name for name in row):
        raise InputError(f"{piece.file.path}: {text.not_text(request)}.")
    others = [cells for cells in below if cells != row]
    is_data = any(
        re.fullmatch(r"[+-]?\d[\d.,:/ TZ+-]*|\S+@\S+\.\w+", cell) or any(each[at : at + 1] == [cell] for each in others)
        for at, cell in enumerate(row)
        if cell
    )
    if is_data and not any(find(wanted, row).values()):
        raise InputError(
            f"{piece.file.path} seems to have no header: its first row is data, and none has {', '.join(wanted)}.\n"
            f"Name its {len(row)} columns in {request.place}.header, or map them by number from 0."
        )


def _fitted(names: list[str], rows: list[list[str]]) -> list[str]:
    """The names, with as many empty last columns as the rows have: some writers end lines with a separator."""
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    common = min(width, len(names))
    if any(names[common:]) or any(any(row[common:]) for row in rows if len(row) == width):
        return names
    return (names + [""] * width)[:width]
