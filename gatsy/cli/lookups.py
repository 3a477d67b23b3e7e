"""Commands that look artists up in the live run, or in the run of `--run-id`."""

from argparse import Namespace
from collections.abc import Sequence

from gatsy.cli.artists import artist_id
from gatsy.cli.printing import print_json, print_table
from gatsy.errors import plain
from gatsy.explore.run_table import RunTable
from gatsy.reader import Neighbor


def similar(args: Namespace) -> None:
    table = RunTable.open(args.store, run_id=args.run_id)
    found = table.similar(artist_id(table, args.artist), args.k, min_confidence=args.min_confidence)
    print_neighbors(found, args.json, ["support", "confidence"])


def mix(args: Namespace) -> None:
    from gatsy.explore.mixing import Mixer

    _, artists = _table_and_ids(args)
    print_neighbors(Mixer(args.store, args.run_id).mix(artists, args.k), args.json)


def _table_and_ids(args: Namespace) -> tuple[RunTable, list[str]]:
    table = RunTable.open(args.store, run_id=args.run_id)
    return table, [artist_id(table, written) for written in args.artists]


def print_neighbors(neighbors: list[Neighbor], as_json: bool, attributes: Sequence[str] = ()) -> None:
    """JSON has each of `attributes`, and the table those that some neighbor has a value for."""
    rows = [
        {"rank": rank, **each._asdict(), **{name: getattr(each, name) for name in attributes}}
        for rank, each in enumerate(neighbors, 1)
    ]
    if as_json:
        print_json(rows)
        return

    known = [name for name in attributes if any(row[name] is not None for row in rows)]
    columns = ["rank", "name", "score", *known]
    print_table([*columns, "id"], [[row[name] for name in [*columns, "artist"]] for row in rows])


def path(args: Namespace) -> None:
    from gatsy.explore.chains import find_path

    table, artists = _table_and_ids(args)
    found = find_path(table, *artists)
    if args.json:
        print_json(found)
    elif not found["chain"]:
        print("No chain of edges links them.")
    else:
        print(plain(" > ".join(each["name"] for each in found["chain"])))
        print(f"Erdős distance (artists in between): {found['erdos']}")
        print(f"Resistive Erdős distance: {found['resistive_erdos']:.4g} (shortest paths: {found['shortest_paths']:,})")


def explain(args: Namespace) -> None:
    from gatsy.explore.explain import explain_pair

    table, artists = _table_and_ids(args)
    found = explain_pair(table, *artists)
    if args.json:
        print_json(found)
        return

    place = f"is number {found['rank']}" if found["rank"] else "is not"
    print(plain(f"{found['neighbor']['name']} {place} in the list of {found['artist']['name']} (run {table.run_id})."))
    for rule in found["rules"]:
        print(f"Editors' rule: {rule}.")
    print()
    print_table(["term", "score"], [*found["terms"].items(), ("total", found["score"])])
    print()
    rows = [(name, each["measure"], each["shared_contexts"]) for name, each in found["sources"].items()]
    print_table(["source", "measure", "shared contexts"], rows)
    common = [each["name"] for each in found["common_neighbors"]]
    print()
    print(plain(f"Common neighbors: {len(common)}" + (f" ({', '.join(common[:10])})" if common else "")))
