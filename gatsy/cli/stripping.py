"""`gatsy strip`: replace the runs that reveal listeners."""

from argparse import Namespace

from gatsy.config.schema import GraphConfig
from gatsy.progress import show_log
from gatsy.release import strip as stripping
from gatsy.store import open_store
from gatsy.store.pointer import read_pointer
from gatsy.store.runs import STRIPPED


def strip(args: Namespace) -> None:
    show_log()
    store = open_store(args.store)
    graph = args.store_config.graph if args.store_config else GraphConfig()
    done = stripping.strip(store, args.min_listeners or graph.min_listeners, args.dry_run)
    if not done.replaced and not done.deleted:
        print("No run reveals listeners.")
        return

    for run_id in done.replaced:
        print(f"{'Would replace' if args.dry_run else 'Replaced'} {run_id} with {run_id}{STRIPPED}")
    if done.deleted:
        print(f"{'Would delete' if args.dry_run else 'Deleted'}, with no copy: {', '.join(done.deleted)}")
    if not args.dry_run and (pointer := read_pointer(store)[0]):
        print(f"{pointer['run_id']} is live.")
