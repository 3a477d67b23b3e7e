"""A store's runs, and what became of each."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from gatsy.errors import Damaged, InputError
from gatsy.release.verdicts import Verdict, real_verdict
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.runs import read_frozen


@dataclass(frozen=True)
class Entry:
    run_id: str
    state: str
    """live, superseded, rejected, refused, ready or unfinished."""
    as_of: str | None
    started_at: str
    active_at: str
    """When a stage last started or finished."""
    artists: int | None
    ndcg: float | None
    reasons: list[str]


def run_ids(store: Store) -> list[str]:
    return sorted({paths.base_run(name) for name in store.folders(paths.RUNS)})


def list_runs(store: Store, pointer: Json | None) -> list[Entry]:
    """Oldest first."""
    names = run_ids(store)
    if not pointer and not names:
        raise InputError(f"{store.location} has no runs.")
    entries = (_entry(store, name, pointer or {}) for name in names)
    return sorted(filter(None, entries), key=lambda entry: (entry.started_at, entry.run_id))


def real_verdicts(store: Store) -> list[Verdict]:
    """Of all runs that have one that can be read."""
    verdicts = (_unless_damaged(real_verdict, store, name) for name in run_ids(store))
    return list(filter(None, verdicts))


def last_verdict(store: Store) -> Verdict | None:
    return max(real_verdicts(store), key=lambda verdict: verdict.at, default=None)


def published_runs(store: Store) -> list[str]:
    """The runs that went live and were not rolled back, oldest first, by their own records."""
    times = {}
    for run_id in run_ids(store):
        manifest = _read(store, run_id, paths.MANIFEST)
        verdict = _unless_damaged(real_verdict, store, run_id)
        if "files" not in manifest:
            continue
        if verdict and verdict.went_live:
            times[run_id] = verdict.at
        # Version 0.2.0 recorded no such verdict, and a publisher may have died before it did.
        elif verdict is None or verdict.outcome == "refused":
            times[run_id] = manifest["started_at"]
    return sorted(times, key=times.__getitem__)


def _unless_damaged[T](read: Callable[[Store, str], T], store: Store, run_id: str) -> T | None:
    """One run's broken file must not hide the other runs, nor keep it from being pruned."""
    try:
        return read(store, run_id)
    except Damaged:
        return None


def _read(store: Store, run_id: str, path: str) -> Json:
    with suppress(Damaged):
        return store.read_json(paths.of_run(run_id, path)) or {}
    return {}


def _entry(store: Store, run_id: str, pointer: Json) -> Entry | None:
    frozen = _unless_damaged(read_frozen, store, run_id) or {}
    manifest = _read(store, run_id, paths.MANIFEST)
    if manifest.get("pruned"):
        return None

    graph, training = (_read(store, run_id, paths.marker(stage)) for stage in ("build-graph", "train"))
    verdict = _unless_damaged(real_verdict, store, run_id)
    states = {
        "live": run_id == pointer.get("base_run_id"),
        "superseded": run_id in pointer.get("history", []),
        "rejected": run_id in pointer.get("rejected", []) or (verdict and verdict.outcome == "rejected"),
        "refused": verdict and verdict.outcome in ("refused", "damaged"),
        "ready": training,
        "unfinished": True,
    }
    state = next(state for state, holds in states.items() if holds)

    started = frozen.get("started_at", "")
    times = [started, graph.get("finished_at", ""), training.get("finished_at", ""), verdict.at if verdict else ""]
    ndcg = (training.get("quality") or {}).get("gatsy", {}).get("ndcg@200")
    reasons = verdict.reasons if verdict and state == "refused" else []
    return Entry(run_id, state, frozen.get("as_of"), started, max(times), manifest.get("artists"), ndcg, reasons)
