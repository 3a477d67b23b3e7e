"""`gatsy check`: find what is wrong before a cluster is paid for."""

from argparse import Namespace
from contextlib import nullcontext

from gatsy.cli.printing import print_table
from gatsy.cli.rules import warn_of_unknown_artists
from gatsy.config import Config, load_config
from gatsy.config.sources import BaseSource
from gatsy.config.tables import Lookup
from gatsy.errors import InputError
from gatsy.extras import require
from gatsy.ingest.frozen import freeze
from gatsy.pipeline import graph_session
from gatsy.release.rules import read_rules
from gatsy.store import open_store
from gatsy.store.runs import Run


def check(args: Namespace) -> None:
    config = load_config(args.config, args.overrides)
    print(f"{args.config} is valid.")
    _check_store(config)
    _check_inputs(Run.unsaved(config, freeze(config, "check", args.as_of)))


def _check_store(config: Config) -> None:
    store = open_store(config.store)
    try:
        store.require_conditional_writes()
    except OSError as error:
        raise InputError(f"store: cannot write to {config.store} ({error.strerror}).") from None
    print(f"{config.store} is writable.")
    warn_of_unknown_artists(store, read_rules(store))


def _check_inputs(run: Run) -> None:
    require("spark")
    from gatsy.ingest.preview import previews
    from gatsy.ingest.run_inputs import RunInputs
    from gatsy.spark.packing import wrong_input_raised

    tables = run.config.tables()
    needs_spark = any(map(RunInputs(run, None).needs_spark, tables))
    with graph_session(run.config) if needs_spark else nullcontext() as spark, wrong_input_raised():
        inputs = RunInputs(run, spark)
        for place, spec in tables.items():
            if not isinstance(spec, BaseSource | Lookup):
                roles = list(spec.columns.roles())
                table, *_ = inputs.small(place, roles[:1])
                print(f"\n{place}: {table.num_rows:,} rows")
                print_table(roles, [row.values() for row in table.select(roles)[:3].to_pylist()])

        for place, preview in previews(inputs).items():
            files = inputs.files(place) if tables[place].path else []
            counts = preview.counts
            size = sum(file.size for file in files)
            where = f"{len(files):,} file(s), {size / 1e6:,.1f} MB" if files else "a catalog table"
            reasons = f" ({counts.reasons()})" if counts.reasons() else ""
            print(f"\n{place}: {where}. Of the first {counts.read:,} rows, {counts.used:,} are usable{reasons}.")
            rows = preview.first_rows
            print_table(list(rows[0]) if rows else [], [row.values() for row in rows])
