"""Gates on held-out quality. Means over different artists do not compare, so each artist is compared with itself."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from gatsy.config.schema import Gates
from gatsy.release.gates.gate import CERTAINTY, Gate
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.tables import read_table, under

_FEWEST_ARTISTS = 10


@dataclass(frozen=True)
class Comparison:
    """Mean held-out nDCG@200 in the live run and tonight."""

    before: float
    after: float
    error: float
    """The standard error of the difference."""
    artists: int | None
    """How many artists both means are over. None if the runs do not share enough, and each is over its own."""

    def follow(self, level: float | None) -> float:
        """Tonight's quality on the scale of `level`, the live run's. Chained so, all recent runs compare."""
        return round(level * self.after / self.before, 6) if level and self.before else self.after


def is_comparable(a: Json, b: Json) -> bool:
    """Return whether two runs measured held-out quality by one version of one protocol."""
    if not a["quality"] or not b["quality"]:
        return False
    return all(a["quality"].get(key) == b["quality"].get(key) for key in ("protocol", "protocol_version"))


def compare(store: Store, new: Json, live: Json) -> Comparison | None:
    if not is_comparable(new, live):
        return None

    if all(under(run["files"], paths.QUALITY) for run in (live, new)):
        before, after = (read_table(store, run["files"], paths.QUALITY) for run in (live, new))
        both = before.join(after, "artist", join_type="inner", right_suffix="_after")
        if both.num_rows >= _FEWEST_ARTISTS:
            old, own = (both[column].to_numpy().astype(float) for column in ("ndcg", "ndcg_after"))
            error = (own - old).std(ddof=1) / math.sqrt(len(own))
            return Comparison(float(old.mean()), float(own.mean()), float(error), len(own))

    old, own = (run["quality"]["gatsy"] for run in (live, new))
    return Comparison(old["ndcg@200"], own["ndcg@200"], math.hypot(old["standard_error"], own["standard_error"]), None)


def gates(paired: Comparison, recent: list[Json], limits: Gates) -> Iterator[Gate]:
    references = {"the live run": paired.before}
    levels = {run["run_id"]: run["quality"] for run in recent if run["quality"]}
    if len(levels) > 1 and recent[-1]["quality"]:
        best = max(levels, key=levels.__getitem__)
        references[f"{best}, the best of the last {len(levels)} runs"] = (
            paired.before * levels[best] / recent[-1]["quality"]
        )

    among = f" of the same {paired.artists:,} artists" if paired.artists else ""
    for against, before in references.items():
        limit = before - max(limits.max_quality_drop * before, CERTAINTY * paired.error)
        objection = f"its held-out nDCG@200 fell from {before:.3f} to {paired.after:.3f}, against {against}"
        name = f"held-out nDCG@200{among}"
        yield Gate(name, against, "score", before, paired.after, limit, "max_quality_drop", objection)
