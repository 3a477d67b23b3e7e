"""How a stage writes, so that it may stall at any line and wake after its retry has gone live.

1. An attempt writes only in a folder of its own.
2. It wins by creating the stage's marker, which fails if there is one.
3. The files that the marker names are then put in their place. Anyone may repeat that step: the bytes are the same.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gatsy.store import paths
from gatsy.store.base import Json, Store, checksum, to_json

# An edition is made like a stage, and its manifest is its marker.
EDIT = "edit"
_COPIES_AT_ONCE = 8


@dataclass(frozen=True)
class Attempt:
    store: Store
    run_id: str
    stage: str
    name: str = field(default_factory=lambda: os.urandom(6).hex())

    @property
    def folder(self) -> str:
        return paths.of_run(self.run_id, f"{paths.attempts(self.stage)}/{self.name}")

    def key(self, path: str) -> str:
        """Where the file lies until this attempt has won."""
        return f"{self.folder}/{path}"

    def write(self, path: str, data: bytes) -> Json:
        """Write a file, and return its record for the marker."""
        self.store.write(self.key(path), data)
        return {"path": paths.of_run(self.run_id, path), "bytes": len(data), "sha256": checksum(data)}

    def copy(self, record: Json, path: str) -> Json:
        """As `write`, with the bytes of a recorded file."""
        self.store.copy(record["path"], self.key(path))
        return record | {"path": paths.of_run(self.run_id, path)}

    def finish(self, marker: Json) -> bool:
        """Try to win with the `files` that `marker` lists. Either way, the winner's are in place afterwards."""
        key = _marker_key(self.run_id, self.stage)
        won = self.store.swap(key, None, to_json(marker | {"attempt": self.name}))
        settle(self.store, self.run_id, self.stage)
        return won


def settle(store: Store, run_id: str, stage: str) -> Json | None:
    """The stage's marker, if it has one. Its files are then in place, and the attempts' folders are gone."""
    marker = store.read_json(_marker_key(run_id, stage))
    if marker is None:
        return None

    attempts = paths.of_run(run_id, paths.attempts(stage))
    waiting = set(store.keys(attempts))
    if not waiting:
        return marker

    winner = Attempt(store, run_id, stage, marker.get("attempt", ""))
    places = {winner.key(paths.within_run(file["path"])): file["path"] for file in marker["files"]}
    sources = sorted(waiting & places.keys())
    with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
        # A source goes only once somebody has copied them all, so one that is missing is in place.
        list(pool.map(store.copy, sources, map(places.__getitem__, sources)))
    store.delete(attempts)
    return marker


def _marker_key(run_id: str, stage: str) -> str:
    return paths.of_run(run_id, paths.MANIFEST if stage == EDIT else paths.marker(stage))
