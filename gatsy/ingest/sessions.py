"""Listens to sessions."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gatsy.arrays.hashing import mix
from gatsy.arrays.parallel import pair_keys, run_numbers, starts
from gatsy.config.fields import DAY_SECONDS, seconds
from gatsy.config.sources import BaseSource, Listens
from gatsy.ingest.occurrences import Occurrences

_FIGURES = ("rows", "contexts", "listeners")
DAY = pa.struct([(name, pa.int64()) for name in ("day", *_FIGURES)])
_RECORDED_DAYS = 400


def sessionize(
    plays: Occurrences, source: Listens, now: float, dropped: Counter[str]
) -> tuple[Occurrences, np.ndarray]:
    """The plays in order, and whether each starts a session. `context` holds the listener, `weight` the decay."""
    if plays.context is None:
        plays = plays.with_(context=np.zeros(len(plays.row), np.uint64))
    assert plays.context is not None and plays.position is not None
    plays = plays.take(_in_order(plays.context, plays.position, plays.artist))
    assert plays.context is not None and plays.position is not None
    is_new = starts(plays.context) | starts(plays.position) | starts(plays.artist)
    plays = plays.without(~is_new, "duplicate", dropped)

    listener = plays.context
    time = plays.position
    assert listener is not None and time is not None
    silence = np.diff(time, prepend=time[0])
    if plays.weight is not None:
        silence[1:] -= plays.weight[:-1]
        plays = plays.with_(weight=None)
    first = starts(listener) | (silence > seconds(source.gap))

    began = time[first][np.cumsum(first) - 1]
    if source.columns.user is None:
        # Each session stands for a listener.
        plays = plays.with_(context=mix(began.view(np.uint64)))
    if source.half_life:
        # The floor keeps products of two weights within float32.
        decay = np.maximum(0.5 ** ((now - began) / seconds(source.half_life)), 1e-12)
        plays = plays.with_(weight=decay.astype(np.float32))
    return plays, first


def calendar_months(times: np.ndarray) -> np.ndarray:
    """Since 1970."""
    return times.astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int32)


def is_one_listener(source: BaseSource, listeners: int) -> bool:
    """Whether a preset has mapped a `user` in what turns out to be one person's export."""
    return isinstance(source, Listens) and bool(source.preset and source.columns.user) and listeners == 1


def without_user(source: BaseSource) -> BaseSource:
    return source.model_copy(update={"columns": source.columns.model_copy(update={"user": None})})


def count_days(plays: Occurrences, first: np.ndarray) -> dict[str, Any]:
    """The `newest` time, and the rows, sessions and listeners of the `days` since 1970. The plays are in order."""
    assert plays.context is not None and plays.position is not None
    day = (plays.position // DAY_SECONDS).astype(np.int64)
    new_day = starts(day)
    counted = (starts(plays.row), first | new_day, starts(plays.context) | new_day)
    sums = [np.bincount(day[which], minlength=day.max() + 1) for which in counted]
    days = np.flatnonzero(sums[0])
    columns = [days, *(each[days] for each in sums)]
    return {"newest": float(plays.position.max()), "days": pa.StructArray.from_arrays(columns, fields=list(DAY))}


def days_summary(buckets: pa.Table) -> dict[str, Any]:
    """For the manifest, from each bucket's `newest` and `days`. Nothing for a source that has no times."""
    newest = pc.max(buckets["newest"]).as_py()
    if newest is None:
        return {}
    days = pa.Table.from_struct_array(pc.list_flatten(buckets["days"]))
    sums = days.group_by("day").aggregate([(figure, "sum") for figure in _FIGURES]).sort_by("day")
    return {
        "newest": f"{datetime.fromtimestamp(newest, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "days": {
            f"{datetime.fromtimestamp(row['day'] * DAY_SECONDS, UTC):%Y-%m-%d}": {
                figure: row[f"{figure}_sum"] for figure in _FIGURES
            }
            for row in sums.to_pylist()[-_RECORDED_DAYS:]
        },
    }


def _in_order(listener: np.ndarray, time: np.ndarray, artist: np.ndarray) -> np.ndarray:
    """`np.lexsort((artist, time, listener))`, several times faster: one integer sort, and then the few ties."""
    key = pair_keys(_ranks(listener), _ranks(time))
    order = np.argsort(key)
    repeats = ~starts(key[order])
    tied = np.flatnonzero(repeats | np.roll(repeats, -1))
    order[tied] = order[tied][np.lexsort((artist[order[tied]], key[order[tied]]))]
    return order


def _ranks(values: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    ranks = np.empty(len(values), np.int64)
    ranks[order] = run_numbers(values[order])
    return ranks
