"""What a run's first attempt freezes: its date, its config and its list of files."""

from collections.abc import Collection
from datetime import UTC, date, datetime

from gatsy.config import Config
from gatsy.config.stored import digest, is_digest, paths_name_listeners, stored_tree
from gatsy.config.tables import Table
from gatsy.errors import InputError
from gatsy.ingest.files import File, list_files
from gatsy.store.base import Json
from gatsy.store.pointer import now
from gatsy.store.runs import Run


def freeze(config: Config, run_id: str, as_of: date | None = None, frames: Collection[str] = ()) -> Json:
    """`frames` are the places in the config for which the caller has one."""
    for place, spec in config.tables().items():
        if spec.needs_frame and place not in frames:
            keys = "a `path` or a `table`" if hasattr(spec, "table") else "a `path`"
            raise InputError(f"{place}: give {keys}, or a frame to gatsy.build.")

    tables = {place: spec for place, spec in config.tables().items() if spec.path}
    return {
        "run_id": run_id,
        "requested_id": run_id,
        "as_of": (as_of or datetime.now(UTC).date()).isoformat(),
        "started_at": now(),
        "config": stored_tree(config),
        "inputs": {
            place: _stored(spec, list_files(place, spec.path or [], spec.files)) for place, spec in tables.items()
        },
    }


def _stored(spec: Table, files: list[File]) -> list[list[str | int | None]]:
    private = paths_name_listeners(spec, [file.path for file in files])
    return [[digest(file.path) if private else file.path, file.size, file.modified] for file in files]


def frozen_files(run: Run, place: str) -> list[File]:
    files = [File(*entry) for entry in run.frozen["inputs"].get(place, [])]
    if not any(is_digest(file.path) for file in files):
        return files

    spec = run.config.tables()[place]
    paths = {digest(file.path): file.path for file in list_files(place, spec.path or [], spec.files)}
    if gone := sum(file.path not in paths for file in files):
        raise InputError(f"{place}: {gone:,} of the files that this run listed are gone. Run it again.")
    return [File(paths[file.path], file.size, file.modified) for file in files]


def compare_files(before: Json, after: Json) -> tuple[int, int]:
    """How many of the files that were frozen `before` have since changed or gone, and how many are new."""
    old, new = (
        {(place, entry[0]): File(*entry) for place, entries in frozen["inputs"].items() for entry in entries}
        for frozen in (before, after)
    )
    changed = sum(key not in new or not file.is_still(new[key]) for key, file in old.items())
    return changed, len(new.keys() - old.keys())
