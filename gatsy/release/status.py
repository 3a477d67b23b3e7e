"""How a store is doing, for people and for monitoring. It answers even where the store is broken."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import get_args

from gatsy.errors import Damaged, InputError
from gatsy.release.history import last_verdict
from gatsy.release.rules import read_rules, unknown_artists
from gatsy.release.verdicts import Outcome
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.pointer import live_manifest, require_pointer


def store_status(store: Store, max_age: float | None) -> Json:
    """`problems` need a person now. `warnings` can wait."""
    status: Json = {"live": None, "last_verdict": None, "hold": None, "problems": [], "warnings": []}
    if verdict := last_verdict(store):
        gates = [asdict(gate) | {"passed": gate.passed} for gate in verdict.gates]
        report = store.address(paths.of_run(verdict.run_id, paths.REPORT))
        status["last_verdict"] = asdict(verdict) | {"headline": verdict.headline, "gates": gates, "report": report}

    try:
        pointer = require_pointer(store)
        status["hold"] = pointer["hold"]
        manifest = live_manifest(store, pointer)
        # A republish or a rollback makes no data newer, so the age is not counted from `published_at`.
        age = (datetime.now(UTC) - datetime.fromisoformat(manifest["started_at"])).total_seconds()
        status["live"] = {
            **{key: pointer[key] for key in ("run_id", "base_run_id", "as_of", "published_at")},
            **{key: manifest[key] for key in ("started_at", "artists")},
            "age_seconds": round(age, 1),
        }
        if max_age is not None and age > max_age:
            status["problems"].append(f"The live run is {written_age(age)} old, which is past --max-age.")
        status["warnings"] = unknown_artists(store, manifest, read_rules(store))
    except (Damaged, InputError) as error:
        status["problems"].append(str(error))
    return status


def written_age(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} seconds"


def prometheus(status: Json, store: str) -> str:
    """In the text format that Prometheus and node_exporter's textfile collector read."""
    lines = []

    def gauge(name: str, meaning: str, *samples: tuple[Json, float]) -> None:
        lines.extend([f"# HELP gatsy_{name} {meaning}", f"# TYPE gatsy_{name} gauge"])
        for labels, value in samples:
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in ({"store": store} | labels).items())
            lines.append(f"gatsy_{name}{{{pairs}}} {value}")

    gauge("problems", "Faults that need a person, a live run past --max-age among them.", ({}, len(status["problems"])))
    gauge("warnings", "Rules that match no artist.", ({}, len(status["warnings"])))
    gauge("hold", "1 if publishing is on hold.", ({}, int(bool(status["hold"]))))
    if live := status["live"]:
        gauge("live_run_info", "The live run.", ({"run_id": live["run_id"], "as_of": live["as_of"]}, 1))
        gauge("live_run_age_seconds", "The time since the live run was started.", ({}, live["age_seconds"]))
        gauge("live_run_artists", "Artists with a list.", ({}, live["artists"]))
    if verdict := status["last_verdict"]:
        outcomes = (({"outcome": each}, int(each == verdict["outcome"])) for each in get_args(Outcome))
        gauge("last_verdict", "1 for the outcome of the last verdict.", *outcomes)
        at = datetime.fromisoformat(verdict["at"]).timestamp()
        gauge("last_verdict_timestamp_seconds", "When it was given.", ({}, round(at)))
        gauge("last_verdict_failed_gates", "Its failed gates.", ({}, sum(not g["passed"] for g in verdict["gates"])))
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
