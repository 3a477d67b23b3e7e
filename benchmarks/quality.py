"""Neighbor quality on the public datasets, by the scoreboard's protocol."""

from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from benchmarks.common import WORK
from benchmarks.peers import Peers
from benchmarks.report import main, row
from benchmarks.scoreboard import LOGS, Log, artists_of, gains, is_tested, lastfm_tags, mean, publish, ratio, run
from gatsy.config.hyperparameters import DEFAULTS, Hyperparameters
from gatsy.config.sources import MeasureName
from gatsy.spark.session import SHORT_JOBS, spark_session
from gatsy.training.stage import train_stage


def _replace_training(**changes: Any) -> Hyperparameters:
    return replace(DEFAULTS, training=replace(DEFAULTS.training, **changes))


ABLATIONS = {
    "untrained": _replace_training(step_count=0),
    "without attention": _replace_training(attention_learning_rate=0.0, initial_attention=(0.0, 0.0, 0.0)),
    "without messages in training": _replace_training(message_weight=0.0),
}


def alone(log: Log, **more: Any) -> list[np.ndarray]:
    return log.gains(run({"log": log.source, **more}, log.judged))


def logs() -> None:
    for name, log in LOGS.items():
        ours = alone(log)
        row(name, "gatsy", *map(mean, ours))
        for method in ("als", "ease", "word2vec"):
            plain, with_hubs = Peers(log).best(method)
            row(name, method, *map(mean, plain), ratio(ours, plain), f"with a hub term: {ratio(ours, with_hubs)}")


def ablations() -> None:
    for name, log in LOGS.items():
        ours = alone(log)
        cells = []
        for title, hyperparameters in ABLATIONS.items():
            with mock.patch("gatsy.training.stage.train_stage", partial(train_stage, hyperparameters=hyperparameters)):
                cells.append(f"{title}: {ratio(alone(log), ours)}")
        row(name, *map(mean, ours), *cells)


def sources() -> None:
    """What another source adds to a log."""
    for name in ("lastfm-2k", "wfmu"):
        log = LOGS[name]
        shuffled = log.rows.assign(artist=np.random.default_rng(0).permutation(log.rows.artist))
        added = {"shuffled": (log.kind, shuffled)}
        if name == "lastfm-2k":
            added |= {"wfmu": LOGS["wfmu"].source, "tags": ("tags", lastfm_tags())}
        ours = alone(log)
        row(name, *(f"{title}: {ratio(alone(log, other=source), ours)}" for title, source in added.items()))


def fusion() -> None:
    """Warm hides the pairs among the tested artists, and ranks those. Cold hides all of theirs, and ranks everyone."""
    for name in ("lastfm-2k", "wfmu"):
        log = LOGS[name]
        pairs = log.truths["AllMusic"]
        everyone = artists_of(pairs)
        tested = set(filter(is_tested, everyone))
        plays = {"log": log.source}
        from_log = run(plays, everyone)

        for title, hides, ranked in (("warm", all, tested), ("cold", any, everyone)):
            hidden = {pair for pair in pairs if hides(each in tested for each in pair)}
            editors = {"editors": ("edges", pd.DataFrame(sorted(pairs - hidden), columns=["artist", "neighbor"]))}
            lists = {"log": from_log, "both": run(plays | editors, ranked)}
            if title == "warm":
                lists["editors"] = run(editors, ranked)
            found = {key: gains(each, hidden, ranked, tested) for key, each in lists.items()}
            better = max((values for key, values in found.items() if key != "both"), key=np.mean)
            row(name, title, *(f"{key}: {mean(each)}" for key, each in found.items()), ratio([found["both"]], [better]))


def confidence() -> None:
    """Whether the top tens from half of lastfm-2k's listeners recur in the top 50 from the other half."""
    log = LOGS["lastfm-2k"]
    halves = [publish({"log": (log.kind, log.rows[log.rows.context % 2 == part])}) for part in (0, 1)]
    for own, other in (halves, halves[::-1]):
        top = own[own["rank"] <= 10]
        pairs = [pd.MultiIndex.from_frame(each[["artist", "neighbor"]]) for each in (top, other[other["rank"] <= 50])]
        top = top.assign(recurs=pairs[0].isin(pairs[1]))
        fifths = top.groupby(pd.qcut(top.confidence, 5), observed=True)[["confidence", "recurs"]].mean()
        means = f"mean confidence {top.confidence.mean():.3f}, share that recurs {top.recurs.mean():.3f}"
        row(f"AUC {roc_auc_score(top.recurs, top.confidence):.3f}", means, fifths.to_numpy().round(2).tolist())


def nights() -> None:
    """The cosine of each artist's vectors on two nights, where the second has 2% more listeners or playlists."""
    for name in ("lastfm-2k", "lastfm-1k", "wfmu"):
        log = LOGS[name]
        holders = log.rows["user" if log.kind == "listens" else "context"].factorize()[0]
        tables = []
        for run_id, rows in (("a", log.rows[holders % 50 > 0]), ("b", log.rows)):
            publish({"log": (log.kind, rows)}, run_id=run_id, gates={"max_lag_days": 36500})
            tables.append(pd.read_parquet(WORK / "quality/runs" / run_id / "embeddings"))
        both = tables[0].merge(tables[1], on="artist")
        first, second = (normalize(np.stack(both[column])) for column in ("embedding_x", "embedding_y"))
        cosines = (first * second).sum(1)
        row(
            name,
            f"mean {cosines.mean():.3f}",
            f"median {np.median(cosines):.3f}",
            f"5th percentile {np.quantile(cosines, 0.05):.3f}",
        )


def embeddings() -> None:
    """The share of the top tens that the embeddings and the bias alone give."""
    for name, log in LOGS.items():
        top = publish({"log": log.source}).query("rank <= 10").groupby("artist").neighbor.agg(set)
        stored = pd.read_parquet(WORK / "quality/runs/a/embeddings")
        x, ids = np.stack(stored.embedding), stored.artist.to_numpy()
        rows = np.random.default_rng(0).permutation(np.flatnonzero(stored.artist.isin(top.index)))[:3000]
        scores = x[rows] @ x.T + stored.bias.to_numpy()
        scores[np.arange(len(rows)), rows] = -np.inf
        nearest = ids[np.argpartition(-scores, 10, axis=1)[:, :10]]
        shares = [len(top[a] & set(found)) / len(top[a]) for a, found in zip(ids[rows], nearest, strict=True)]
        row(name, f"{np.mean(shares):.1%}")


def measures() -> None:
    for measure in MeasureName.__args__:
        cells = []
        for log in (LOGS["lastfm-2k"], LOGS["wfmu"]):
            if measure.startswith("proximity") and log.kind == "collections":
                cells.append("-")
                continue
            lists = run({"log": (*log.source, {"measure": measure})}, log.judged, model={"recipe": "none"})
            cells.append(" / ".join(f"{each.mean():.3f}" for each in log.gains(lists)))
        row(f"`{measure}`", *cells)


def tags() -> None:
    """lastfm-2k's tags alone, as tags and as documents of one tag each."""
    log, rows = LOGS["lastfm-2k"], lastfm_tags()
    options = {
        "tags": [{}, {"lsa": 100}, {"words": True}, {"similarity": "overlap"}, {"frequency": "binary"}],
        "documents": [{}, *({"weighting": each} for each in ("log-idf", "ltc", "simple")), {"method": "topics"}],
    }
    for kind, settings in options.items():
        frame = rows if kind == "tags" else rows.rename(columns={"tag": "text"})
        for recipe, setting in [("default", {}), *(("none", each) for each in settings)]:
            lists = run({"text": (kind, frame, setting)}, log.judged, model={"recipe": recipe})
            row(kind, recipe, setting, " / ".join(f"{each.mean():.3f}" for each in log.gains(lists)))


if __name__ == "__main__":
    with spark_session(SHORT_JOBS):
        main(
            {
                each.__name__: each
                for each in (logs, ablations, sources, fusion, confidence, nights, embeddings, measures, tags)
            }
        )
