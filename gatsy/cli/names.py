"""`gatsy names`: what a run merged and split."""

from argparse import Namespace

from gatsy.cli.printing import print_json, print_table
from gatsy.explore.spellings import merged_and_split
from gatsy.store import open_store
from gatsy.store.records import find_record


def names(args: Namespace) -> None:
    store = open_store(args.store)
    record = find_record(store, args.run_id)
    merged, split = merged_and_split(store, record, args.name)
    if args.json:
        print_json({"run_id": record["run_id"], "merged": merged, "split": split})
        return

    print(f"Run {record['run_id']} merged spellings into {len(merged):,} artists, and split {len(split):,} credits.\n")
    rows = [(each["name"], one["written"], one["rows"], each["artist"]) for each in merged for one in each["spellings"]]
    print_table(["artist", "written as", "rows", "id"], rows)
    print()
    rows = [(each["written"], each["rows"], " | ".join(one["name"] for one in each["artists"])) for each in split]
    print_table(["credit", "rows", "split into"], rows)
