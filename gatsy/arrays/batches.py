"""Streams of Arrow tables."""

import math
from collections.abc import Iterable, Iterator

import pyarrow as pa


def joined(parts: Iterable[pa.Table], rows: int, nbytes: float = math.inf) -> Iterator[pa.Table]:
    """Consecutive tables, joined until they have this many rows or bytes."""
    waiting: list[pa.Table] = []
    count = size = 0
    for part in parts:
        waiting.append(part)
        count += part.num_rows
        size += part.nbytes
        if count >= rows or size >= nbytes:
            yield pa.concat_tables(waiting)
            waiting = []
            count = size = 0
    if count:
        yield pa.concat_tables(waiting)
