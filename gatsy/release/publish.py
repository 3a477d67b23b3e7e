"""The publish stage: check a run, judge it, write its manifest, point at it, and record the verdict."""

from dataclasses import asdict, dataclass

import pyarrow as pa

import gatsy
from gatsy.config.stored import changed_settings
from gatsy.errors import Damaged, Refused, plain
from gatsy.progress import log, step
from gatsy.release.checks import listed_artists, verify
from gatsy.release.gates import Gate, judge
from gatsy.release.live import go_live, require_same_run
from gatsy.release.report import write_report
from gatsy.release.rules import read_rules, unknown_artists
from gatsy.release.scratch import drop_scratch
from gatsy.release.verdicts import Outcome, Verdict, next_steps, real_verdict, record_verdict
from gatsy.store import paths
from gatsy.store.base import Json, to_json
from gatsy.store.pointer import FORMAT, now, published_ids, read_manifest, read_pointer
from gatsy.store.runs import Run, is_tombstone, read_frozen, unprotected_sources
from gatsy.store.tables import under


class _Stopped(Exception):
    def __init__(self, outcome: Outcome, *reasons: str) -> None:
        self.outcome = outcome
        self.reasons = list(reasons)


def publish(run: Run, force: bool = False, dry_run: bool = False, config_path: str = "CONF") -> Json:
    """The run's manifest, or Refused. Publishing a run again changes nothing."""
    return _Publisher(run, force, dry_run, config_path).publish()


@dataclass
class _Publisher:
    run: Run
    force: bool
    dry_run: bool
    config_path: str
    """For the commands that the verdict suggests."""
    tops: pa.Table | None = None

    def publish(self) -> Json:
        store = self.run.store
        seen = read_pointer(store)[0]
        if self._was_published(seen):
            return self._published_before(seen)

        manifest = _assemble(self.run)
        try:
            self._check(manifest, seen)
            if self.dry_run:
                self._conclude(manifest, now())
                return manifest
            # The first manifest stays, since a racing publisher of this same run may have pointed at it.
            store.swap(self.run.key(paths.MANIFEST), None, to_json(manifest))
            pointer = go_live(store, lambda pointer: self._succeed(pointer, seen))
        except (_Stopped, Damaged) as error:
            # Whatever went wrong, another publisher may be the cause.
            latest = read_pointer(store)[0]
            if self._was_published(latest):
                return self._published_before(latest)
            stopped = error if isinstance(error, _Stopped) else _Stopped("damaged", str(error).rstrip("."))
            raise self._refusal(manifest, stopped, latest) from None

        self._conclude(manifest, pointer["published_at"])
        return manifest

    def _was_published(self, pointer: Json | None) -> bool:
        return self.run.id in published_ids(pointer)

    def _published_before(self, pointer: Json | None) -> Json:
        log.info("Run %s was published before.", self.run.id)
        manifest = read_manifest(self.run.store, self.run.id)
        # Its publisher may have died before the verdict. Older versions' runs keep their reports.
        if not self.dry_run and "gates" in manifest:
            is_live = pointer is not None and pointer["base_run_id"] == self.run.id
            self._conclude(manifest, pointer["published_at"] if pointer and is_live else now())
        return manifest

    def _check(self, manifest: Json, seen: Json | None) -> None:
        """Fill in the manifest, and stop a run that may not go live."""
        store = self.run.store
        self._require_wanted(seen)
        with step("Checking the tables", manifest["timings"].setdefault("publish", {})):
            self.tops = verify(store, manifest["files"])
            manifest["artists"] = len(listed_artists(self.tops))
            reasons = self._judge(manifest, self.tops, seen)
        manifest["notes"] += unknown_artists(store, manifest, read_rules(store))

        if reasons:
            self._require_no_race(read_pointer(store)[0], seen)
        if reasons and not self.force:
            raise _Stopped("refused", *reasons)
        manifest["forced_past"] = reasons
        self._require_no_hold(seen)
        for warning in [*(f"Forced past a gate: {reason}." for reason in reasons), *manifest["notes"]]:
            log.warning("%s", plain(warning))

    def _judge(self, manifest: Json, tops: pa.Table, seen: Json | None) -> list[str]:
        store = self.run.store
        limits = self.run.config.gates
        reasons = []
        try:
            live = read_manifest(store, seen["base_run_id"]) if seen else None
            gates, findings = judge(store, manifest, tops, live, limits)
        except Damaged as error:
            reasons.append(f"it cannot be compared with the live run: {str(error).rstrip('.')}")
            live = None
            gates, findings = judge(store, manifest, tops, None, limits)

        manifest |= findings | {"gates": [asdict(gate) for gate in gates], "replaces": seen and seen["base_run_id"]}
        manifest["notes"] += _what_else_changed(manifest, live) if live else []
        return reasons + [gate.reason for gate in gates if not gate.passed]

    def _succeed(self, pointer: Json | None, seen: Json | None) -> tuple[str, Json]:
        """Called with the latest pointer, right before each try to replace it."""
        self._require_wanted(pointer)
        self._require_no_race(pointer, seen)
        self._require_no_hold(pointer)
        return self.run.id, {"history": published_ids(pointer)}

    def _require_wanted(self, pointer: Json | None) -> None:
        store = self.run.store
        if is_tombstone(store, self.run.id) or (pointer and self.run.id in pointer["rejected"]):
            raise _Stopped("rejected", "it was rejected by a rollback or by `gatsy prune`, and can never go live")

        live = (pointer and read_frozen(store, pointer["base_run_id"])) or {}
        if live.get("requested_id") == self.run.requested_id and live["started_at"] > self.run.frozen["started_at"]:
            raise _Stopped("rejected", f"it was started again as {live['run_id']}")

    def _require_no_race(self, pointer: Json | None, seen: Json | None) -> None:
        try:
            require_same_run(pointer, seen)
        except Refused as error:
            raise _Stopped("lost a race", str(error)) from None

    def _require_no_hold(self, pointer: Json | None) -> None:
        if pointer and pointer["hold"]:
            raise _Stopped("held", f"publishing is on hold ({pointer['hold']})")

    def _verdict(self, manifest: Json, outcome: Outcome, other: str | None, reasons: list[str], at: str) -> Verdict:
        run = self.run
        steps = next_steps(
            outcome, run.store.location, self.config_path, run.id, run.requested_id, other is not None, self.dry_run
        )
        gates = [Gate(**gate) for gate in manifest["gates"]]
        return Verdict(
            run.id, outcome, other, reasons, manifest["notes"], gates, manifest["change"], steps, at, self.dry_run
        )

    def _conclude(self, manifest: Json, at: str) -> None:
        outcome: Outcome = "forced" if manifest["forced_past"] else "published"
        self._record(manifest, self._verdict(manifest, outcome, manifest["replaces"], manifest["forced_past"], at))

    def _refusal(self, manifest: Json, stopped: _Stopped, pointer: Json | None) -> Refused:
        live = pointer["base_run_id"] if pointer else None
        verdict = self._verdict(manifest, stopped.outcome, live, stopped.reasons, now())
        lines = [f"run {self.run.id} was not published:", *(f"- {reason}" for reason in verdict.reasons)]
        lines += [*verdict.notes, f"{live} is live." if live else "No run is live."]
        lines += [f"{each['purpose']}: {each['command']}" for each in verdict.next_steps]
        if read_frozen(self.run.store, self.run.id):
            self._record(manifest, verdict)
            lines.append(f"The report: {self.run.store.address(self.run.key(paths.REPORT))}")
        return Refused("\n".join(lines))

    def _record(self, manifest: Json, verdict: Verdict) -> None:
        store = self.run.store
        if not (self.dry_run and real_verdict(store, self.run.id)):
            record_verdict(store, verdict)
            write_report(store, _with_network(self.run, manifest), self.tops)
        # `train` may have been killed before it did this.
        drop_scratch(store, self.run.id)


def report_network(run: Run) -> None:
    """Add network statistics that came after the run's manifest to its report."""
    manifest = run.store.read_json(run.key(paths.MANIFEST)) or {}
    if "files" not in manifest or manifest["network"]:
        return
    if run.marker("graph-stats") and real_verdict(run.store, run.id):
        run.store.delete(run.key(paths.REPORT))
        write_report(run.store, _with_network(run, manifest))


def _with_network(run: Run, manifest: Json) -> Json:
    marker = run.marker("graph-stats")
    return manifest | {"network": marker["statistics"]} if marker else manifest


def _what_else_changed(new: Json, live: Json) -> list[str]:
    notes = []
    if new["gatsy_version"] != live["gatsy_version"]:
        notes.append(f"gatsy's version changed since the live run: {live['gatsy_version']} to {new['gatsy_version']}.")
    if settings := changed_settings(live["config"], new["config"]):
        notes.append(f"The config changed since the live run: {', '.join(settings)}.")
    if unprotected_sources(live):
        notes.append(
            f"{live['run_id']} was made before graph.min_listeners: it reveals listeners, and has rare artists that "
            "later runs lack. `gatsy strip` replaces it with a copy that has neither."
        )
    return notes


def _assemble(run: Run) -> Json:
    stages = {stage: run.marker(stage) for stage in ("build-graph", "train", "graph-stats")}
    graph, training, network = stages.values()
    if graph is None or training is None:
        raise Refused(f"run {run.id} is incomplete: `gatsy {'train' if graph else 'build-graph'}` has not finished.")

    # Network statistics stay out of the checked files, so that nothing that happens to them holds up a publish.
    files = graph["files"] + training["files"]
    scratch = {file["path"] for file in under(files, paths.SCRATCH)}
    rows = {name: sum(file["rows"] for file in under(files, name)) for name in (paths.NEIGHBORS, paths.EMBEDDINGS)}
    return {
        "format": FORMAT,
        "gatsy_version": gatsy.version(),
        **run.frozen,
        "base_run_id": run.id,
        **{key: graph[key] for key in ("sources", "tables", "statistics")},
        "network": network and network["statistics"],
        **{key: training[key] for key in ("training", "quality", "test", "genres", "score")},
        "rows": rows,
        "artists": None,
        "replaces": None,
        "change": None,
        "gates": [],
        "notes": [],
        "forced_past": [],
        "timings": {stage: marker["timings"] for stage, marker in stages.items() if marker},
        "files": [file for file in files if file["path"] not in scratch],
    }
