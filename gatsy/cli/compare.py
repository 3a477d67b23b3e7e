"""`gatsy compare`."""

import json
from argparse import Namespace
from itertools import zip_longest

from gatsy.cli.printing import print_json, print_table
from gatsy.errors import plain
from gatsy.explore.comparison import compare_runs
from gatsy.store import open_store
from gatsy.store.base import Json
from gatsy.store.pointer import require_pointer
from gatsy.store.records import find_record, read_record

_COVERAGE = {
    "with_a_list": "with a list",
    "only_here": "with a list in this run only",
    "in_a_top_ten": "in somebody's top ten",
}


def compare(args: Namespace) -> None:
    store = open_store(args.store)
    a = find_record(store, args.a) if args.a else read_record(store, require_pointer(store)["base_run_id"])
    found = compare_runs(store, a, find_record(store, args.b), args.pairs, args.lists)
    if args.json:
        print_json(found)
        return

    print(f"A is run {found['a']}, and B is run {found['b']}.")
    _print_config(found)
    _print_quality(found["held_out"], found["pairs"])
    _print_coverage(found)
    for changed in found["changed_lists"]:
        _print_lists(changed)


def _print_config(found: Json) -> None:
    print()
    if found["config"]:
        rows = [[each["setting"], _as_json(each["a"]), _as_json(each["b"])] for each in found["config"]]
        print_table(["setting", "A", "B"], rows)
    else:
        print("Their configs are the same.")
    if not found["same_inputs"]:
        print("Their input files differ.")


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _print_quality(held_out: Json | None, pairs: Json | None) -> None:
    if pairs:
        print("\nnDCG@10 on your pairs")
        _print_groups(pairs["groups"])
        print("This judges the published lists, passing over artists that the pairs do not mention.")
        print("`gatsy evaluate --pairs` judges the model, which ranks all of the pairs' artists anew.")
        if pairs["unknown_artists"]:
            print(f"Artists of the pairs that neither run has, which score 0 in the tail: {pairs['unknown_artists']:,}")
    if held_out:
        print(f"\nnDCG@200 on {held_out['protocol']}")
        _print_groups(held_out["groups"], judged=held_out["same_targets"])
        if not held_out["same_targets"]:
            print(
                "Their graphs differ, and so do the targets that each held out. To tell which is better, give --pairs."
            )
    if not pairs and not held_out:
        print("\nThey have no held-out scores that compare (`recipe: none`, say). Give --pairs to compare quality.")


def _print_groups(groups: Json, judged: bool = True) -> None:
    rows = []
    for name, figures in groups.items():
        if figures:
            interval = figures["interval"]
            span = interval and f"{interval[0]:+.4f} to {interval[1]:+.4f}"
            difference = f"{figures['difference']:+.4f}"
            verdict = _verdict(interval) if judged else ""
            rows.append([name, f"{figures['artists']:,}", figures["a"], figures["b"], difference, span, verdict])
    print_table(["group", "artists", "A", "B", "B - A", "95% interval", ""], rows)


def _verdict(interval: list[float] | None) -> str:
    if interval is None:
        return "too few to tell"
    if interval[0] > 0:
        return "B is better"
    return "B is worse" if interval[1] < 0 else "no clear difference"


def _print_coverage(found: Json) -> None:
    print()
    rows = [[label, *(f"{found['coverage'][side][key]:,}" for side in "ab")] for key, label in _COVERAGE.items()]
    print_table(["artists", "A", "B"], rows)
    if found["top10_overlap"] is not None:
        print(f"Where both have a list, they share {found['top10_overlap']:.0%} of the top ten.")


def _print_lists(changed: Json) -> None:
    def marked(own: list[Json], other: list[Json], mark: str) -> list[str]:
        others = {each["artist"] for each in other}
        return [f"{' ' if each['artist'] in others else mark} {each['name']}" for each in own]

    print()
    print(plain(f"{changed['name']} ({changed['group']}): {changed['changed']} of the top ten changed"))
    sides = zip_longest(marked(changed["a"], changed["b"], "-"), marked(changed["b"], changed["a"], "+"), fillvalue="")
    print_table(["rank", "  A", "  B"], [(rank, *names) for rank, names in enumerate(sides, 1)])
