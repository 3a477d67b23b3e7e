"""Every change of `current.json`. Each is one compare-and-swap, so a reader sees the old state or the new."""

from collections.abc import Callable

from gatsy.errors import Damaged, Refused
from gatsy.release.checks import verify_edition, verify_files
from gatsy.release.editions import edition
from gatsy.release.rules import Rules, read_rules
from gatsy.store import paths
from gatsy.store.base import Json, Store, checksum, to_json
from gatsy.store.pointer import FORMAT, now, read_manifest, read_pointer, require_pointer

# From the latest pointer to the run that is to be live, and the changes to `history`, `rejected` and `hold`.
Choice = Callable[[Json | None], tuple[str, Json]]
_NEVER_PUBLISHED: Json = {"history": [], "rejected": [], "hold": None}


def update_pointer(store: Store, change: Callable[[Json], Json]) -> Json:
    """Apply `change` to the latest pointer, again if someone else wrote in between."""
    while True:
        pointer, data = read_pointer(store)
        changed = change(pointer or require_pointer(store))
        if changed == pointer or store.swap(paths.POINTER, data, to_json(changed)):
            return changed


def go_live(store: Store, choose: Choice, rules: Callable[[Store], Rules] = read_rules) -> Json:
    """Point at a verified run, under the editors' rules."""
    while True:
        # The rules are read after the pointer, so a republish in between fails the swap, and is not undone.
        pointer, data = read_pointer(store)
        run_id, bookkeeping = choose(pointer)
        try:
            changed = pointer_to(store, run_id, rules(store), (pointer or {}) | bookkeeping)
        except Damaged:
            # The run may have been replaced and pruned meanwhile.
            if store.read(paths.POINTER) == data:
                raise
            continue
        if store.swap(paths.POINTER, data, to_json(changed)):
            return changed


def pointer_to(store: Store, run_id: str, rules: Rules, bookkeeping: Json) -> Json:
    """The pointer that would make the run live. Its edition is made if need be."""
    manifest = read_manifest(store, run_id)
    live_id = edition(store, manifest, rules)
    if live_id != run_id:
        verify_edition(store, read_manifest(store, live_id), manifest)
    return {
        "run_id": live_id,
        "base_run_id": run_id,
        "format": FORMAT,
        "as_of": manifest["as_of"],
        "published_at": now(),
        "manifest_sha256": checksum(store.read(paths.of_run(live_id, paths.MANIFEST)) or b""),
        **{key: bookkeeping.get(key, default) for key, default in _NEVER_PUBLISHED.items()},
    }


def require_same_run(pointer: Json | None, seen: Json | None) -> None:
    """A republish, a hold or a prune changes the pointer too, but is no race."""
    if pointer and pointer["base_run_id"] != (seen or {}).get("base_run_id"):
        raise Refused(f"{pointer['base_run_id']} went live first")


def republish(store: Store) -> Json:
    """Apply the editors' rules as they are now to whichever run is live."""
    while True:
        run_id = require_pointer(store)["base_run_id"]
        try:
            verify_files(store, read_manifest(store, run_id)["files"])
            return go_live(store, lambda pointer: ((pointer or require_pointer(store))["base_run_id"], {}))
        except Damaged as error:
            if require_pointer(store)["base_run_id"] == run_id:
                raise Refused(f"{run_id} cannot go live: {error}") from None


def set_hold(store: Store, reason: str | None) -> Json:
    return update_pointer(store, lambda pointer: pointer | {"hold": reason})
