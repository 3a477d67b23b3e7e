"""JSON lines and JSON documents. msgspec parses them."""

from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from gatsy.errors import InputError
from gatsy.ingest.accounting import DROPPED_AS, LINE, malformed
from gatsy.ingest.columns import Request, find
from gatsy.ingest.files import Piece
from gatsy.ingest.formats import nested, text

_LINES = (".jsonl", ".ndjson", ".listens")
# Each record, its line, and why it is dropped.
Records = tuple[list[Any], list[int], list[str | None]]


def columns(piece: Piece, request: Request, wanted: dict[str, str]) -> dict[str, pa.DataType]:
    """Those of the first records."""
    records = next(_records(piece, request), ([], [], []))[0]
    return {".".join(path): kind for path, kind in nested.fields_of(records, piece.file.path).items()}


def read(piece: Piece, request: Request, wanted: dict[str, str]) -> Iterator[pa.Table]:
    """A field that records lack is null: only the whole input can show that a name is wrong."""
    for records, lines, reasons in _records(piece, request):
        present = {".".join(path): path for path in nested.fields_of(records, piece.file.path)}
        found = find(wanted, present)
        paths = {column: present[names[0]] if names else tuple(column.split(".")) for column, names in found.items()}
        paths = nested.to_leaves(paths)
        table, origin = nested.flatten(nested.to_arrow(records, paths, piece.file.path), paths)
        table = table.append_column(LINE, pa.array(lines, pa.int32()).take(origin))
        yield table.append_column(DROPPED_AS, pa.array(reasons, pa.string()).take(origin))


def lines_before(piece: Piece, request: Request, wanted: dict[str, str]) -> int:
    return text.lines_before(piece, text.line_end(text.head(piece, request)), _no_overhang)


def _no_overhang(lines: list[str], cut: int) -> int:
    return 0


def _records(piece: Piece, request: Request) -> Iterator[Records]:
    start = text.head(piece, request)
    text.require_text(piece, request, start)
    try:
        if _has_lines(piece, request, start):
            first_line = 1
            for lines, stops_short in text.blocks(piece, request, text.line_end(start), _no_overhang):
                yield _decode_lines(piece, request, lines.to_pylist(), first_line, stops_short)
                first_line += len(lines)
        elif not piece.start:
            yield _decode_document(piece, request)
    except RecursionError:
        raise nested.too_deep(piece.file.path) from None


def _has_lines(piece: Piece, request: Request, start: str) -> bool:
    if request.spec.format == "jsonl" or piece.file.name.lower().endswith(_LINES):
        return not start.lstrip().startswith("[")
    try:
        return isinstance(msgspec.json.decode(start.lstrip().partition(text.line_end(start))[0]), dict)
    except msgspec.DecodeError:
        return False


def _decode_document(piece: Piece, request: Request) -> Records:
    content = text.whole(piece, request)
    if (at := content.find(text.UNDECODED)) >= 0:
        line = content.count("\n", 0, at) + 1
        raise InputError(f"{piece.file.path}, line {line}: {text.not_text(request)}.")
    try:
        document = msgspec.json.decode(content)
    except msgspec.DecodeError as error:
        raise InputError(f"{piece.file.path} is truncated or corrupt ({error}). Copy it again.") from None
    records = document if isinstance(document, list) else [document]
    # A negative line is the number of a record.
    return records, list(range(-1, -len(records) - 1, -1)), [None] * len(records)


def _decode_lines(piece: Piece, request: Request, lines: list[str], first_line: int, stops_short: bool) -> Records:
    decode = msgspec.json.Decoder(dict).decode
    records: list[Any] = []
    numbers: list[int] = []
    reasons: list[str | None] = []
    for number, line in enumerate(lines, first_line):
        record = reason = None
        try:
            record = decode(line.rstrip(", \r"))
        except msgspec.DecodeError as error:
            if not line.strip():
                continue
            if stops_short and number == first_line + len(lines) - 1 and "truncated" in str(error):
                raise InputError(f"{piece.file.path} is truncated: it ends inside a record. Copy it again.") from None
            cause = text.not_text(request) if text.UNDECODED in line else str(error)
            reason = "comment" if text.is_remark(line) else malformed(cause)
        records.append(record)
        numbers.append(number)
        reasons.append(reason)
    return records, numbers, reasons
