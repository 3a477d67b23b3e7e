"""How much a listener counts, so that neither a few fake accounts nor one heavy listener can steer a list."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.arrays.parallel import pair_keys, starts, unpacked
from gatsy.ingest.contexts import Contexts
from gatsy.spark.packing import Batches, collect_sums, each_row, map_batches, packed

# An account counts in full once it has played this share of what the median account has.
_FULL_ACCOUNT = 0.8
# Toward `min_listeners` this share is enough, so that a small catalogue's own audience keeps it in the graph.
_FULL_LISTENER = 0.25
# Below that its weight falls by this power. At a lower one, hundreds of bare accounts still add up to a listener.
_FALL = 5
# A listener's plays of an artist count for at most this many times those of the artist's typical listener.
_HEAVIEST = 2.0
_DISCOUNT = pa.schema([("artist", pa.list_(pa.int32())), ("discount", pa.list_(pa.float64()))])


@dataclass(frozen=True)
class Libraries:
    """An entry for each artist of each listener in a bucket."""

    listener: np.ndarray
    artist: np.ndarray
    amount: np.ndarray
    """What the listener adds to the artist's sum of squares under the default measure."""
    of_member: np.ndarray
    """For each member of the contexts, its entry."""

    @classmethod
    def of(cls, contexts: Contexts) -> "Libraries":
        members = contexts.members
        listener = contexts.listeners()[members.context]
        amount = np.log1p(members.plays) ** 2 / np.sqrt(contexts.sizes())[members.context]
        keys = pair_keys(listener, members.artist)
        if (keys[1:] > keys[:-1]).all():
            return cls(listener, members.artist, amount, np.arange(len(keys)))

        order = np.argsort(keys)
        first = starts(keys[order])
        entry = np.empty(len(keys), np.int64)
        entry[order] = np.cumsum(first) - 1
        return cls(listener[order[first]], members.artist[order[first]], np.bincount(entry, amount), entry)

    def sizes(self) -> np.ndarray:
        """Each listener's number of artists."""
        return np.bincount(self.listener)

    def log_amounts(self, artists: int) -> np.ndarray:
        return np.bincount(self.artist, np.log(self.amount.clip(min=1e-30)), artists)


@dataclass(frozen=True)
class Influence:
    """What is typical of one log's listeners."""

    median_account: float
    """In artists, among the accounts that have several."""
    smallest_account: int
    typical_amount: np.ndarray
    """By artist, the geometric mean over its listeners."""

    @classmethod
    def of(cls, buckets: pa.Table, log_amounts: np.ndarray, listeners: np.ndarray) -> "Influence":
        """From each bucket's `account_size` and `accounts`, a histogram."""
        buckets = buckets.filter(buckets["accounts"].is_valid())
        accounts = np.bincount(unpacked(buckets, "account_size"), unpacked(buckets, "accounts"), 3)
        with_several = np.cumsum(accounts[2:])
        median = 2 + int(np.searchsorted(with_several, with_several[-1] / 2))
        return cls(median, int(np.flatnonzero(accounts)[0]), np.exp(log_amounts / listeners.clip(min=1)))

    def trust(self, sizes: np.ndarray, full: float = _FULL_ACCOUNT) -> np.ndarray:
        """From 0 to 1, by how many other artists an account has played."""
        enough = full * (self.median_account - 1)
        return np.minimum((sizes - 1) / enough, 1) ** _FALL

    def of_members(self, contexts: Contexts) -> np.ndarray:
        """What each member's squared weight is multiplied by."""
        libraries = Libraries.of(contexts)
        share = np.minimum(1, _HEAVIEST * self.typical_amount[libraries.artist] / libraries.amount.clip(min=1e-30))
        return (self.trust(libraries.sizes())[libraries.listener] * share)[libraries.of_member]


def collect_discount(contexts: DataFrame, influence: Influence, artists: int, is_small: bool) -> np.ndarray:
    """For each artist, what to take off its number of listeners, since small accounts count as fractions of one."""
    if influence.trust(np.array(influence.smallest_account), _FULL_LISTENER) == 1:
        return np.zeros(artists)

    def sum_discount(batches: Batches) -> Iterator[pa.Table]:
        for row in each_row(batches):
            libraries = Libraries.of(Contexts.of(row))
            trust = influence.trust(libraries.sizes(), _FULL_LISTENER)
            discount = np.bincount(libraries.artist, 1 - trust[libraries.listener])
            yield packed(_DISCOUNT, artist=np.flatnonzero(discount), discount=discount[discount > 0])

    _, sums = collect_sums(map_batches(contexts, sum_discount, _DISCOUNT), ["artist"], ["discount"], is_small)
    return np.bincount(sums["artist"].to_numpy(), sums["discount"].to_numpy(), artists)
