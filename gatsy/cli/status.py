"""`gatsy status`."""

from argparse import Namespace

from gatsy.cli.operations import option_seconds, print_hold
from gatsy.cli.printing import print_json, print_table
from gatsy.errors import GatsyError, plain
from gatsy.release.gates import Gate
from gatsy.release.status import prometheus, store_status, written_age
from gatsy.store import open_store
from gatsy.store.base import Json


def status(args: Namespace) -> None:
    store = open_store(args.store)
    found = store_status(store, option_seconds("--max-age", args.max_age))
    if args.json:
        print_json(found)
    elif args.prometheus:
        print(prometheus(found, store.location))
    else:
        _print_status(found)
    if found["problems"]:
        raise GatsyError("\n".join(found["problems"]))


def _print_status(found: Json) -> None:
    if run := found["live"]:
        age = written_age(run["age_seconds"])
        print(f"Live: {run['run_id']}, as of {run['as_of']}, {age} old, with {run['artists']:,} artists")
    print_hold(found)
    for warning in found["warnings"]:
        print(plain(warning))

    verdict = found["last_verdict"]
    if verdict is None:
        return
    print(f"\nLast verdict, of run {verdict['run_id']}: {verdict['headline']}")
    for line in [*(f"- {reason}" for reason in verdict["reasons"]), *verdict["notes"]]:
        if line not in found["warnings"]:
            print(plain(line))
    gates = [Gate(**{key: value for key, value in gate.items() if key != "passed"}) for gate in verdict["gates"]]
    if gates:
        print()
        rows = [(gate.name, gate.against, *gate.cells(), "passed" if gate.passed else "FAILED") for gate in gates]
        print_table(["gate", "against", "previous", "tonight", "change", "limit", "result"], rows)
    print()
    for each in verdict["next_steps"]:
        if not each["command"].startswith("gatsy status"):
            print(plain(f"{each['purpose']}: {each['command']}"))
    print(plain(f"The report: {verdict['report']}"))
