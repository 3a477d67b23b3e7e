"""Deleting old runs. A run is first barred from going live, so that nobody can pick it while it is being deleted."""

import errno
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from gatsy.errors import Damaged
from gatsy.release.history import Entry, list_runs, run_ids
from gatsy.release.live import update_pointer
from gatsy.release.scratch import clear_if_over
from gatsy.store import paths
from gatsy.store.attempts import settle
from gatsy.store.base import Json, Store
from gatsy.store.pointer import ago, published_ids, read_pointer
from gatsy.store.runs import STRIPPED, TOMBSTONE, is_tombstone

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# No manifest names these, so a run that loses them can still be served, and rolled back to.
_DISPENSABLE = (paths.LOGS, paths.NETWORK, paths.REPORT)


@dataclass(frozen=True)
class _Plan:
    keep: int | None
    """None keeps every published run."""
    unwanted: list[str]
    """Runs that were never published, or were rejected."""

    def doomed(self, pointer: Json | None) -> list[str]:
        """Oldest first. The live run and the one before it always stay."""
        if pointer is None:
            return self.unwanted
        published = published_ids(pointer)
        spared = published if self.keep is None else published[-max(2, self.keep) :]
        # `gatsy strip` may be about to put these in their originals' places.
        spared = [*spared, *(run_id + STRIPPED for run_id in published)]
        return [run_id for run_id in dict.fromkeys([*self.unwanted, *pointer["history"]]) if run_id not in spared]

    def barring(self, pointer: Json) -> Json:
        doomed = self.doomed(pointer)
        history = [run_id for run_id in pointer["history"] if run_id not in doomed]
        return pointer | {"history": history, "rejected": list(dict.fromkeys([*pointer["rejected"], *doomed]))}


def prune(store: Store, keep: int, abandoned: float | None = None, dry_run: bool = False) -> list[str]:
    """Delete all but the newest `keep` published runs. Runs that may yet be published go only once `abandoned`."""
    pointer = read_pointer(store)[0]
    plan = _Plan(keep, _unwanted(list_runs(store, pointer), abandoned))
    if dry_run:
        return plan.doomed(pointer)

    deleted: list[str] = []
    for make_room in (*_ways_to_make_room(store, plan, pointer, deleted), None):
        try:
            barred = _bar(store, plan)
            break
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            if make_room is None:
                if not deleted:
                    raise
                # The pointer still lists them, which the next prune mends.
                return deleted
            make_room()

    for run_id in barred:
        _delete(store, run_id, tombstone=pointer is None)
    return list(dict.fromkeys([*deleted, *barred]))


def remove_unpublished(store: Store, names: list[str]) -> None:
    """Bar and delete those of the runs that are neither live nor in the history."""
    has_pointer = read_pointer(store)[0] is not None
    for run_id in _bar(store, _Plan(None, names)):
        _delete(store, run_id, tombstone=not has_pointer)


def _unwanted(entries: list[Entry], abandoned: float | None) -> list[str]:
    live_since = next((entry.started_at for entry in entries if entry.state == "live"), "")
    stale = "" if abandoned is None else ago(abandoned)
    return [
        entry.run_id
        for entry in entries
        if (entry.state in ("rejected", "refused") and entry.started_at < live_since)
        or (entry.state in ("refused", "ready", "unfinished") and entry.active_at < stale)
    ]


def _bar(store: Store, plan: _Plan) -> list[str]:
    """Make sure that the doomed runs can never go live, and return those of which that is so."""
    if read_pointer(store)[0] is None:
        for name in plan.unwanted:
            store.swap(paths.of_run(name, paths.MANIFEST), None, TOMBSTONE)
        return [name for name in plan.unwanted if is_tombstone(store, name)]

    barred: list[str] = []

    def change(pointer: Json) -> Json:
        barred[:] = plan.doomed(pointer)
        return plan.barring(pointer)

    update_pointer(store, change)
    return barred


def _ways_to_make_room(
    store: Store, plan: _Plan, pointer: Json | None, deleted: list[str]
) -> Iterator[Callable[[], None]]:
    """Barring a run is a write, for which a full disk has no room. The harmless ways come first."""
    doomed = plan.doomed(pointer)

    def harmlessly() -> None:
        for run_id in doomed:
            if pointer and run_id in pointer["rejected"]:
                _delete(store, run_id)
                deleted.append(run_id)
            for path in _DISPENSABLE:
                store.delete(paths.of_run(run_id, path))

    def by_deleting(run_id: str) -> Callable[[], None]:
        def delete() -> None:
            # While no write succeeds, nobody else can move the pointer either.
            if run_id in plan.doomed(read_pointer(store)[0]):
                _delete(store, run_id)
                deleted.append(run_id)

        return delete

    yield harmlessly
    yield from (by_deleting(run_id) for run_id in doomed if not pointer or run_id not in pointer["rejected"])


def _delete(store: Store, run_id: str, tombstone: bool = False) -> None:
    """The run and its editions."""
    if tombstone:
        for path in {paths.within_run(key).split("/")[0] for key in store.keys(paths.of_run(run_id))}:
            if path != paths.MANIFEST:
                store.delete(paths.of_run(run_id, path))
        return
    for name in store.folders(paths.RUNS):
        if paths.base_run(name) == run_id:
            store.delete(paths.of_run(name))


def clear_leftovers(store: Store) -> list[str]:
    """Delete what killed processes left in the runs that stay. Returns the runs whose scratch went."""
    cleared = []
    for run in list_runs(store, read_pointer(store)[0]) if run_ids(store) else ():
        with suppress(Damaged):
            for stage in store.folders(paths.of_run(run.run_id, paths.ATTEMPTS)):
                settle(store, run.run_id, stage)
            if clear_if_over(store, run):
                cleared.append(run.run_id)
    return cleared
