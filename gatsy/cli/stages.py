"""Commands that make a run."""

import os
import shlex
import sys
from argparse import Namespace
from contextlib import ExitStack

from gatsy import pipeline
from gatsy.arrays.allocator import reuse_memory
from gatsy.cli.network import graph_stats_beside
from gatsy.cli.parser import FROM_STORE
from gatsy.config import load_config
from gatsy.errors import InputError
from gatsy.extras import require
from gatsy.progress import show_log
from gatsy.release import publish as release
from gatsy.release.retries import resume_run, resume_stored, start_run
from gatsy.signals import endings_raised
from gatsy.store import paths
from gatsy.store.base import Json
from gatsy.store.pointer import read_pointer
from gatsy.store.runs import Run, new_run_id


def _run(args: Namespace, start: bool = False) -> Run:
    show_log()
    if "://" in args.config or os.path.isdir(args.config):
        if args.command not in FROM_STORE:
            raise InputError(f"`{args.command}` takes the config, as a local file: a store does not hold all of it.")
        if args.overrides:
            raise InputError("overrides go with a config file, not with a store.")
        return resume_stored(args.config, args.run_id, args.as_of)
    config = load_config(args.config, args.overrides)
    if not start:
        return resume_run(config, args.run_id, args.as_of, args.overrides)
    try:
        return start_run(config, args.run_id, args.as_of, args.overrides, getattr(args, "force", False))
    except OSError as error:
        raise InputError(f"store: cannot write to {config.store} ({error.strerror}).") from None


def build_graph(args: Namespace) -> None:
    started = _run(args, start=True)
    with pipeline.lone_stage(started):
        built = pipeline.build_graph(started)
    _print_graph(built.finished("build-graph"))


def graph_stats(args: Namespace) -> None:
    resumed = _run(args)
    pipeline.graph_stats(resumed)
    _print_graph(resumed.finished("build-graph"))
    for name, value in (resumed.marker("graph-stats") or {}).get("statistics", {}).items():
        if not isinstance(value, list):
            print(f"{name.replace('_', ' ')}: {value}")


def train(args: Namespace) -> None:
    reuse_memory()
    resumed = _run(args)
    with pipeline.lone_stage(resumed):
        pipeline.train(resumed)
    if pipeline.is_first_rank():
        print(f"Run {resumed.id} has its tables. `gatsy publish` makes them live.")


def publish(args: Namespace) -> None:
    _publish(_run(args), args)


def run(args: Namespace) -> None:
    load_config(args.config, args.overrides)
    require("spark", "train")
    args.run_id = args.run_id or new_run_id()
    with endings_raised(), ExitStack() as after_publishing:

        def before_training(built: Run) -> None:
            reuse_memory()
            after_publishing.enter_context(graph_stats_beside(built, [args.config, *args.overrides]))

        _publish(pipeline.trained_run(lambda: _run(args, start=True), None, before_training), args)
        sys.stdout.flush()


def demo(args: Namespace) -> None:
    from gatsy.cli import lookups
    from gatsy.synthetic import write_demo

    config, artist = write_demo(args.folder)
    print(f"Wrote a synthetic log, and its config {config}")
    run(Namespace(command="run", config=config, overrides=[], run_id=None, as_of=None, force=False, dry_run=False))
    store = os.path.join(args.folder, "store")
    print(f"\n$ gatsy similar {shlex.quote(store)} {shlex.quote(artist)}")
    lookups.similar(Namespace(store=store, artist=artist, k=10, json=False, run_id=None, min_confidence=None))


def _publish(finished: Run, args: Namespace) -> None:
    config_path = args.config if "://" in args.config else os.path.abspath(args.config)
    manifest = release.publish(finished, args.force, args.dry_run, config_path)
    _print_graph(manifest)
    if quality := manifest["quality"]:
        own, direct = (quality[method]["ndcg@200"] for method in ("gatsy", "direct"))
        print(f"Held-out nDCG@200: {own:.3f} (the direct measure alone: {direct:.3f})")

    change = manifest["change"]
    if change and change["top10_overlap"] is not None:
        print(
            f"Since {change['against']}: {change['artists_added']:,} artists added, {change['artists_lost']:,} lost; "
            f"{change['top10_overlap']:.0%} of the top tens stayed"
        )
    _print_outcome(finished, manifest)


def _print_outcome(finished: Run, manifest: Json) -> None:
    store = finished.store
    pointer = read_pointer(store)[0]
    if pointer and finished.id in pointer["history"]:
        print(f"Run {finished.id} has been superseded by {pointer['run_id']}.")
        return

    if pointer and pointer["base_run_id"] == finished.id:
        rows = manifest["rows"]
        print(f"Run {finished.id} is live: {rows['neighbors']:,} neighbors of {manifest['artists']:,} artists")
        for table in filter(rows.get, rows):
            print(f"  {store.address(paths.of_run(pointer['run_id'], table))}/")
    else:
        print(f"Run {finished.id} would be published.")
    print(f"  {store.address(finished.key(paths.REPORT))}")


def _print_graph(graph: Json) -> None:
    for name, source in (graph["tables"] | graph["sources"]).items():
        dropped = "".join(f", {rows:,} {reason}" for reason, rows in source["dropped"].items())
        print(f"{name}: {source['read']:,} rows read = {source['used']:,} used{dropped}")
        if left_out := source.get("dropped_artists"):
            seen = source["artists"] + sum(left_out.values())
            dropped = "".join(f", {artists:,} {reason}" for reason, artists in left_out.items())
            print(f"{name}: {seen:,} artists = {source['artists']:,} kept{dropped}")
    facts = graph["statistics"]
    print(
        f"Graph: {facts['artists']:,} artists ({facts['isolated']:,} isolated), "
        f"{facts['edges']:,} edges, mean degree {facts['mean_degree']:.1f}"
    )
