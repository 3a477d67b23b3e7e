"""The file that holds an index, and its checksums.

It is a row of sections, then a JSON header, then the header's length, then the CRC of those two. The header says where
each section lies, and has a CRC for each block of them. So a reader may check all blocks, or only those that it reads.
"""

import json
import mmap
from collections.abc import Callable
from struct import Struct
from typing import IO, Any
from zlib import crc32

from gatsy.store.base import Json

_BLOCK = 1 << 16
_LENGTH_BYTES = 8
_CRC_BYTES = 4


class Writer:
    def __init__(self, file: IO[bytes]) -> None:
        self.header: Json = {}
        self._file = file
        self._size = 0
        self._crcs: list[int] = []

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        self._write_all(rest)
        while rest:
            if self._size % _BLOCK == 0:
                self._crcs.append(0)
            piece = rest[: _BLOCK - self._size % _BLOCK]
            self._crcs[-1] = crc32(piece, self._crcs[-1])
            self._size += len(piece)
            rest = rest[len(piece) :]

    def section(self, name: str, data: bytes) -> int:
        """Returns where it starts."""
        self.write(bytes(-self._size % 8))
        start = self._size
        self.write(data)
        self.header[name] = [start, self._size]
        return start

    def finish(self) -> None:
        header = json.dumps(self.header | {"size": self._size, "crcs": self._crcs}).encode()
        ending = header + len(header).to_bytes(_LENGTH_BYTES, "little")
        self._write_all(memoryview(ending + crc32(ending).to_bytes(_CRC_BYTES, "little")))

    def _write_all(self, rest: memoryview) -> None:
        """The file has no buffer, so one call may write only a part."""
        while rest:
            rest = rest[self._file.write(rest) :]


class WholeFile:
    """For a service: all blocks are checked at once, and lookups then read the mapping itself."""

    def __init__(self, path: str) -> None:
        """ValueError if the file is not what was written."""
        self.data, self.header = _map(path)
        if not all(_is_sound(self.data, self.header, block) for block in range(len(self.header["crcs"]))):
            raise ValueError(f"{path} fails its checksum")

    def section(self, name: str, kind: Any) -> Any:
        return memoryview(self.data)[slice(*self.header[name])].cast(kind)


class LazyFile:
    """For a few lookups: a block is checked when it is first read. If it is damaged, `repair` gives the file anew."""

    def __init__(self, path: str, repair: Callable[[], WholeFile]) -> None:
        """ValueError if the header is not what was written."""
        self._mapping, self.header = _map(path)
        self._repair = repair
        self._checked: set[int] = set()

    @property
    def data(self) -> "LazyFile":
        return self

    def __getitem__(self, span: slice) -> bytes:
        for block in range(span.start // _BLOCK, -(-span.stop // _BLOCK)):
            if block not in self._checked and not _is_sound(self._mapping, self.header, block):
                self._mapping = self._repair().data
            self._checked.add(block)
        return self._mapping[span]

    def section(self, name: str, kind: Any) -> Any:
        number = Struct(kind)
        start, stop = self.header[name]
        return _LazySection(self, range(start, stop, number.size), number)


class _LazySection:
    """Numbers that are indexed and sliced as a memoryview's are."""

    def __init__(self, file: LazyFile, offsets: range, number: Struct) -> None:
        self._file = file
        self._offsets = offsets
        self._number = number

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return _LazySection(self._file, self._offsets[at], self._number)
        start = self._offsets[at]
        return self._number.unpack(self._file[start : start + self._number.size])[0]


def _map(path: str) -> tuple[mmap.mmap, Json]:
    with open(path, "rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    end = len(data) - _LENGTH_BYTES - _CRC_BYTES
    start = end - int.from_bytes(data[end:-_CRC_BYTES], "little")
    if not 0 <= start < end or crc32(data[start:-_CRC_BYTES]) != int.from_bytes(data[-_CRC_BYTES:], "little"):
        raise ValueError(f"{path} fails its checksum")

    header = json.loads(data[start:end])
    if header["size"] != start:
        raise ValueError(f"{path} is not as long as it was")
    return data, header


def _is_sound(data: mmap.mmap, header: Json, block: int) -> bool:
    stop = min((block + 1) * _BLOCK, header["size"])
    return crc32(memoryview(data)[block * _BLOCK : stop]) == header["crcs"][block]
