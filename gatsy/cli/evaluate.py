"""`gatsy evaluate`."""

from argparse import Namespace

from gatsy.cli.printing import print_json, print_table
from gatsy.extras import require
from gatsy.release.standing import GROUPS
from gatsy.store import open_store
from gatsy.store.base import Json

_COLUMNS = ["ndcg@10", "margin@10", "ndcg@200", "recall@200", "coverage@10", "popularity@10"]


def evaluate(args: Namespace) -> None:
    require("train")
    from gatsy.evaluation.report import evaluate_run
    from gatsy.scoring.trained_run import TrainedRun

    report = evaluate_run(TrainedRun.open(open_store(args.store), args.run_id), args.pairs, args.against)
    if args.json:
        print_json(report)
        return
    print(f"Run {report['run_id']}")
    for name in ("held_out", "test", "pairs"):
        if report[name]:
            _print_protocol(report[name])
    for name in ("genres", "agreement"):
        if report[name]:
            print()
            print_table([name, ""], _flat(report[name]))
    if not any(value for name, value in report.items() if name != "run_id"):
        print("It has no held-out scores (`recipe: none`, or too little data). Give --pairs or --against.")


def _print_protocol(result: Json) -> None:
    methods = {name: figures for name, figures in result.items() if isinstance(figures, dict)}
    queries = methods["gatsy"]["queries"]
    print(f"\n{result['protocol'].capitalize()}, {queries:,} queries (head, middle, tail: nDCG@200)")

    rows = []
    for name, figures in methods.items():
        by_group = [(figures[group] or {}).get("ndcg@200") for group in GROUPS]
        rows.append([name, *map(figures.get, _COLUMNS), *by_group])
    print_table(["method", *_COLUMNS, *GROUPS], rows)
    print("margin@10 is half of the 95% interval of ndcg@10.")
    if result["protocol"] == "pairs":
        print("This judges the model, which ranks all of the pairs' artists anew, however far down its lists they are.")
        print("`gatsy compare --pairs` judges the published lists, so its figures are mostly lower.")
    if skipped := result.get("pairs_not_in_the_run"):
        print(f"{skipped:,} pairs were left out, since the run lacks one of their artists.")


def _flat(figures: Json, prefix: str = "") -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = []
    for name, value in figures.items():
        rows += _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
    return rows
