"""The protocol that quality is measured by: real logs, scored against independent judges.

Only artists that a judge mentions may be neighbors, so a list gains nothing by being full of well-known names. The
figure is nDCG@10 with binary gains, and a query with no list scores 0. Names match loosely.
"""

import os
import re
import shutil
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gatsy
from benchmarks.common import DATA, WORK

STREAMING_PLAYLISTS = Path(os.environ.get("GATSY_PLAYLISTS", DATA / "streaming"))
Pairs = set[tuple[str, str]]
Lists = dict[str, list[str]]
# A source's kind, its rows in columns that are named for their roles, and any other settings.
Source = tuple[str, pd.DataFrame] | tuple[str, pd.DataFrame, dict[str, Any]]


@cache
def loose(name: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return re.sub(r"[\W_]+", "", plain.casefold().strip().replace("&", "and").removeprefix("the "))


def table(path: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(DATA / path, keep_default_na=False, **options)


def undirected(pairs: Any) -> Pairs:
    return {(min(a, b), max(a, b)) for a, b in ((loose(a), loose(b)) for a, b in pairs) if a and b and a != b}


def artists_of(pairs: Pairs) -> set[str]:
    return {artist for pair in pairs for artist in pair}


@cache
def judges() -> dict[str, Pairs]:
    tabs = {"sep": "\t", "quoting": 3, "dtype": str}
    names = table("olga-labelled/artists.tsv", **tabs).set_index("artist").name
    edges = table("olga-labelled/edges.tsv", **tabs)
    return {
        "AllMusic": undirected(zip(edges.artist.map(names), edges.neighbor.map(names), strict=True)),
        "Spotify": undirected(table("judges/spotify.csv.gz").values),
    }


@dataclass
class Log:
    kind: str
    read: Callable[[], pd.DataFrame]

    @cached_property
    def rows(self) -> pd.DataFrame:
        rows = self.read()
        return rows.assign(artist=rows.artist.map(loose)).query("artist != ''")

    @property
    def source(self) -> Source:
        return self.kind, self.rows

    @cached_property
    def holders(self) -> pd.Series:
        """Of the artists that have five listeners, or two playlists."""
        counts = self.rows.groupby("artist")["user" if self.kind == "listens" else "context"].nunique()
        return counts[counts >= (2 if self.kind == "playlists" else 5)]

    @cached_property
    def truths(self) -> dict[str, Pairs]:
        """By judge, the pairs among those artists."""
        known = set(self.holders.index)
        return {judge: {pair for pair in pairs if known.issuperset(pair)} for judge, pairs in judges().items()}

    @cached_property
    def judged(self) -> set[str]:
        return artists_of(set().union(*self.truths.values()))

    def gains(self, lists: Lists) -> list[np.ndarray]:
        """By judge, each query's nDCG@10."""
        return [gains(lists, truth, artists_of(truth)) for truth in self.truths.values()]


def _lastfm_names() -> pd.Series:
    return table("lastfm-2k/artists.dat", sep="\t", quoting=3).set_index("id").name


def _lastfm_2k() -> pd.DataFrame:
    plays = table("lastfm-2k/user_artists.dat", sep="\t")
    return pd.DataFrame(
        {"context": plays.userID, "artist": plays.artistID.map(_lastfm_names()), "weight": plays.weight}
    )


def _lastfm_1k() -> pd.DataFrame:
    listens = table("lastfm-1k/listens.csv.gz")
    seconds = (pd.to_datetime(listens.time) - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(seconds=1)
    return pd.DataFrame({"user": listens.user, "time": seconds, "artist": listens.name})


def _wfmu() -> pd.DataFrame:
    plays = table("wfmu/playlists.csv.gz")
    return pd.DataFrame({"context": plays.DJ + plays.AirDate, "artist": plays.Artist})


def _load_kcrw() -> pd.DataFrame:
    return pd.read_parquet(DATA / "kcrw/plays.parquet", columns=["show", "artist"]).rename(columns={"show": "context"})


def _load_streaming_playlists() -> pd.DataFrame:
    slices = sorted(STREAMING_PLAYLISTS.glob("mpd.slice.*.parquet"))
    rows = pd.concat([pd.read_parquet(path, columns=["pid", "artist_name"]) for path in slices], ignore_index=True)
    return rows.rename(columns={"pid": "context", "artist_name": "artist"})


def lastfm_tags() -> pd.DataFrame:
    text = table("lastfm-2k/tags.dat", sep="\t", quoting=3, encoding="latin-1").set_index("tagID").tagValue
    given = table("lastfm-2k/user_taggedartists.dat", sep="\t")
    rows = pd.DataFrame({"artist": given.artistID.map(_lastfm_names()), "tag": given.tagID.map(text)}).dropna()
    return rows.assign(artist=rows.artist.map(loose)).query("artist != ''")


LOGS = {
    "lastfm-2k": Log("collections", _lastfm_2k),
    "lastfm-1k": Log("listens", _lastfm_1k),
    "wfmu": Log("playlists", _wfmu),
    "kcrw": Log("playlists", _load_kcrw),
}
if STREAMING_PLAYLISTS.exists():
    LOGS["streaming"] = Log("playlists", _load_streaming_playlists)


def publish(sources: dict[str, Source], only: set[str] | None = None, run_id: str = "a", **config: Any) -> pd.DataFrame:
    """The neighbor table of a run at default settings. The run "a" starts a new store."""
    store = WORK / "quality"
    if run_id == "a":
        shutil.rmtree(store, ignore_errors=True)
    data = {name: source[1] for name, source in sources.items()}
    specs = {
        name: {"kind": kind, "columns": {role: role for role in rows}, **(more[0] if more else {})}
        for name, (kind, rows, *more) in sources.items()
    }
    if only:
        store.mkdir(parents=True)
        pd.DataFrame({"artist": sorted(only)}).to_csv(store / "only.csv", index=False)
        config["neighbors"] = {"k": 200, "only": str(store / "only.csv")}
    gatsy.build({"store": str(store), "sources": specs, **config}, data, run_id)
    return pd.read_parquet(store / "runs" / run_id / "neighbors")


def run(sources: dict[str, Source], only: set[str], **config: Any) -> Lists:
    return publish(sources, only, **config).groupby("artist").neighbor.agg(list).to_dict()


def gains(lists: Lists, truth: Pairs, ranked: set[str], queries: set[str] | None = None) -> np.ndarray:
    similar = defaultdict(set)
    for a, b in truth:
        similar[a].add(b)
        similar[b].add(a)

    discount = 1 / np.log2(np.arange(10) + 2)

    def ndcg(artist: str) -> float:
        top = [each for each in lists.get(artist, []) if each in ranked][:10]
        gain = sum(discount[at] for at, each in enumerate(top) if each in similar[artist])
        return gain / discount[: len(similar[artist])].sum()

    return np.array([ndcg(artist) for artist in sorted(similar) if queries is None or artist in queries])


def is_tested(artist: str) -> bool:
    """The 30% of the artists whose editors' pairs are hidden."""
    return zlib.crc32(artist.encode()) % 10 < 3


def mean(values: np.ndarray) -> str:
    """With half of its 95% interval."""
    return f"{values.mean():.3f} ± {1.96 * values.std() / len(values) ** 0.5:.3f}"


def ratio(ours: list[np.ndarray], theirs: list[np.ndarray]) -> str:
    """The mean over the judges, with half of its 95% interval from the same queries."""
    ratios = [a.mean() / b.mean() for a, b in zip(ours, theirs, strict=True)]
    errors = [(a - r * b).std() / b.mean() / len(a) ** 0.5 for a, b, r in zip(ours, theirs, ratios, strict=True)]
    # The judges share many artists, so their errors are not taken to cancel.
    return f"{np.mean(ratios):.3f} ± {1.96 * np.mean(errors):.3f}"
