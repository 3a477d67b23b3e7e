"""What it means to give a run id again: to go on with that run, or to start it anew from other input."""

from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime

from gatsy.config import Config
from gatsy.config.stored import changed_settings, stored_tree
from gatsy.errors import InputError
from gatsy.ingest.frozen import compare_files, freeze
from gatsy.progress import log
from gatsy.release.scratch import give_up, has_lost_scratch
from gatsy.release.verdicts import read_verdict
from gatsy.store import open_store, paths
from gatsy.store.base import Json, Store, to_json
from gatsy.store.pointer import read_pointer
from gatsy.store.runs import Run, check_run_id, find_run, is_tombstone, next_folder, read_frozen


def start_run(
    config: Config,
    run_id: str,
    as_of: date | None = None,
    overrides: Sequence[str] = (),
    force: bool = False,
    frames: Collection[str] = (),
) -> Run:
    """Start a run, or take up the one that has this id. With `force`, a refused run is meant as it is."""
    store = open_store(config.store)
    # Listed before the run is looked for, so that two attempts that start together choose one folder.
    taken = [*store.folders(paths.RUNS), *(read_pointer(store)[0] or {}).get("rejected", [])]
    folder = find_run(store, check_run_id(run_id))

    if read_frozen(store, folder) is None:
        fresh = freeze(config, run_id, as_of, frames)
        # A folder that holds only what a forgotten attempt left can be used again. A pruned run's cannot.
        taken = [name for name in taken if name != run_id or _was_pruned(store, run_id)]
    else:
        run = Run.open(store, folder, config)
        restart = _restart(run, config, as_of, force, frames)
        if restart is None:
            return _resumed(run, config, as_of, overrides)
        give_up(store, folder)
        fresh = restart
        taken += [run_id, folder]

    # A folder's writes are made conditional by gatsy's own lock.
    if store.location.startswith("s3://"):
        store.require_conditional_writes()
    folder = next_folder(run_id, taken)
    store.swap(paths.of_run(folder, paths.STARTED), None, to_json(fresh | {"run_id": folder}))
    return Run.open(store, folder, config)


def resume_run(config: Config, run_id: str, as_of: date | None = None, overrides: Sequence[str] = ()) -> Run:
    store = open_store(config.store)
    return _resumed(Run.open(store, find_run(store, check_run_id(run_id)), config), config, as_of, overrides)


def resume_stored(location: str, run_id: str, as_of: date | None = None) -> Run:
    """For machines that have the store's address and nothing else."""
    store = open_store(location)
    run = Run.open(store, find_run(store, check_run_id(run_id)))
    return _resumed(run, run.config, as_of, ())


def _was_pruned(store: Store, run_id: str) -> bool:
    rejected = (read_pointer(store)[0] or {}).get("rejected", [])
    return (run_id in rejected or is_tombstone(store, run_id)) and read_frozen(store, run_id) is None


def _restart(run: Run, config: Config, as_of: date | None, force: bool, frames: Collection[str]) -> Json | None:
    """What to freeze for a new start, or None if the user means the run as it is."""
    verdict = read_verdict(run.store, run.id)
    judged = verdict is not None or run.is_sealed()
    settings = changed_settings(run.frozen["config"], stored_tree(config))
    lost_scratch = has_lost_scratch(run)
    try:
        fresh = freeze(config, run.requested_id, as_of or min(run.as_of, datetime.now(UTC).date()), frames)
    except InputError:
        # A finished graph needs its input no more.
        is_usable = run.marker("build-graph") and not settings and not lost_scratch
        if is_usable and (verdict is None or verdict.is_favorable or force):
            return None
        raise

    changed, added = compare_files(run.frozen, fresh)
    in_catalog = any(source.table for source in config.sources.values())
    causes = {
        f"{changed:,} of its input files have changed or gone": changed,
        f"it has {added:,} new input files": judged and added,
        f"its {', '.join(settings)} changed": judged and settings,
        f"it is now as of {fresh['as_of']}": judged and fresh["as_of"] != run.frozen["as_of"] and (as_of or not force),
        "its catalog tables may have changed": judged and in_catalog and (not force or run.is_sealed()),
        "its frames may have changed": frames and run.marker("build-graph"),
        "it ended before it was trained, and its scratch is gone": lost_scratch,
        "it is being pruned": is_tombstone(run.store, run.id),
        "its files are damaged": verdict is not None and verdict.outcome == "damaged",
    }
    if cause := next((cause for cause, holds in causes.items() if holds), None):
        log.info("Run %s starts again in a new folder: %s.", run.id, cause)
        return fresh
    if added:
        log.warning("Run %s is under way, and leaves out %d input files that came after its start.", run.id, added)
    return None


def _resumed(run: Run, config: Config, as_of: date | None, overrides: Sequence[str]) -> Run:
    settings = changed_settings(run.frozen["config"], stored_tree(config))
    for place in (override.partition("=")[0] for override in overrides):
        if any(f"{each}.".startswith(f"{place}.") or place.startswith(f"{each}.") for each in settings):
            raise InputError(f"run {run.id} was started with another {place}. Use a new --run-id to change it.")
    if as_of and as_of != run.as_of:
        raise InputError(f"run {run.id} was started as of {run.as_of}. Use a new --run-id to change that.")
    if settings:
        log.info("Run %s keeps the %s that it was started with.", run.id, ", ".join(settings))
    return run
