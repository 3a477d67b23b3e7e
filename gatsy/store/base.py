"""The contract that every store keeps."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from typing import Any

from gatsy.errors import Damaged, InputError

Json = dict[str, Any]


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def to_json(value: Json) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()


class Store(ABC):
    """Whole files under slash-separated keys. Stores can be pickled, so Spark's tasks use them too."""

    location: str

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """The file's bytes, or None if there is none."""

    @abstractmethod
    def write(self, key: str, data: bytes) -> None:
        """Create or replace the file. A reader sees the old one or the new one, whole."""

    @abstractmethod
    def copy(self, source: str, key: str) -> None:
        """As `write`, with the bytes of the file `source`. If there is none, nothing happens."""

    @abstractmethod
    def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        """Write `new` only if the file still holds `old` (None: does not exist), and say whether it did."""

    @abstractmethod
    def keys(self, folder: str) -> list[str]:
        """Every file under the folder, sorted."""

    @abstractmethod
    def folders(self, folder: str) -> list[str]:
        """The names of the folders right under the folder, sorted."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove a file, or a folder with all that it holds. It need not exist."""

    def require_conditional_writes(self) -> None:
        key = f".check-{os.urandom(4).hex()}"
        faults = self._faults(key)
        self.delete(key)
        if faults:
            raise InputError(
                f"store: {self.location} {' and '.join(faults)}. Publishing needs conditional writes, "
                "or two runs could overwrite each other. Upgrade the server, or use another store."
            )

    def _faults(self, key: str) -> list[str]:
        """Try `swap` on an unused key, which the caller deletes, and say what would make publishing unsafe."""
        works = self.swap(key, None, b"1") and self.swap(key, b"1", b"2") and self.read(key) == b"2"
        return [] if works else ["loses conditional writes"]

    def address(self, key: str) -> str:
        return f"{self.location}/{key}"

    def read_json(self, key: str) -> Json | None:
        data = self.read(key)
        return None if data is None else self.parse_json(key, data)

    def parse_json(self, key: str, data: bytes) -> Json:
        try:
            value = json.loads(data)
        except ValueError:
            value = None
        if not isinstance(value, dict):
            raise Damaged(f"{self.address(key)} is damaged: it is not a JSON object.")
        return value
