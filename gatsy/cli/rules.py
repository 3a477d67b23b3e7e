"""Commands that change and apply the editors' rules."""

from argparse import Namespace

from gatsy.cli.printing import print_table
from gatsy.errors import InputError, plain
from gatsy.progress import log, show_log
from gatsy.release import live
from gatsy.release.rule_editing import edit_rules
from gatsy.release.rules import Rules, live_artists, owners_of, read_rules, unknown_artists, unknown_ids
from gatsy.store import open_store
from gatsy.store.base import Store
from gatsy.store.pointer import read_manifest, read_pointer


def rules(args: Namespace) -> None:
    store = open_store(args.store)
    current = read_rules(store)
    if args.remove and not args.kind:
        raise InputError("--remove takes the rule to remove, such as `exclude ARTIST`.")
    if args.kind:
        current = edit_rules(store, args.kind, _ids(store, args.artists, current.artists), args.remove)
    rows: list[tuple[str, ...]] = [("exclude", artist, "") for artist in current.exclude]
    rows += [(kind, *pair) for kind, pairs in (("ban", current.ban), ("pin", current.pin)) for pair in pairs]
    print_table(["rule", "artist", "artist"], rows)
    warn_of_unknown_artists(store, current)
    if args.kind:
        print("`gatsy republish` applies the rules now; otherwise the next run will.")


def warn_of_unknown_artists(store: Store, rules: Rules) -> None:
    show_log()
    if pointer := read_pointer(store)[0]:
        for sentence in unknown_artists(store, read_manifest(store, pointer["base_run_id"]), rules):
            log.warning("%s", plain(sentence))


def _ids(store: Store, written: list[str], ruled: set[str]) -> list[str]:
    """A rule outlives runs, so a name must stand for exactly one artist, and a typing error must not pass."""
    artists = live_artists(store)
    if artists is None:
        return written

    owners = owners_of(unknown_ids(set(written) - ruled, artists), artists)
    for name, ids in owners.items():
        if not ids:
            raise InputError(
                f'the live run has no artist "{plain(name)}". To rule on an id in advance, edit rules.yaml.'
            )
        if len(ids) > 1:
            raise InputError(plain(f'"{name}" is the name of several artists. Give one id: {", ".join(ids)}.'))
    return [owners[text][0] if text in owners else text for text in written]


def republish(args: Namespace) -> None:
    store = open_store(args.store)
    pointer = live.republish(store)
    for a, b in read_manifest(store, pointer["run_id"]).get("rules", {}).get("pins_not_applied", []):
        reason = "one is absent, excluded or not allowed, or they are banned"
        print(plain(f"{b} is not pinned in the list of {a}: {reason}."))
    warn_of_unknown_artists(store, read_rules(store))
    print(f"{pointer['run_id']} is live.")
