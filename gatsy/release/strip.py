"""Replacing the runs that reveal listeners with copies that do not.

Each step may be repeated, and none leaves the store without a whole live run: copy a run, point at the copy, bar the
original, delete it.
"""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from gatsy.errors import Damaged, InputError
from gatsy.progress import log, step
from gatsy.release.checks import verify
from gatsy.release.history import run_ids
from gatsy.release.live import pointer_to
from gatsy.release.prune import clear_leftovers, remove_unpublished
from gatsy.release.report import write_report
from gatsy.release.rollback import rules_in_force
from gatsy.release.stripped import NothingLeft, write_copy
from gatsy.release.verdicts import Verdict, next_steps, real_verdict, record_verdict
from gatsy.store import paths
from gatsy.store.attempts import EDIT, Attempt, settle
from gatsy.store.base import Json, Store, to_json
from gatsy.store.pointer import published_ids, read_manifest, read_pointer
from gatsy.store.runs import STRIPPED, is_tombstone, unprotected_sources

# A service that read the pointer just before it changed has this long to fetch the old files.
_GRACE_SECONDS = 5


@dataclass
class Stripping:
    replaced: list[str] = field(default_factory=list)
    """Published runs, the live one first."""
    deleted: list[str] = field(default_factory=list)
    """Runs that were never published, were rejected, or cannot be copied."""


def strip(store: Store, min_listeners: int, dry_run: bool = False) -> Stripping:
    """Leave no run in the store that was made from listeners before `graph.min_listeners`."""
    pointer = read_pointer(store)[0]
    if pointer is None:
        _require_nothing_published(store)
    published = published_ids(pointer)
    leaking = _leaking(store, pointer)
    plan = Stripping(
        [run_id for run_id in reversed(published) if run_id in leaking],
        [run_id for run_id in leaking if run_id not in published],
    )
    if dry_run:
        return plan

    live_left_at = time.monotonic()
    for run_id in list(plan.replaced):
        is_live = run_id == published[-1]
        with step(f"Stripping {run_id}", {}):
            if not _replace(store, run_id, min_listeners):
                plan.replaced.remove(run_id)
                plan.deleted.append(run_id)
        if is_live:
            live_left_at = time.monotonic()
        else:
            remove_unpublished(store, [run_id])

    if pointer and leaking:
        time.sleep(max(0, live_left_at + _GRACE_SECONDS - time.monotonic()))
    remove_unpublished(store, leaking)
    clear_leftovers(store)
    return plan


def _require_nothing_published(store: Store) -> None:
    if not run_ids(store):
        raise InputError(f"{store.location} has no runs.")
    if any("files" in (store.read_json(paths.of_run(run_id, paths.MANIFEST)) or {}) for run_id in run_ids(store)):
        raise InputError(
            f"{store.address(paths.POINTER)} is missing, so it is not known which runs to keep. "
            f"Write it anew with `gatsy rollback {store.location} --to ID`."
        )


def _leaking(store: Store, pointer: Json | None) -> list[str]:
    def leaks(run_id: str) -> bool:
        for path in (paths.MANIFEST, paths.FROZEN, paths.STARTED):
            with suppress(Damaged):
                record = store.read_json(paths.of_run(run_id, path)) or {}
                if "config" in record:
                    return bool(unprotected_sources(record))
        # Its deletion was cut short, and may have left its edges.
        if is_tombstone(store, run_id):
            return len(store.keys(paths.of_run(run_id))) > 1
        return pointer is not None and run_id in pointer["rejected"]

    return [run_id for run_id in run_ids(store) if leaks(run_id)]


def _replace(store: Store, run_id: str, min_listeners: int) -> bool:
    """Put a copy in the run's place. False if there can be none: then the run only leaves the history."""
    try:
        copy = _copy(store, run_id, min_listeners)
    except (Damaged, NothingLeft) as error:
        pointer = read_pointer(store)[0]
        if run_id + STRIPPED in published_ids(pointer):
            return True
        if run_id in published_ids(pointer)[-1:]:
            raise InputError(
                f"the live run {run_id} cannot be stripped: {error}\n"
                "Publish a new run, or roll back, and then run `gatsy strip` again."
            ) from None
        log.warning("Run %s cannot be stripped, and is deleted: %s", run_id, error)
        copy = None
    _point_at(store, run_id, copy)
    return copy is not None


def _copy(store: Store, run_id: str, min_listeners: int) -> str:
    """The id of the run's whole and verified copy, made if need be."""
    original = read_manifest(store, run_id)
    copy = run_id + STRIPPED
    if not settle(store, copy, EDIT):
        attempt = Attempt(store, copy, EDIT)
        try:
            manifest = write_copy(attempt, original, min_listeners)
        except Exception:
            store.delete(attempt.folder)
            if not settle(store, copy, EDIT):
                raise
        else:
            attempt.finish(manifest)

    manifest = read_manifest(store, copy)
    if manifest["started_at"] != original["started_at"]:
        raise InputError(f"run {run_id} cannot be stripped, since another run has the id {copy}.")
    tops = verify(store, manifest["files"])
    _write_records(store, manifest, run_id)
    write_report(store, manifest, tops)
    return copy


def _write_records(store: Store, manifest: Json, original: str) -> None:
    """What a published run has beside its manifest, so that `gatsy runs` and a retry under its id take it for one."""
    copy = manifest["run_id"]
    records = {
        paths.marker("build-graph"): ["sources", "tables", "statistics", "files"],
        paths.marker("train"): ["training", "quality", "test", "genres", "score"],
        paths.FROZEN: ["run_id", "requested_id", "as_of", "started_at", "config", "inputs"],
    }
    for path, keys in records.items():
        empty: Json = {} if path == paths.FROZEN else {"files": [], "timings": {}}
        store.swap(paths.of_run(copy, path), None, to_json(empty | {key: manifest[key] for key in keys}))

    verdict = real_verdict(store, original)
    at = verdict.at if verdict and verdict.went_live else manifest["started_at"]
    steps = next_steps("published", store.location, "CONF", copy, manifest["requested_id"], has_other_run=False)
    record_verdict(store, Verdict(copy, "published", original, notes=manifest["notes"], next_steps=steps, at=at))


def _point_at(store: Store, run_id: str, copy: str | None) -> None:
    """In one swap, the copy takes the run's place, live or in the history, and the run is barred."""
    while True:
        pointer, data = read_pointer(store)
        if pointer is None or run_id not in published_ids(pointer):
            return
        history = [copy if each == run_id else each for each in pointer["history"]]
        changed = pointer | {"history": list(filter(None, history)), "rejected": [*pointer["rejected"], run_id]}
        if pointer["base_run_id"] == run_id:
            if copy is None:
                raise InputError(f"run {run_id} has just gone live, and cannot be stripped. See `gatsy runs`.")
            changed = pointer_to(store, copy, rules_in_force(store), changed)
        if store.swap(paths.POINTER, data, to_json(changed)):
            return
