"""Input files on S3, for pyarrow's readers.

pyarrow's own S3FileSystem is a second client with a second chain of credentials. It also drops its retry strategy when
it is pickled, and raises the same OSError for an outage as for a refusal. So the bytes come through boto3.
"""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from botocore.exceptions import BotoCoreError, ClientError
from pyarrow import fs

from gatsy.store.s3_client import ATTEMPTS, error_code, means_absent

# Decompressors ask for a few kilobytes at a time, and each read is a request.
_READ_AHEAD = 1 << 20
Calling = Callable[[str], AbstractContextManager[Any]]


@dataclass(frozen=True)
class S3Files:
    """The two calls of a pyarrow file system that reading needs. Paths are `bucket/key`."""

    calling: Calling
    bucket: str

    def get_file_info(self, what: str | fs.FileSelector) -> Any:
        return self._info(what.rstrip("/")) if isinstance(what, str) else self._inside(what)

    def open_input_file(self, path: str) -> pa.NativeFile:
        info = self._info(path)
        if not info.is_file:
            raise FileNotFoundError(f"s3://{path}")
        raw = _Object(self.calling, self.bucket, _key(path), info.size)
        return pa.PythonFile(io.BufferedReader(raw, _READ_AHEAD), "r")

    def _info(self, path: str) -> fs.FileInfo:
        key = _key(path)
        if not key:
            return fs.FileInfo(path, fs.FileType.Directory)
        with self.calling(f"s3://{path}") as client:
            try:
                head = client.head_object(Bucket=self.bucket, Key=key)
            except ClientError as error:
                # A role that is limited to `folder/*` is refused the key `folder`.
                if error_code(error) in ("403", "404") and self._is_folder(client, key):
                    return fs.FileInfo(path, fs.FileType.Directory)
                if means_absent(error, client, self.bucket, key):
                    return fs.FileInfo(path, fs.FileType.NotFound)
                raise
        return fs.FileInfo(path, fs.FileType.File, size=head["ContentLength"], mtime=head["LastModified"])

    def _is_folder(self, client: Any, key: str) -> bool:
        return bool(client.list_objects_v2(Bucket=self.bucket, Prefix=f"{key}/", MaxKeys=1).get("Contents"))

    def _inside(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        """Everything under a folder, at any depth. A folder is there while a key starts with it."""
        assert selector.recursive
        root = selector.base_dir.rstrip("/")
        files = []
        folders = set()
        with self.calling(f"s3://{root}") as client:
            for page in client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=_key(f"{root}/")):
                for item in page.get("Contents", []):
                    path = f"{self.bucket}/{item['Key']}"
                    if not path.endswith("/"):
                        files.append(fs.FileInfo(path, fs.FileType.File, size=item["Size"], mtime=item["LastModified"]))
                    while len(path := path.rpartition("/")[0]) > len(root):
                        folders.add(path)
        return files + [fs.FileInfo(folder, fs.FileType.Directory) for folder in sorted(folders)]


def _key(path: str) -> str:
    return path.partition("/")[2]


class _Object(io.RawIOBase):
    def __init__(self, calling: Calling, bucket: str, key: str, size: int) -> None:
        self.calling = calling
        self.target = {"Bucket": bucket, "Key": key}
        self.address = f"s3://{bucket}/{key}"
        self.size = size
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self.size)

    def _next(self, count: int) -> bytes:
        end = min(self.position + count, self.size)
        if end <= self.position:
            return b""
        with self.calling(self.address) as client:
            data = self._range(client, f"bytes={self.position}-{end - 1}")
        if data is None:
            raise FileNotFoundError(self.address)
        self.position += len(data)
        return data

    def _range(self, client: Any, span: str) -> bytes | None:
        """boto3 retries a request, but not a body that breaks off."""
        left = ATTEMPTS
        while True:
            try:
                body = client.get_object(Range=span, **self.target)["Body"]
            except client.exceptions.NoSuchKey:
                return None
            try:
                return body.read()
            except BotoCoreError:
                left -= 1
                if not left:
                    raise
