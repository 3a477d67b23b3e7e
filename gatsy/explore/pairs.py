"""How well runs' lists agree with pairs of artists that somebody else calls similar."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.config.tables import Pairs
from gatsy.errors import InputError
from gatsy.ingest.inputs import read_small
from gatsy.names import find_artists, loose
from gatsy.store.base import Json, Store
from gatsy.store.neighbors import IDS, decoded, mentions, read_encoded

_DEPTH = 10
_DISCOUNTS = 1 / np.log2(np.arange(_DEPTH) + 2)


def read_pairs(path: str, artists: pa.Table) -> dict[str, set[str]]:
    """The ids that are similar to each id. An artist that `artists` lacks is given an id that no run has."""
    table = read_small("--pairs", Pairs.model_validate({"path": path}), ["artist", "neighbor"])
    written = table["artist"].to_pylist() + table["neighbor"].to_pylist()
    ids = artists["id"].to_pylist()
    found = find_artists(written, ids, artists["name"].to_pylist())
    if all(place is None for place in found):
        raise InputError(
            f'--pairs: the runs have none of the artists in {path}, such as "{written[0]}". Give their ids.'
        )

    ends = [f"\0{loose(text)}" if place is None else ids[place] for text, place in zip(written, found, strict=True)]
    similar = defaultdict(set)
    for a, b in zip(ends[: table.num_rows], ends[table.num_rows :], strict=True):
        if a != b:
            similar[a].add(b)
            similar[b].add(a)
    if not similar:
        raise InputError(f"--pairs: {path} has no pair of two different artists.")
    return dict(similar)


def score_on_pairs(store: Store, record: Json, similar: dict[str, set[str]]) -> np.ndarray:
    """nDCG@10 for each artist of `similar`, in its order. One without a list scores 0.

    A neighbor that the pairs never mention is unjudged, and is passed over before the list is cut to ten.
    """
    judged = pa.array(list(similar))
    lists: dict[str, list[str]] = {}
    for part in read_encoded(store, record["files"], list(IDS)):
        if not mentions(part["artist"], judged):
            continue
        part = decoded(part.filter(pc.is_in(part["artist"], judged)))
        part = part.filter(pc.is_in(part["neighbor"], judged))
        grouped = part.group_by("artist", use_threads=False).aggregate([("neighbor", "list")])
        tops = pc.list_slice(grouped["neighbor_list"], 0, _DEPTH)
        lists.update(zip(grouped["artist"].to_pylist(), tops.to_pylist(), strict=True))
    return np.array([_ndcg(lists.get(artist, []), relevant) for artist, relevant in similar.items()])


def _ndcg(ranking: Sequence[str], relevant: set[str]) -> float:
    gain = sum(_DISCOUNTS[rank] for rank, artist in enumerate(ranking) if artist in relevant)
    return gain / _DISCOUNTS[: len(relevant)].sum()
