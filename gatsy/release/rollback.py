"""Going back to an earlier run. It is needed when things are broken, so it relies on as little as it can."""

from contextlib import suppress
from dataclasses import replace

from gatsy.errors import Damaged, InputError, Refused, StoreError
from gatsy.progress import log
from gatsy.release.checks import verify_files
from gatsy.release.history import published_runs, real_verdicts
from gatsy.release.live import go_live, pointer_to, require_same_run
from gatsy.release.report import write_report
from gatsy.release.rules import Rules, read_rules
from gatsy.release.verdicts import Verdict, next_steps, real_verdict, record_verdict
from gatsy.store import paths
from gatsy.store.base import Json, Store, to_json
from gatsy.store.pointer import now, parse_pointer, published_ids, read_manifest, read_pointer
from gatsy.store.runs import find_run


def rollback(store: Store, to: str | None = None, hold: str | None = None) -> tuple[Json, list[str]]:
    """Go back to an earlier run. Returns the new pointer, and the runs that went live after it: they are rejected."""
    data = store.read(paths.POINTER)
    try:
        seen = parse_pointer(store, data)
    except Damaged:
        seen = None
    try:
        pointer, rejected = _step_back(store, seen, to, hold) if seen else _rebuild(store, data, to, hold)
    except Damaged as error:
        raise Refused(f"{to or 'the run before'} cannot go live: {error}") from None

    for run_id in rejected:
        # The pointer has the last word, so a run that is too damaged to take a verdict can do without.
        with suppress(StoreError, OSError):
            _record_rejection(store, run_id, pointer["base_run_id"])
    return pointer, rejected


def _step_back(store: Store, seen: Json, to: str | None, hold: str | None) -> tuple[Json, list[str]]:
    published = published_ids(seen)
    if to is None and not seen["history"]:
        raise InputError("there is no earlier run to go back to.")
    target = seen["history"][-1] if to is None else _chosen(store, to, published)
    rejected = published[published.index(target) + 1 :]
    verify_files(store, read_manifest(store, target)["files"])

    def choose(latest: Json | None) -> tuple[str, Json]:
        pointer = latest or seen
        kept = {"hold": hold or pointer["hold"]}
        if pointer["base_run_id"] == target:
            return target, kept
        try:
            require_same_run(pointer, seen)
        except Refused as error:
            raise Refused(f"{target} was not made live: {error}. See `gatsy runs`.") from None
        if target not in pointer["history"]:
            raise Refused(f"{target} was not made live: it has just been pruned. See `gatsy runs`.")
        history = pointer["history"][: pointer["history"].index(target)]
        return target, kept | {"history": history, "rejected": [*pointer["rejected"], *rejected]}

    return go_live(store, choose, rules_in_force), rejected


def _rebuild(store: Store, broken: bytes | None, to: str | None, hold: str | None) -> tuple[Json, list[str]]:
    """Without a pointer, the runs' own records say what was published."""
    published = published_runs(store)
    if not published:
        raise InputError(f"{store.location} has no published run. Check the address, or run `gatsy run`.")
    if to is None:
        raise InputError(
            f"{store.address(paths.POINTER)} is missing or damaged, so say which run to make live with --to. "
            f"The last that were published: {', '.join(published[-10:])}."
        )
    target = _chosen(store, to, published)
    verify_files(store, read_manifest(store, target)["files"])

    at = published.index(target)
    before = [verdict.run_id for verdict in real_verdicts(store) if verdict.outcome == "rejected"]
    bookkeeping = {"history": published[:at], "rejected": [*before, *published[at + 1 :]], "hold": hold}
    pointer = pointer_to(store, target, rules_in_force(store), bookkeeping)
    if not store.swap(paths.POINTER, broken, to_json(pointer)):
        raise Refused(f"{target} was not made live: someone else has just repaired the pointer. See `gatsy runs`.")
    log.warning("%s was missing or damaged, and is written anew. A hold that it had is gone.", paths.POINTER)
    return pointer, published[at + 1 :]


def _chosen(store: Store, to: str, published: list[str]) -> str:
    for run_id in (paths.base_run(to), find_run(store, to)):
        if run_id in published:
            return run_id
    raise InputError(f"{to} is not an earlier published run. There are: {', '.join(published[-10:])}.")


def rules_in_force(store: Store) -> Rules:
    """The editors' rules or, if they cannot be read, those that were last applied."""
    try:
        return read_rules(store)
    except InputError as error:
        log.warning("%s\nThe rules that were last applied stay in force.", error)

    with suppress(Damaged):
        if pointer := read_pointer(store)[0]:
            return Rules.applied_in(read_manifest(store, pointer["run_id"]))

    manifests: list[Json] = []
    for name in store.folders(paths.RUNS):
        if paths.EDITION in name:
            with suppress(Damaged):
                manifests.append(read_manifest(store, name))
    latest = max(manifests, key=lambda each: each.get("edited_at") or each["started_at"], default={})
    return Rules.applied_in(latest)


def _record_rejection(store: Store, run_id: str, live: str) -> None:
    manifest = read_manifest(store, run_id)
    steps = next_steps("rejected", store.location, "CONF", run_id, manifest.get("requested_id", run_id), True)
    verdict = replace(
        real_verdict(store, run_id) or Verdict(run_id, "rejected"),
        outcome="rejected",
        other_run=live,
        reasons=["it was live, and was rolled back"],
        next_steps=steps,
        at=now(),
    )
    record_verdict(store, verdict)
    write_report(store, manifest)
