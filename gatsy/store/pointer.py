"""`current.json`: which run is live."""

from datetime import UTC, datetime, timedelta
from typing import Any

from gatsy.errors import Damaged, InputError, StoreError
from gatsy.store import paths
from gatsy.store.base import Json, Store, checksum

FORMAT = 1
_KEYS: dict[str, Any] = {
    "format": int,
    **dict.fromkeys(("run_id", "base_run_id", "as_of", "published_at", "manifest_sha256"), str),
    **dict.fromkeys(("history", "rejected"), list),
    "hold": str | None,
}


def timestamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%S.%fZ}"


def now() -> str:
    return timestamp(datetime.now(UTC))


def ago(seconds: float) -> str:
    return timestamp(datetime.now(UTC) - timedelta(seconds=seconds))


def read_pointer(store: Store) -> tuple[Json | None, bytes | None]:
    """The pointer, and its bytes for `Store.swap`."""
    data = store.read(paths.POINTER)
    return parse_pointer(store, data), data


def parse_pointer(store: Store, data: bytes | None) -> Json | None:
    if data is None:
        return None
    address = store.address(paths.POINTER)
    try:
        pointer = store.parse_json(paths.POINTER, data)
    except Damaged:
        pointer = {}
    if pointer.get("format", FORMAT) != FORMAT:
        raise StoreError(
            f"{address} has format {pointer['format']}, and this gatsy reads format {FORMAT}. Upgrade gatsy."
        )
    if not all(isinstance(pointer.get(key, ...), kind) for key, kind in _KEYS.items()):
        raise Damaged(f"{address} is damaged. Write it anew with `gatsy rollback {store.location} --to ID`.")
    return pointer


def require_pointer(store: Store) -> Json:
    pointer, _ = read_pointer(store)
    if pointer is None:
        raise InputError(f"{store.location} has no published run. Check the address, or run `gatsy run`.")
    return pointer


def published_ids(pointer: Json | None) -> list[str]:
    """The runs that went live and still stand, oldest first. The last is live."""
    return [*pointer["history"], pointer["base_run_id"]] if pointer else []


def read_manifest(store: Store, run_id: str) -> Json:
    key = paths.of_run(run_id, paths.MANIFEST)
    manifest = store.read_json(key)
    if manifest is None or "files" not in manifest:
        raise Damaged(f"{store.address(key)} is missing.")
    return manifest


def live_manifest(store: Store, pointer: Json) -> Json:
    key = paths.of_run(pointer["run_id"], paths.MANIFEST)
    data = store.read(key)
    if data is None or checksum(data) != pointer["manifest_sha256"]:
        raise Damaged(f"{store.address(key)} is missing or fails its checksum.")
    return store.parse_json(key, data)
