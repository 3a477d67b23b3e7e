"""A store under an S3 prefix."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from gatsy.store.base import Store
from gatsy.store.s3_client import S3Settings, error_code, means_absent


class S3Store(Store):
    def __init__(self, path: str) -> None:
        self.location = f"s3://{path}"
        self._bucket, _, prefix = path.partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._settings = S3Settings.find()

    @contextmanager
    def _calling(self, key: str) -> Iterator[tuple[Any, dict[str, str]]]:
        with self._settings.calling(self.address(key)) as client:
            yield client, {"Bucket": self._bucket, "Key": self._prefix + key}

    def _get(self, key: str) -> tuple[bytes | None, str]:
        with self._calling(key) as (client, target):
            try:
                reply = client.get_object(**target)
            except ClientError as error:
                if means_absent(error, client, self._bucket, target["Key"]):
                    return None, ""
                raise
            try:
                return reply["Body"].read(), reply["ETag"]
            except BotoCoreError:
                # boto3 retries a request, but a body that breaks off only in a managed transfer.
                client.download_fileobj(Fileobj=(whole := io.BytesIO()), **target)
                return whole.getvalue(), reply["ETag"]

    def read(self, key: str) -> bytes | None:
        return self._get(key)[0]

    def write(self, key: str, data: bytes) -> None:
        with self._calling(key) as (client, target):
            client.put_object(Body=data, **target)

    def copy(self, source: str, key: str) -> None:
        with self._calling(key) as (client, target):
            try:
                client.copy_object(CopySource={"Bucket": self._bucket, "Key": self._prefix + source}, **target)
            except ClientError as error:
                if not means_absent(error, client, self._bucket, self._prefix + source):
                    raise

    def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        present, tag = self._get(key)
        if present != old:
            return False
        # MinIO accepts If-Match on a missing key, so a first write needs If-None-Match.
        condition = {"IfNoneMatch": "*"} if old is None else {"IfMatch": tag}
        with self._calling(key) as (client, target):
            try:
                client.put_object(Body=new, **target, **condition)
            except ClientError as error:
                if error_code(error) not in ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"):
                    raise
                # A retry fails its condition against our own write if the first reply was lost.
                return error.response["ResponseMetadata"]["RetryAttempts"] > 0 and self.read(key) == new
        return True

    def _faults(self, key: str) -> list[str]:
        """`swap` compares before it writes, so only a race would show that the server ignores its condition."""
        with self._calling(key) as (client, target):

            def accepts(data: bytes, **condition: str) -> bool:
                try:
                    client.put_object(Body=data, **target, **condition)
                except ClientError as error:
                    if error_code(error) not in ("PreconditionFailed", "NotImplemented"):
                        raise
                    return False
                return True

            found = []
            if not accepts(b"first", IfNoneMatch="*"):
                found.append("refuses If-None-Match")
            stale = client.put_object(Body=b"second", **target)["ETag"]
            if not accepts(b"third", IfMatch=stale):
                found.append("refuses If-Match")
            elif accepts(b"fourth", IfMatch=stale):
                found.append("ignores If-Match")
            if accepts(b"fifth", IfNoneMatch="*"):
                found.append("ignores If-None-Match")
        return found

    def _list(self, folder: str, section: str, name: str, **options: str) -> list[str]:
        with self._calling(f"{folder}/" if folder else "") as (client, target):
            pages = client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=target["Key"], **options
            )
            return sorted(item[name].removeprefix(self._prefix) for page in pages for item in page.get(section, []))

    def keys(self, folder: str) -> list[str]:
        return [key for key in self._list(folder, "Contents", "Key") if not key.endswith("/")]

    def folders(self, folder: str) -> list[str]:
        return sorted(key.split("/")[-2] for key in self._list(folder, "CommonPrefixes", "Prefix", Delimiter="/"))

    def delete(self, key: str) -> None:
        for each in [*self._list(key, "Contents", "Key"), key]:
            with self._calling(each) as (client, target):
                client.delete_object(**target)
