"""Files of any format to Arrow tables of one shape, with no Spark.

A format's module has `columns`, which looks at a file's start, and `read`, which gives a piece's rows.
"""

import lzma
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import ModuleType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.cells import is_list, lengths, lists, present, texts
from gatsy.errors import InputError
from gatsy.ingest.accounting import DROPPED_AS, LINE
from gatsy.ingest.columns import FEATURES, Request, path_columns
from gatsy.ingest.files import Piece
from gatsy.ingest.formats import delimited, jsons, parquet, text, whole
from gatsy.ingest.formats.header import is_surely_a_header

# A column that tells the input's top-level records apart, where they have no id.
RECORD = "_record"
_FORMATS = {
    **dict.fromkeys(("csv", "tsv"), delimited),
    **dict.fromkeys(("json", "jsonl", "ndjson", "listens", "jspf"), jsons),
    "parquet": parquet,
}


def read_pieces(pieces: list[Piece], request: Request) -> Iterator[pa.Table]:
    """The pieces' rows in order, with the request's schema and the bookkeeping."""
    for piece in pieces:
        constants, wanted = _split(piece, request)
        row = piece.number << 32
        with _naming(piece, request):
            for table in _format(piece, request).read(piece, request, wanted):
                for column, value in constants.items():
                    table = table.append_column(column, pa.repeat(value, table.num_rows))
                if RECORD in request.settings():
                    lines = abs(table[LINE].to_numpy().astype(int))
                    table = table.append_column(RECORD, pa.array((piece.number << 32) + lines))
                if table.num_rows:
                    yield conformed(table, request, row, piece.file.path)
                row += table.num_rows


def conformed(table: pa.Table, request: Request, first_row: int, origin: str) -> pa.Table:
    """A format's rows, numbered and in the request's types."""
    count = table.num_rows
    cells = dict(zip(table.column_names, table.columns, strict=True))

    def column(name: str, kind: pa.DataType) -> pa.Array:
        if name == FEATURES:
            features = [column(each, kind.value_type) for each in request.features()]
            by_row = np.arange(len(features) * count).reshape(-1, count).T.ravel()
            return lists(pa.concat_arrays(features).take(by_row), np.full(count, len(features)))
        try:
            return _cast(cells[name].combine_chunks(), kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f'{request.settings()[name]} is "{name}", but {origin} holds {cells[name].type} there, '
                f"which cannot be read as {kind}. Give all of the input's files one type for it."
            ) from None

    columns = [column(field.name, field.type) for field in request.schema()]
    bookkeeping = [first_row + np.arange(count), cells[LINE], cells[DROPPED_AS]]
    return pa.table([*columns, *bookkeeping], request.schema_with_bookkeeping())


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if is_list(kind) and is_list(cells.type):
        return lists(_cast(pc.list_flatten(cells), kind.value_type), lengths(cells))
    if is_list(kind):
        values = _cast(cells, kind.value_type)
        return lists(values.drop_null(), present(values))
    return texts(cells) if kind == pa.string() else cells.cast(kind, safe=False)


def columns_of(piece: Piece, request: Request) -> dict[str, pa.DataType]:
    """The columns that the file has, or that its first records have."""
    with _naming(piece, request):
        own = _format(piece, request).columns(piece, request, _split(piece, request)[1])
    return own | dict.fromkeys([*path_columns(piece), RECORD], pa.string()) if own else {}


def is_json(piece: Piece, request: Request) -> bool:
    with _naming(piece, request):
        return _format(piece, request) is jsons


def has_names(piece: Piece, request: Request, columns: Collection[str]) -> bool:
    """Whether what the file gives as its columns are surely names, which a message may show."""
    with _naming(piece, request):
        kind = _format(piece, request)
    return kind is parquet or (kind is delimited and is_surely_a_header(columns, request))


def locate(piece: Piece, request: Request, line: int) -> str:
    """For messages. Where the piece is not the file's first, this reads all that comes before it."""
    if line < 0:
        return f"{piece.file.path}, record {-line:,}"
    before = _format(piece, request).lines_before(piece, request, _split(piece, request)[1]) if piece.start else 0
    return f"{piece.file.path}, line {before + line}"


def _split(piece: Piece, request: Request) -> tuple[dict[str, str], dict[str, str]]:
    """The requested columns that the path gives, and those that the file must."""
    given = path_columns(piece)
    settings = request.settings()
    constants = {column: given[column] for column in settings if column in given}
    return constants, {column: setting for column, setting in settings.items() if column not in (*given, RECORD)}


def _format(piece: Piece, request: Request) -> ModuleType:
    if whole.COLUMN in request.settings():
        return whole
    named = request.spec.format or piece.file.name.rpartition(".")[2].lower()
    if named in _FORMATS:
        return _FORMATS[named]

    start = text.head(piece, request)
    if start.startswith("PK\x03\x04"):
        raise InputError(f"{piece.file.path} is a zip archive or a workbook. Unpack it, or save it as CSV.")
    if start.startswith("%PDF"):
        raise InputError(
            f"{piece.file.path} is a PDF. Leave it out of {request.place}.path, with a glob such as *.csv."
        )
    if start.startswith("PAR1"):
        return parquet
    return jsons if "".join(start[:200].split()).startswith(("{", "[{")) else delimited


@contextmanager
def _naming(piece: Piece, request: Request) -> Iterator[None]:
    """Reword what a damaged file raises."""
    try:
        yield
    except FileNotFoundError:
        raise piece.file.gone() from None
    except PermissionError as error:
        raise InputError(f"{request.place}: cannot open {piece.file.path} ({error}).") from None
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowInvalid) as error:
        # After its colon, a parser's message may quote what it was reading.
        cause = str(error).partition(": ")[0] if isinstance(error, pa.ArrowInvalid) else error
        raise InputError(f"{piece.file.path} is truncated or corrupt ({cause}). Copy it again.") from None
