"""A bucket of a log's occurrences, grouped by context."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gatsy.arrays.parallel import Arrays, distinct, pair_keys, ranges, run_numbers, starts, unpacked
from gatsy.config.sources import BaseSource, Listens, Log, Playlists
from gatsy.ingest.duplicates import exported_again
from gatsy.ingest.occurrences import Occurrences
from gatsy.ingest.sessions import calendar_months, count_days, sessionize

# In Spark, a row holds a bucket's contexts.
CONTEXTS = pa.schema(
    [
        ("owner", pa.list_(pa.int64())),
        ("size", pa.list_(pa.int32())),
        ("decay", pa.list_(pa.float32())),
        ("month", pa.list_(pa.int32())),
        ("artist", pa.list_(pa.int32())),
        ("plays", pa.list_(pa.float32())),
        ("position", pa.list_(pa.int32())),
        ("repeated", pa.list_(pa.int32())),
        ("repeated_position", pa.list_(pa.int32())),
        ("joint_row", pa.list_(pa.int64())),
        ("joint_member", pa.list_(pa.int32())),
    ]
)


@dataclass(frozen=True)
class Members(Arrays):
    """An entry for each artist of each context, sorted by context and artist; for proximity, one for each play."""

    context: np.ndarray
    artist: np.ndarray
    plays: np.ndarray
    position: np.ndarray | None = None
    """The artist's first place in an ordered context."""


@dataclass(frozen=True)
class Contexts:
    members: Members
    owner: np.ndarray
    """For each context, the hash of its listener or of itself. A listener's contexts are adjacent."""
    decay: np.ndarray | None
    """For each context, the weight of its age."""
    month: np.ndarray | None
    """For each session of a `user`, the calendar month that it began in."""
    repeated: np.ndarray
    """A member's index, once for each occurrence that it has beyond its first."""
    repeated_position: np.ndarray | None
    joint_row: np.ndarray
    joint_member: np.ndarray
    """With `joint_row`, the members of each input row that credits several artists."""

    @classmethod
    def of(cls, table: pa.Table) -> "Contexts":
        cells = {name: unpacked(table, name) for name in CONTEXTS.names}
        context = np.repeat(np.arange(len(cells["size"]), dtype=np.int32), cells["size"])
        plays = np.ones(len(context), np.float32) if cells["plays"] is None else cells["plays"]
        members = Members(context, cells["artist"], plays, cells["position"])
        as_they_are = ("decay", "month", "repeated", "repeated_position", "joint_row", "joint_member")
        return cls(members, cells["owner"].view(np.uint64), **{name: cells[name] for name in as_they_are})

    def columns(self, with_positions: bool) -> dict[str, Any]:
        """Spark's time goes by the element, so an array that says nothing is null."""
        cells = vars(self) | vars(self.members) | {"size": self.sizes()}
        if (self.members.plays == 1).all():
            cells["plays"] = None
        if not with_positions:
            cells["position"] = cells["repeated_position"] = None
        return {name: cells[name] for name in CONTEXTS.names}

    def occurrences(self) -> np.ndarray:
        """For each member."""
        return 1 + np.bincount(self.repeated, minlength=len(self.members.artist))

    def rows_lost(self, unwanted: np.ndarray) -> int:
        """The input rows that are lost with these members. A row that credits several goes with the last of them."""
        joint = unwanted[self.joint_member]
        alone = self.occurrences()[unwanted].sum() - joint.sum()
        return int(alone) + len(distinct(self.joint_row)) - len(distinct(self.joint_row[~joint]))

    def merge_repeats(self) -> "Contexts":
        """Return contexts with one member for each artist. They have one for each play under a proximity measure."""
        members = self.members
        if ((np.diff(members.artist) > 0) | (np.diff(members.context) > 0)).all():
            return self
        keys = pair_keys(members.context, members.artist)
        _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
        return replace(
            self,
            members=members.take(first).with_(plays=np.bincount(merged, members.plays).astype(np.float32)),
            repeated=np.delete(merged, first),
            repeated_position=None if members.position is None else np.delete(members.position, first),
            joint_member=merged[self.joint_member],
        )

    def sizes(self) -> np.ndarray:
        return np.bincount(self.members.context, minlength=len(self.owner))

    def listeners(self) -> np.ndarray:
        """For each context, its owner's number within this bucket."""
        return run_numbers(self.owner).astype(np.int32)


def group_contexts(
    found: Occurrences, source: BaseSource, now: float, dropped: Counter[str]
) -> tuple[Contexts, dict[str, Any]]:
    """The contexts and, of listens, their counts by day. The order in which the occurrences came does not matter."""
    if isinstance(source, Listens):
        found, first = sessionize(found, source, now, dropped)
        return _contexts(found, first, source), count_days(found, first)

    if (found.row[1:] < found.row[:-1]).any():
        found = found.take(np.argsort(found.row, kind="stable"))
    assert found.context is not None
    order = _by_context(found.context) if found.position is None else np.lexsort((found.position, found.context))
    found = found.take(order)
    if isinstance(source, Playlists):
        found = found.without(exported_again(found), "duplicate", dropped)
    assert found.context is not None
    return _contexts(found, starts(found.context), source), {}


def _contexts(found: Occurrences, first: np.ndarray, source: BaseSource) -> Contexts:
    """From occurrences in order. `first` marks the start of each context."""
    assert found.context is not None
    context = np.cumsum(first) - 1
    if isinstance(source, Log) and source.by_proximity:
        order = np.arange(len(first))
        fresh = np.ones(len(first), bool)
    else:
        order = _stable_order(context, found.artist)
        fresh = first | starts(found.artist[order])
    member_of_row = (np.cumsum(fresh) - 1).astype(np.int32)
    leader = order[fresh]  # Each member's first occurrence.

    plays: np.ndarray = np.ones(len(leader))
    position = repeated_position = decay = month = None
    if isinstance(source, Listens):
        decay = None if found.weight is None else found.weight[first]
        month = calendar_months(found.position[first]) if source.columns.user else None  # type: ignore[index]
    else:
        # These weightings count the pages that have a term, not its uses.
        by_pages = getattr(source, "weighting", "") in ("simple", "log-idf")
        plays = np.bincount(member_of_row, None if found.weight is None or by_pages else found.weight[order])
    if isinstance(source, Listens | Playlists):
        # Artists credited on one row, or for one instant, share a place.
        moment = found.position if isinstance(source, Listens) else found.row
        assert moment is not None
        place = np.cumsum(starts(moment) | first)
        place = (place - place[first][context]).astype(np.int32)
        position = place[leader]
        repeated_position = place[order[~fresh]]

    members = Members(context[fresh].astype(np.int32), found.artist[leader], plays.astype(np.float32), position)
    # Only a log's rows are counted out from here on.
    rows = np.sort(found.row) if source.is_log else found.row[:0]
    joint = np.flatnonzero(np.isin(found.row, rows[~starts(rows)])[order])
    return Contexts(
        members,
        owner=found.context[first],
        decay=decay,
        month=month,
        repeated=member_of_row[~fresh],
        repeated_position=repeated_position,
        joint_row=found.row[order[joint]],
        joint_member=member_of_row[joint],
    )


def _by_context(context: np.ndarray) -> np.ndarray:
    """A stable order. A context's rows mostly come together, so runs of rows are sorted, not rows."""
    heads = np.flatnonzero(starts(context))
    order = np.argsort(context[heads], kind="stable")
    sizes = np.diff(heads, append=len(context))
    return ranges(heads[order], sizes[order])


def _stable_order(context: np.ndarray, artist: np.ndarray) -> np.ndarray:
    """By context and artist. Sorting values that carry their own index is several times faster than argsort."""
    artist_bits = int(artist.max()).bit_length()
    index_bits = len(artist).bit_length()
    keys = context << artist_bits | artist
    if int(context[-1]).bit_length() + artist_bits + index_bits > 63:
        return np.argsort(keys, kind="stable")
    return np.sort(keys << index_bits | np.arange(len(keys))) & ((1 << index_bits) - 1)
