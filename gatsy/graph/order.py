"""The order graph: who is played near whom."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from gatsy.arrays.parallel import pair_keys, starts
from gatsy.graph.measures import Measure, presence, total
from gatsy.graph.tiling import Entries, Groups
from gatsy.graph.weighing import WEIGHTED, Weigher
from gatsy.ingest.contexts import Contexts
from gatsy.spark.packing import Batches, each_row, map_batches, packed

_WINDOW = 12
# Radio's order is felt within three plays, and a listener's over ten, so the weight falls at both rates.
_NEARNESS = (1.0, *(0.75 * 0.6**step + 0.25 * 0.85**step for step in range(_WINDOW)))
# Two artists of a month of n artists weigh this divided by n, up to the maximum.
_MONTH_MASS = 6.0
_MAX_MONTH_WEIGHT = 0.25
ORDER = Measure(presence, total, "window", _NEARNESS, once=True)
_SEQUENCES = pa.schema([("bucket", pa.int32()), *WEIGHTED])


def sequences(contexts: DataFrame, weigher: Weigher) -> DataFrame:
    """Each context's plays, in order."""

    def sequences(batches: Batches) -> Iterator[pa.Table]:
        for row in each_row(batches):
            groups, entries = _in_order(Contexts.of(row), weigher)
            yield packed(_SEQUENCES, bucket=row["bucket"][0].as_py(), **vars(groups), **vars(entries))

    return map_batches(contexts, sequences, _SEQUENCES)


def _in_order(contexts: Contexts, weigher: Weigher) -> tuple[Groups, Entries]:
    members = contexts.members
    assert members.position is not None and contexts.repeated_position is not None
    member = np.concatenate([np.arange(len(members.artist)), contexts.repeated])
    places = pair_keys(members.context[member], np.append(members.position, contexts.repeated_position))
    order = np.argsort(places, kind="stable")
    member = member[order]
    places = places[order]

    # An album is one step: plays of one artist in a row count once.
    moved = starts(members.context[member]) | starts(members.artist[member])
    member = member[moved]
    step = np.cumsum(starts(places[moved]), dtype=np.int32)

    trust = weigher.trust(contexts)
    entries = Entries(weigher.index[members.artist[member]], None if trust is None else np.sqrt(trust)[member], step)
    kept = entries.artist >= 0
    sizes = np.bincount(members.context[member[kept]], minlength=len(contexts.owner))
    groups = Groups(sizes, weigher.parts(contexts), starts(contexts.owner))
    if contexts.month is None:
        return groups, entries.take(kept)
    return _add_months(groups, entries.take(kept), contexts.month, weigher.max_context)


def _add_months(sessions: Groups, entries: Entries, month: np.ndarray, max_size: int) -> tuple[Groups, Entries]:
    """Add a group for each listener's calendar month, after its last session, with all its artists at one position.

    Few pairs are played in a row by two listeners. The months let a pair reach the training floor by a second listener
    who played both artists in one month. A month of over `max_size` artists is left out, since its work is quadratic.
    """
    session_month = np.cumsum(sessions.new_listener | starts(month)) - 1
    last_sessions = np.flatnonzero(np.append(np.diff(session_month), 1))
    entry_session = np.repeat(np.arange(len(month)), sessions.size)
    keys, first = np.unique(pair_keys(session_month[entry_session], entries.artist), return_index=True)
    entry_month = keys >> 32
    is_kept = np.bincount(entry_month)[entry_month] <= max_size
    entry_month, first = entry_month[is_kept], first[is_kept]
    sizes = np.bincount(entry_month, minlength=len(last_sessions))

    weight = np.ones(len(entry_session), np.float32) if entries.weight is None else entries.weight
    month_weight = weight[first] * np.sqrt(np.minimum(_MONTH_MASS / sizes[entry_month], _MAX_MONTH_WEIGHT))
    month_entries = Entries(entries.artist[first], month_weight.astype(np.float32), np.zeros(len(first), np.int32))
    months = Groups(sizes, sessions.part[last_sessions], np.zeros(len(sizes), bool))

    group_order = np.argsort(np.append(np.arange(len(month)), last_sessions), kind="stable")
    entry_order = np.argsort(np.append(entry_session, last_sessions[entry_month]), kind="stable")
    all_entries = Entries.concatenate([entries.with_(weight=weight), month_entries])
    return Groups.concatenate([sessions, months]).take(group_order), all_entries.take(entry_order)
