"""What `publish` last said of a run. The report, `gatsy status` and the terminal all tell it from here."""

import shlex
from dataclasses import asdict, dataclass, field, fields
from typing import Literal

from gatsy.release.gates import Gate
from gatsy.store import paths
from gatsy.store.base import Json, Store, to_json
from gatsy.store.pointer import now

Outcome = Literal["published", "forced", "refused", "damaged", "held", "lost a race", "rejected"]
_LIVE = ("published", "forced")


@dataclass(frozen=True)
class Verdict:
    run_id: str
    outcome: Outcome
    other_run: str | None = None
    """The run that this one replaced or, if it is not live, the one that is."""
    reasons: list[str] = field(default_factory=list)
    """Why it is not live, or what was forced."""
    notes: list[str] = field(default_factory=list)
    """Changes of config or version, and rules that matched no artist."""
    gates: list[Gate] = field(default_factory=list)
    change: Json | None = None
    next_steps: list[Json] = field(default_factory=list)
    """Each has a `purpose` and a `command`."""
    at: str = field(default_factory=now)
    dry_run: bool = False
    """Then `outcome` is what would have happened."""

    @property
    def is_favorable(self) -> bool:
        return self.outcome in _LIVE

    @property
    def went_live(self) -> bool:
        return self.is_favorable and not self.dry_run

    @property
    def headline(self) -> str:
        when = f"{self.at[:10]} at {self.at[11:16]} UTC"
        replacing = f"replacing {self.other_run}" if self.other_run else "as the store's first run"
        still = f"{self.other_run} is still live" if self.other_run else "No run is live"
        if self.dry_run:
            return f"Dry run on {when}: it would {'' if self.is_favorable else 'not '}be published. {still}."
        return {
            "published": f"Published on {when}, {replacing}.",
            "forced": f"Published by force on {when}, {replacing}.",
            "refused": f"Refused on {when}. {still}.",
            "damaged": f"Refused as damaged on {when}. {still}.",
            "held": f"Held back on {when}. {still}.",
            "lost a race": f"Lost a race on {when}. {self.other_run} went live first.",
            "rejected": f"Rejected on {when}. {self.other_run} is live in its place.",
        }[self.outcome]


def next_steps(
    outcome: Outcome,
    store: str,
    config: str,
    run_id: str,
    requested_id: str,
    has_other_run: bool,
    dry_run: bool = False,
) -> list[Json]:
    store = shlex.quote(store)
    config = shlex.quote(config)
    again = f"gatsy run {config} --run-id {requested_id}"
    publish = f"gatsy publish {config} --run-id {run_id}"
    watch = {"To see what is live": f"gatsy status {store}"}
    live = watch | ({"To go back to the run before": f"gatsy rollback {store}"} if has_other_run else {})
    steps = {
        "published": {"To publish it": publish} if dry_run else live,
        "forced": {"To publish it": f"{publish} --force"} if dry_run else live,
        "refused": {"If the input is wrong, repair it and run": again, "If this is intended": f"{publish} --force"},
        "damaged": {"To build it again": again},
        "held": {"To lift the hold": f"gatsy hold {store} --release", "To publish this run then": publish},
        "lost a race": watch | {"To judge this run against that one, and publish it": publish},
        "rejected": watch | {"To start it again, repair its input or config and run": again},
    }[outcome]
    return [{"purpose": purpose, "command": command} for purpose, command in steps.items()]


def read_verdict(store: Store, run_id: str) -> Verdict | None:
    if stored := store.read_json(paths.of_run(run_id, paths.VERDICT)):
        return _parsed(stored)
    # Up to version 0.2.0, only a refusal was recorded.
    refusal = store.read_json(paths.of_run(run_id, paths.marker("refused")))
    return Verdict(run_id, "refused", reasons=refusal["reasons"], at=refusal["finished_at"]) if refusal else None


def real_verdict(store: Store, run_id: str) -> Verdict | None:
    """Not a dry run's, which only the run's report tells."""
    verdict = read_verdict(store, run_id)
    return None if verdict and verdict.dry_run else verdict


def record_verdict(store: Store, verdict: Verdict) -> None:
    """A publisher that stalled cannot take back that the run went live, nor that it was rolled back."""
    key = paths.of_run(verdict.run_id, paths.VERDICT)
    while True:
        data = store.read(key)
        if data is not None and not _replaces(verdict, _parsed(store.parse_json(key, data))):
            return
        if store.swap(key, data, to_json(asdict(verdict))):
            return


def _replaces(new: Verdict, old: Verdict) -> bool:
    if old.dry_run or new.dry_run:
        return old.dry_run
    if old.outcome == "rejected":
        return False
    return new.outcome == "rejected" or not old.went_live


def _parsed(stored: Json) -> Verdict:
    known = {each.name: stored[each.name] for each in fields(Verdict) if each.name in stored}
    known["gates"] = [Gate(**gate) for gate in stored.get("gates", [])]
    return Verdict(**known)
