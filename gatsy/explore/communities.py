"""Clusters of artists or tracks, by label propagation over their published neighbors."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np
import pyarrow as pa

from gatsy.arrays.batches import joined
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.neighbors import as_rows, down_to, read_encoded
from gatsy.store.tables import read_table

_ROUNDS = 60
# A vote is sorted as one integer: its artist's place in a block, then its label, then the voter's number of links.
_BLOCK_BITS = 16
_LABEL_BITS = 31
_DEGREE_BITS = 16
_MOST_LINKS = (1 << _DEGREE_BITS) - 1
# A hub is in so many lists that, at full weight, it would spread one label over everything.
_WEIGHTS = np.arange(_MOST_LINKS + 1).clip(min=1) ** -0.5


def cluster_artists(store: Store, record: Json, k: int) -> pa.Table:
    """artist, name, cluster. Cluster 0 is the largest, and within each the best known come first."""
    artists = read_table(store, record["files"], paths.ARTISTS, ["id", "name", "popularity"])
    parts = joined(read_encoded(store, record["files"], ["artist", "rank", "neighbor"]), 8 * artists.num_rows)
    ends = [as_rows(down_to(part, k), artists["id"]) for part in parts]
    artist, neighbor = map(np.concatenate, zip(*ends, strict=True))

    listed = np.flatnonzero(np.bincount(artist))
    labels = _propagate(artist, neighbor, artists.num_rows)[listed]
    _, cluster, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    by_size = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)

    found = artists.take(listed).append_column("cluster", pa.array(by_size[cluster])).rename_columns({"id": "artist"})
    return found.sort_by([("cluster", "ascending"), ("popularity", "descending")]).drop_columns("popularity")


def _propagate(artist: np.ndarray, neighbor: np.ndarray, count: int) -> np.ndarray:
    """Each artist takes the label that weighs most among its links, until hardly any changes."""
    links = np.concatenate([artist.astype(np.int64) << 32 | neighbor, neighbor.astype(np.int64) << 32 | artist])
    links.sort()
    degree = np.bincount(links >> 32, minlength=count)
    blocks = np.split(links, np.searchsorted(links, np.arange(0, count, 1 << _BLOCK_BITS)[1:] << 32))

    label = np.arange(count)
    random = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        wanted = label.copy()
        ballots = label << _DEGREE_BITS | degree.clip(max=_MOST_LINKS)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            own = [wanted[number << _BLOCK_BITS :] for number in range(len(blocks))]
            list(pool.map(_elect, blocks, repeat(ballots), own))
        if (wanted != label).sum() <= count // 1000:
            return wanted
        # If all moved at once, two neighbors could swap labels forever.
        label = np.where(random.random(count) < 0.7, wanted, label)
    return label


def _elect(links: np.ndarray, ballots: np.ndarray, label: np.ndarray) -> None:
    """Give a block's artists the labels that their links vote for. `label` starts at the block's first artist."""
    if not len(links):
        return
    place = links >> 32 & (1 << _BLOCK_BITS) - 1
    votes = place << _LABEL_BITS + _DEGREE_BITS | ballots.take(links & 0xFFFFFFFF)
    votes.sort()

    choices = votes >> _DEGREE_BITS
    starts = _run_starts(choices)
    totals = np.add.reduceat(_WEIGHTS.take(votes & _MOST_LINKS), starts)
    artist, choice = np.divmod(choices[starts], 1 << _LABEL_BITS)
    # In a tie, an artist keeps its label.
    totals[choice == label[artist]] *= 1 + 1e-9

    first = _run_starts(artist)
    is_best = totals == np.repeat(np.maximum.reduceat(totals, first), np.diff(first, append=len(artist)))
    label[artist[is_best]] = choice[is_best]


def _run_starts(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
