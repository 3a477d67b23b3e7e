"""Every command and its options."""

import argparse
from contextlib import suppress
from datetime import date

# The stages that take the store in place of the config.
FROM_STORE = ("train", "graph-stats", "publish")


def _count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from 1 up')
    return int(text)


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f'"{text}" is not a date such as 2026-03-31') from None


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f'"{text}" is not a number from 0 to 1')


def _reason(text: str) -> str:
    """In the pointer, an empty reason is no hold. A script's unset variable must not lift one."""
    return text.strip() or "by an operator"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gatsy",
        description="Similar-artist tables from playlists and listening logs.",
        epilog="Exit status: 0 done, 2 wrong config or input, 3 refused by a gate, 1 anything else.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(module=module)
        return sub

    def on_config(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        sub = command(name, module, summary)
        sub.add_argument("config", metavar="CONF", help="a YAML file" + ("; or a store" if name in FROM_STORE else ""))
        sub.add_argument("overrides", nargs="*", default=[], metavar="key=value", help="such as neighbors.k=200")
        sub.add_argument("--as-of", type=_day, metavar="DATE", help="the run's date (default: today, in UTC)")
        return sub

    def stage(name: str, summary: str) -> argparse.ArgumentParser:
        sub = on_config(name, "stages", summary)
        sub.add_argument("--run-id", required=name != "run", metavar="ID", help="an id that exists is resumed")
        if name in ("run", "publish"):
            sub.add_argument("--force", action="store_true", help="override the gates that are judgement calls")
            sub.add_argument("--dry-run", action="store_true", help="give the gates' verdict, and publish nothing")
        return sub

    def on_store(name: str, module: str, summary: str, json: bool = False) -> argparse.ArgumentParser:
        sub = command(name, module, summary)
        sub.add_argument("store", metavar="STORE", help="a folder, an s3:// address, or a config that names one")
        if json:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    def on_run(name: str, module: str, summary: str, json: bool = True) -> argparse.ArgumentParser:
        sub = on_store(name, module, summary, json)
        sub.add_argument("--run-id", metavar="ID", help="any run that has finished `train` (default: the live one)")
        return sub

    command("demo", "stages", "write a synthetic log and its config, and run it").add_argument("folder", metavar="DIR")
    on_config("check", "check", "validate a config, show parsed rows, and test the store")
    stage("run", "run every stage locally, then publish")
    stage("build-graph", "build the artist graph with Spark")
    stage("graph-stats", "compute network statistics with GraphFrames")
    stage("train", "train, and write the run's tables")
    stage("publish", "check a run and make it live")

    sub = on_run("similar", "lookups", "print an artist's neighbors")
    sub.add_argument("artist", metavar="ARTIST", help="an id or a name")
    sub.add_argument("-k", type=_count, default=10, metavar="N", help="how many (default: 10)")
    sub.add_argument("--min-confidence", type=_share, metavar="P", help="leave out neighbors below this confidence")
    sub = on_run("mix", "lookups", "print the neighbors of a fictitious artist linked to those named")
    sub.add_argument("artists", nargs="+", metavar="ARTIST", help="ids or names")
    sub.add_argument("-k", type=_count, default=10, metavar="N", help="how many (default: 10)")
    sub = on_run("explain", "lookups", "show what a pair's score is made of")
    sub.add_argument("artists", nargs=2, metavar="ARTIST")

    sub = on_run("names", "names", "list the spellings that a run merged, and the credits it split")
    sub.add_argument("name", nargs="?", metavar="NAME", help="only those that hold this name")
    sub = on_run("path", "lookups", "print the shortest chain between two artists")
    sub.add_argument("artists", nargs=2, metavar="ARTIST")
    sub = on_run("cluster-artists", "clusters", "cluster artists or tracks by their neighbors", json=False)
    sub.add_argument("-k", type=_count, default=10, metavar="N", help="neighbors to use; more give larger clusters")
    sub.add_argument("--output", metavar="FILE", help="write every artist's cluster here, as Parquet")
    sub = on_config("cluster-collections", "clusters", "cluster a log's listeners by k-means")
    sub.add_argument("-k", type=_count, default=20, metavar="N", help="clusters (default: 20)")
    sub.add_argument("--source", metavar="NAME", help="which log, if there are several")
    sub.add_argument("--raw", action="store_true", help="compare raw play counts, as the survey does")
    sub = on_config("recommend", "clusters", "recommend for a collection, from its cluster")
    sub.add_argument("--artists", nargs="+", required=True, metavar="ARTIST", help="the collection: ids or names")
    sub.add_argument("--members", action="store_true", help="from its nearest members (needs Spark), not the centroid")
    sub.add_argument("-k", type=_count, default=10, metavar="N", help="how many (default: 10)")
    sub.add_argument("--source", metavar="NAME", help="which log, if there are several")
    sub.add_argument("--json", action="store_true", help="print JSON")
    sub = on_run("evaluate", "evaluate", "score a run's model beside untrained baselines")
    sub.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=argparse.SUPPRESS)
    sub.add_argument("--pairs", metavar="FILE", help="rank the artists of your similar pairs anew, and judge that")
    sub.add_argument("--against", metavar="ID|PATH", help="another run or table, for rank agreement")
    sub = on_store("compare", "compare", "compare two runs' quality, coverage, configs and lists", json=True)
    sub.add_argument("a", nargs="?", metavar="A", help="a run's id (default: the live run)")
    sub.add_argument("b", metavar="B", help="another run's id; it need not be published")
    sub.add_argument("--pairs", metavar="FILE", help="judge the published lists by your own similar pairs")
    sub.add_argument("--lists", type=_count, default=2, metavar="N", help="changed lists of each group (default: 2)")

    sub = on_store("status", "status", "show the live run, its age, the last verdict and any hold")
    form = sub.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--prometheus", action="store_true", help="print Prometheus's text format")
    sub.add_argument("--max-age", metavar="AGE", help="exit 1 if the live run is older, such as 36h")
    on_store("runs", "operations", "list the store's runs", json=True)
    sub = on_store("rollback", "operations", "go back to an earlier run, and reject the live one")
    sub.add_argument("--to", metavar="ID", help="default: the run that was live before")
    sub.add_argument(
        "--hold", type=_reason, nargs="?", const="after a rollback", metavar="REASON", help="also hold publishing"
    )
    sub = on_store("hold", "operations", "hold publishing, or lift the hold")
    sub.add_argument("--reason", type=_reason, default="", help="what `gatsy status` and refusals will say")
    sub.add_argument("--release", action="store_true", help="lift the hold")
    sub = on_store("rules", "rules", "show or change the editors' rules")
    sub.add_argument("kind", nargs="?", choices=["exclude", "ban", "pin"])
    sub.add_argument("artists", nargs="*", default=[], metavar="ARTIST", help="ids or names")
    sub.add_argument("--remove", action="store_true", help="take the rule back")
    on_store("republish", "rules", "apply the editors' rules to the live tables")
    sub = on_store("prune", "operations", "delete old runs")
    sub.add_argument("--keep", type=_count, default=7, metavar="N", help="published runs to keep (default: 7)")
    sub.add_argument("--abandoned", metavar="AGE", help="also delete unpublished runs idle this long, such as 14d")
    sub.add_argument("--dry-run", action="store_true", help="only list them")
    sub = on_store("strip", "stripping", "replace runs that reveal listeners with copies that do not")
    sub.add_argument("--min-listeners", type=_count, metavar="N", help="default: that of the config, or 5")
    sub.add_argument("--dry-run", action="store_true", help="only list them")
    sub = command("jars", "operations", "print the Maven coordinates that match this Spark, for --packages")
    sub.add_argument("needs", nargs="+", choices=["graphframes", "s3a"])
    return parser
