"""Verified tables on local disk, shared by every process that reads the same store."""

import fcntl
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from gatsy.store.base import Json, Store, checksum, to_json
from gatsy.store.index import VERSION, Index
from gatsy.store.index_file import LazyFile, WholeFile
from gatsy.store.pointer import live_manifest

Cache = str | os.PathLike[str] | None

# The live table and the one that a rollback would want.
_KEPT = 2
# A child that is forked in the middle of an import can never finish it, so a fork waits for those here.
_importing = threading.RLock()
os.register_at_fork(before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release)


class IndexCache(NamedTuple):
    store: Store
    chosen: Cache
    """The caller's folder, if it gave one."""
    is_lazy: bool = False
    """Whether a cached file's blocks are checked as they are read, and not all when it is opened."""

    def live(self, pointer: Json) -> Index:
        """If it is cached, nothing is read from the store."""
        return self._index(pointer["manifest_sha256"], lambda: live_manifest(self.store, pointer)["files"])

    def of_run(self, files: list[Json]) -> Index:
        """These are kept apart, so that looking at a few runs does not push out the one that services use."""
        return self._index(to_json({"files": files}).decode(), lambda: files, "other-runs")

    def _index(self, key: str, files: Callable[[], list[Json]], subfolder: str = "") -> Index:
        root = self._named_folder() or platformdirs.user_cache_dir("gatsy")
        folder = Path(root, checksum(self.store.location.encode())[:16], subfolder)
        path = folder / f"{checksum(key.encode())[:32]}.{VERSION}.index"
        if self.is_lazy:
            with suppress(OSError, ValueError):
                return Index(LazyFile(str(path), repair=lambda: self._whole(path, files)))

        with _importing:
            from gatsy.store.serving_index import ServingIndex
        return ServingIndex(self._whole(path, files))

    def _named_folder(self) -> Cache:
        return self.chosen or os.environ.get("GATSY_CACHE")

    def _whole(self, path: Path, files: Callable[[], list[Json]]) -> WholeFile:
        """The file at `path`, which is built if it is absent or damaged."""
        with suppress(OSError, ValueError):
            return WholeFile(str(path))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = path.with_name("lock").open("a")
        except OSError:
            if self._named_folder():
                raise
            # A service's home is often read-only. The mapping outlives the folder.
            with tempfile.TemporaryDirectory() as scratch:
                return _build(self.store, files(), Path(scratch, path.name))

        with lock:
            # Unlike `flock`, this lock does not pass to a forked child, which would hold it for good.
            fcntl.lockf(lock, fcntl.LOCK_EX)
            with suppress(OSError, ValueError):
                return WholeFile(str(path))
            built = _build(self.store, files(), path)
            with suppress(FileNotFoundError):
                for old in sorted(path.parent.glob("*.index"), key=os.path.getmtime)[:-_KEPT]:
                    old.unlink()
            return built


def _build(store: Store, files: list[Json], path: Path) -> WholeFile:
    with _importing:
        from gatsy.store.indexing import write_index

    # The lock on the folder keeps out only other processes, so each thread has a draft of its own.
    for left in path.parent.glob("draft.*"):
        if not left.name.startswith(f"draft.{os.getpid()}."):
            left.unlink(missing_ok=True)
    draft = path.with_name(f"draft.{os.getpid()}.{threading.get_ident()}")
    try:
        # A forked child would flush its copy of a buffer into the file.
        with draft.open("wb", buffering=0) as file:
            write_index(store, files, file)
            os.fsync(file.fileno())
        built = WholeFile(str(draft))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return built
