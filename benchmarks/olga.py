"""The Olga benchmark: the default recipe, and the paper's tables. One seed each."""

import json
from typing import Any

from benchmarks.common import DATA, Job
from benchmarks.report import main, row
from gatsy import pipeline
from gatsy.config import load_config
from gatsy.release.retries import start_run
from gatsy.spark.session import SHORT_JOBS, spark_session
from gatsy.store.base import Json
from gatsy.store.records import read_record


def _source(kind: str, path: str, **columns: str) -> dict[str, Any]:
    return {"kind": kind, "path": DATA / path, "columns": columns}


def _olga(folder: str, **labels: str) -> dict[str, Any]:
    return {
        "artists": {"path": DATA / folder / "artists.tsv", "columns": {"artist": "artist", "split": "split", **labels}},
        "sources": {"experts": _source("edges", f"{folder}/edges.tsv", artist="artist", neighbor="neighbor")},
    }


def _trained(**config: Any) -> Json:
    run = start_run(load_config(str(Job.of("olga", **config).folder / "gatsy.yaml")), "a")
    pipeline.train(pipeline.build_graph(run))
    return read_record(run.store, "a")


def default() -> None:
    record = _trained(**_olga("olga"))
    for method in ("gatsy", "pagerank", "adamic-adar"):
        found = record["test"][method]
        row(method, found["ndcg@10"], f"{found['ndcg@200']} ± {1.96 * found['standard_error']:.3f}")
    row("the validation split", record["quality"]["gatsy"]["ndcg@200"])


def paper() -> None:
    """Tags stand in for the paper's audio features, which are not available."""
    labelled = _olga("olga-labelled", name="name", genre="genre")
    votes = _source("tags", "olga-labelled/tag_votes.tsv", artist="artist", tag="tag", weight="votes")
    tagged = labelled | {"sources": labelled["sources"] | {"tags": votes}}
    cases = [("full, random", _olga("olga"), {"encoder": each}) for each in ("gat", "gcn", "gin", "sage")]
    cases += [("reduced, tags", tagged, {"encoder": each}) for each in ("gat", "fc", "sage", "sage-bn")]
    cases += [("reduced, random", labelled, {"encoder": each}) for each in ("gat", "fc")]
    for title, config, model in [*cases, ("reduced, tags", tagged, {"genre_loss": True})]:
        record = _trained(**config, model={"recipe": "paper", **model})
        f1, training = (record["genres"] or {}).get("f1"), record["training"]
        row(title, model, record["test"]["gatsy"]["ndcg@200"], training["parameters"], training["best_step"], f1)
    for config in (_olga("olga"), labelled):
        record = _trained(**config, model={"recipe": "none"})
        row(json.dumps(record["statistics"] | {"histogram": None}), record["genres"])


if __name__ == "__main__":
    with spark_session(SHORT_JOBS):
        main({"default": default, "paper": paper})
