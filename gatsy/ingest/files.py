"""Which files an input names, and the pieces that tasks read them in."""

import functools
import glob
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from pyarrow import fs

from gatsy.errors import InputError

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}
# What Spark, Hadoop and desktops leave beside the data. A file such as `_x.csv` is data.
_DEBRIS = re.compile(r"\..*|_SUCCESS|_(common_)?metadata|_(started|committed)_.*|.*_\$folder\$|~\$.*|Thumbs\.db")
# These tables keep the files of deleted and rewritten rows, and only their logs say which files count.
_TABLE_LOGS = {"/_delta_log/": "Delta", "/.hoodie/": "Hudi"}
_SPLITTABLE = 1 << 20
# As the size of a piece, this keeps every file whole.
UNCUT = 1 << 62


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified: int | None = None
    """In nanoseconds since 1970. Runs of version 0.2.0 did not record it."""

    def is_still(self, now: "File") -> bool:
        return self.size == now.size and self.modified in (None, now.modified)

    def gone(self) -> InputError:
        return InputError(f"{self.path} has disappeared since this run listed it. Run it again.")

    def changed(self) -> InputError:
        return InputError(f"{self.path} has changed since this run listed it. Run it again, once it is complete.")

    @property
    def codec(self) -> str | None:
        return CODECS.get(os.path.splitext(self.path)[1].lower())

    @property
    def name(self) -> str:
        """The base name, without its compression's ending."""
        base = os.path.basename(self.path)
        return os.path.splitext(base)[0] if self.codec else base

    @property
    def expansion(self) -> int:
        """Roughly how many bytes of text one byte of the file stands for."""
        return 4 if self.codec or self.name.endswith(".parquet") else 1

    @property
    def partitions(self) -> dict[str, str]:
        """The values of folders named like `dt=2026-03-31`."""
        found = (folder.partition("=") for folder in self.path.split("/")[:-1])
        return {key: unquote(value) for key, equals, value in found if equals}


@dataclass(frozen=True)
class Piece:
    """The records of a file that start in a range of its bytes."""

    file: File
    filesystem: Any
    label: str
    """The file's path from the folder that all the input's files share."""
    number: int
    start: int
    end: int

    @property
    def size(self) -> int:
        """Roughly, in bytes of text."""
        return (self.end - self.start) * self.file.expansion

    @property
    def is_whole_file(self) -> bool:
        return self.end - self.start == self.file.size

    def open(self) -> Any:
        handle = self.filesystem.open_input_file(self.file.path.removeprefix("s3://"))
        if handle.size() != self.file.size:
            raise self.file.changed()
        return handle


def _filesystem(path: str) -> Any:
    if not path.startswith("s3://"):
        return fs.LocalFileSystem()
    from gatsy.store.s3 import S3Settings

    return S3Settings.find().filesystem(path.split("/")[2])


def list_files(place: str, paths: list[str], globs: Sequence[list[str]] = (), required: bool = True) -> list[File]:
    found: dict[str, File] = {}
    for path in paths:
        try:
            files = _match(place, path, globs)
        except OSError as error:
            raise InputError(f"{place}.path: cannot list {path}: {error}") from None
        if required and not files:
            named = f" that {place}.files matches" if globs and ["*"] not in globs else ""
            raise InputError(
                f"{place}.path: there is no file at {path}{named}. Relative paths start at the config file."
            )
        found |= {file.path: file for file in files}
    return list(found.values())


def _match(place: str, path: str, globs: Sequence[list[str]]) -> list[File]:
    filesystem = _filesystem(path)
    scheme = "s3://" if path.startswith("s3://") else ""
    plain = path.removeprefix(scheme)
    roots = [filesystem.get_file_info(plain)]
    if roots[0].type == fs.FileType.NotFound and re.search(r"[*?[]", plain):
        roots = _glob(filesystem, plain, on_s3=bool(scheme))

    infos = [root for root in roots if root.is_file]
    for folder in [root.path for root in roots if root.type == fs.FileType.Directory]:
        inside = [info for info in filesystem.get_file_info(fs.FileSelector(folder, recursive=True)) if info.is_file]
        for log, kind in _TABLE_LOGS.items():
            if any(log in info.path for info in inside):
                raise InputError(f"{place}.path: {path} is a {kind} table. Read it with `table:`, not `path:`.")
        infos += _chosen(inside, folder, globs)

    files = {File(scheme + info.path, info.size, info.mtime_ns) for info in infos}
    return sorted(files, key=lambda file: _natural(file.path))


def _chosen(inside: list[Any], folder: str, globs: Sequence[list[str]]) -> list[Any]:
    """Of a folder's files, those that the first fruitful group of globs matches. Without globs, all of its data."""
    if not globs:
        return [info for info in inside if _is_data(info.path.removeprefix(folder))]
    matches = ([info for info in inside if _is_named(info.path, folder, group)] for group in globs)
    return next(filter(None, matches), [])


def _is_named(path: str, root: str, globs: list[str]) -> bool:
    """Whether the path ends like one of the globs, in any letter case, and compressed or not."""
    plain = PurePosixPath(os.path.dirname(path).lower(), File(path, 0).name.lower())
    below = path.removeprefix(root)
    # A hidden file is meant if the glob spells out its dot.
    return any(
        plain.match(each.lower()) and _is_data(os.path.dirname(below) if each[0] == "." else below) for each in globs
    )


def _is_data(path: str) -> bool:
    return not any(_DEBRIS.fullmatch(name) or name in ("_temporary", "__MACOSX") for name in path.split("/"))


def _natural(path: str) -> list[str]:
    """Orders part-2 before part-10."""
    return [*(text.zfill(20) if text.isdigit() else text for text in re.split(r"(\d+)", path)), path]


def _glob(filesystem: Any, pattern: str, on_s3: bool) -> list[Any]:
    """A folder that exists stands for itself, even if it is named like a pattern, as `x [1]` is."""
    root, *rest = pattern.split("/")
    while len(rest) > 1 and (not re.search(r"[*?[]", rest[0]) or _exists(filesystem, f"{root}/{rest[0]}")):
        root = f"{root}/{rest.pop(0)}"

    if on_s3:
        infos = filesystem.get_file_info(fs.FileSelector(root, allow_not_found=True, recursive=True))
        infos = [info for info in infos if _matches(info.path.removeprefix(f"{root}/").split("/"), rest)]
    else:
        infos = filesystem.get_file_info(glob.glob("/".join([glob.escape(root), *rest]), recursive=True))
    # A hidden file is meant if the pattern spells out its dot.
    return [info for info in infos if rest[-1].startswith(".") or not _DEBRIS.fullmatch(info.base_name)]


def _exists(filesystem: Any, path: str) -> bool:
    return filesystem.get_file_info(path).type != fs.FileType.NotFound


def _matches(names: list[str], patterns: list[str]) -> bool:
    if not names or not patterns:
        return names == patterns
    if patterns[0] == "**":
        return _matches(names, patterns[1:]) or _matches(names[1:], patterns)
    return fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


def cut(files: list[File], piece_bytes: int = UNCUT) -> list[Piece]:
    """The files as numbered pieces, in order."""
    filesystem = functools.cache(_filesystem)
    shared = os.path.commonprefix([file.path for file in files]).rpartition("/")[0]
    pieces: list[Piece] = []
    for file in files:
        bucket = "/".join(file.path.split("/")[:3])
        count = 1 if file.codec else max(1, math.ceil(file.size * file.expansion / max(piece_bytes, _SPLITTABLE)))
        for i in range(count):
            start = file.size * i // count
            end = file.size * (i + 1) // count
            pieces.append(Piece(file, filesystem(bucket), file.path[len(shared) + 1 :], len(pieces), start, end))
    return pieces
