"""Commands that look after a store."""

from argparse import Namespace
from dataclasses import asdict

from gatsy.cli.printing import print_json, print_table
from gatsy.config.fields import seconds
from gatsy.errors import Damaged, InputError, plain
from gatsy.extras import require
from gatsy.progress import log, show_log
from gatsy.release import history, live
from gatsy.release import prune as pruning
from gatsy.release import rollback as rolling_back
from gatsy.store import open_store
from gatsy.store.base import Json
from gatsy.store.pointer import read_pointer


def option_seconds(option: str, duration: str | None) -> float | None:
    try:
        return None if duration is None else seconds(duration)
    except ValueError as error:
        raise InputError(f"{option}: {error}.") from None


def runs(args: Namespace) -> None:
    show_log()
    store = open_store(args.store)
    try:
        pointer = read_pointer(store)[0]
    except Damaged as error:
        log.warning("%s", error)
        pointer = {"history": history.published_runs(store)}
    entries = history.list_runs(store, pointer)
    if args.json:
        print_json([asdict(entry) for entry in entries])
        return
    rows = [(each.run_id, each.state, each.as_of, each.started_at[:19], each.artists, each.ndcg) for each in entries]
    print_table(["run", "state", "as of", "started (UTC)", "artists", "nDCG@200"], rows)
    for entry in entries:
        for reason in entry.reasons:
            print(plain(f"{entry.run_id} was refused: {reason}."))
    print_hold(pointer or {})


def rollback(args: Namespace) -> None:
    show_log()
    pointer, rejected = rolling_back.rollback(open_store(args.store), args.to, args.hold)
    print(f"Run {pointer['run_id']} is live again." + (f" Rejected: {', '.join(rejected)}." if rejected else ""))
    print_hold(pointer)


def hold(args: Namespace) -> None:
    print_hold(live.set_hold(open_store(args.store), None if args.release else args.reason))
    if args.release:
        print("Publishing is allowed.")


def print_hold(pointer: Json) -> None:
    if pointer.get("hold"):
        print(plain(f"Publishing is on hold ({pointer['hold']}). `gatsy hold STORE --release` lifts it."))


def prune(args: Namespace) -> None:
    store = open_store(args.store)
    doomed = pruning.prune(store, args.keep, option_seconds("--abandoned", args.abandoned), args.dry_run)
    print(f"{'Would delete' if args.dry_run else 'Deleted'}: {', '.join(doomed) or 'nothing'}")
    if not args.dry_run and (cleared := pruning.clear_leftovers(store)):
        print(f"Cleared the scratch of: {', '.join(cleared)}")


def jars(args: Namespace) -> None:
    require("spark")
    from gatsy.spark.jars import coordinates

    print(",".join(coordinates(args.needs)))
