"""A piece of a text file, as blocks of lines."""

import codecs
import io
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from gatsy.errors import InputError
from gatsy.ingest.columns import Request
from gatsy.ingest.files import Piece

BLOCK = 8 << 20
LONGEST_LINE = 64 << 20
LARGEST_DOCUMENT = 256 << 20
# How far to look each way from a cut for quoted cells; so the longest cell that is sure to keep its line breaks.
MARGIN = 1 << 18

# Bytes that do not decode become a zero, which no text holds. Their row is then malformed.
UNDECODED = "\0"
_AS_ZERO = "gatsy.zero"
codecs.register_error(_AS_ZERO, lambda error: (UNDECODED, error.end))

# Given lines and the index of one: how many lines from there on belong to a record that began earlier.
Overhang = Callable[[list[str], int], int]


def head(piece: Piece, request: Request) -> str:
    """The start of the file."""
    with _decoded(piece, request, _whole_file(piece), "") as file:
        return file.read(MARGIN)


def require_text(piece: Piece, request: Request, start: str) -> None:
    """A few bytes that do not decode spoil only their rows. Many show another encoding."""
    if start.count(UNDECODED) > len(start) / 4:
        raise InputError(f"{piece.file.path}: {not_text(request)}.")


def whole(piece: Piece, request: Request) -> str:
    with _decoded(piece, request, _whole_file(piece), "") as file:
        blocks = list(islice(iter(lambda: file.read(BLOCK), ""), LARGEST_DOCUMENT // BLOCK + 1))
    if sum(map(len, blocks)) > LARGEST_DOCUMENT:
        raise InputError(
            f"{piece.file.path} is one document of over {LARGEST_DOCUMENT >> 20} MB, which is the limit. "
            "Split it, or save it as JSON lines."
        )
    return "".join(blocks)


def line_end(start: str) -> str:
    """From the start of a file. A line that ends in "\\r\\n" is cut at the "\\n"."""
    return "\r" if start.count("\r") > 2 * start.count("\n") else "\n"


def blocks(piece: Piece, request: Request, end: str, overhang: Overhang) -> Iterator[tuple[pa.Array, bool]]:
    """Blocks of whole records, as lines without their `end`. Also whether the file stops in that block's last line."""
    if piece.is_whole_file:
        stream = _whole_file(piece)
    else:
        start, stop = (first_record(piece, offset, end, overhang) for offset in (piece.start, piece.end))
        stream = piece.open().get_stream(start, stop - start)

    with _decoded(piece, request, stream, end) as file:
        block = _read(piece, file, BLOCK)
        while block:
            ahead = _read(piece, file, MARGIN)
            taken = _rest_of_record(block[-MARGIN:], len(block) > MARGIN, ahead, end, overhang)
            block += ahead[:taken]

            lines = pc.split_pattern(pa.array([block.removesuffix(end)]), end).flatten()
            yield lines, not block.endswith(end)
            block = ahead[taken:] + _read(piece, file, BLOCK)


def first_record(piece: Piece, offset: int, end: str, overhang: Overhang) -> int:
    """Where the first record at or after the offset starts. The pieces on both sides of a cut get the same answer."""
    if not 0 < offset < piece.file.size:
        return offset
    first = max(0, offset - MARGIN)
    # Latin-1 has one character for each byte, and agrees with UTF-8 on quotes, separators and line ends.
    with io.TextIOWrapper(piece.open().get_stream(first, piece.file.size - first), "latin-1", newline=end) as file:
        behind = _read(piece, file, offset - first)
        ahead = _read(piece, file, MARGIN)
    taken = _rest_of_record(behind, first > 0, ahead, end, overhang)
    return min(first + len(behind) + taken, piece.file.size)


def _rest_of_record(behind: str, starts_midway: bool, ahead: str, end: str, overhang: Overhang) -> int:
    """How many characters `ahead` belong to a record that began `behind`, whose first line may be a part of one."""
    before = behind.split(end)[starts_midway:-1]
    after = ahead.split(end)
    return sum(len(line) + 1 for line in after[: overhang(before + after, len(before))])


def lines_before(piece: Piece, end: str, overhang: Overhang) -> int:
    stream = piece.open().get_stream(0, first_record(piece, piece.start, end, overhang))
    return sum(block.count(end.encode()) for block in iter(lambda: stream.read(BLOCK), b""))


def is_remark(line: str) -> bool:
    """Of a line that is no valid record."""
    return line.lstrip().startswith(("#", "// ", "```"))


def not_text(request: Request) -> str:
    return (
        f"it is not {request.spec.encoding} text. Unless it is damaged, set {request.place}.encoding, "
        "such as to cp1252 for Windows exports or utf-16 for Excel's Unicode text"
    )


def _read(piece: Piece, file: IO[str], size: int) -> str:
    """That many characters, and the rest of their last line."""
    start = file.read(size)
    rest = file.readline(LONGEST_LINE)
    if len(rest) == LONGEST_LINE:
        raise InputError(
            f"{piece.file.path} has a line of over {LONGEST_LINE >> 20} MB, which is the limit. Check its line ends."
        )
    return start + rest


def _whole_file(piece: Piece) -> Any:
    codec = piece.file.codec
    return lzma.open(piece.open()) if codec == "xz" else pa.input_stream(piece.open(), compression=codec)


@contextmanager
def _decoded(piece: Piece, request: Request, stream: Any, end: str) -> Iterator[IO[str]]:
    encoding = "utf-8-sig" if request.spec.encoding == "utf-8" else request.spec.encoding
    try:
        with io.TextIOWrapper(io.BufferedReader(stream, 1 << 20), encoding, _AS_ZERO, newline=end) as file:
            yield file
    except UnicodeError:  # UTF-16 without its byte order mark.
        raise InputError(f"{piece.file.path}: {not_text(request)}.") from None
