"""A source's first rows, read and counted by the same code as in a run. Spark starts only if the source needs it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from gatsy.arrays.parallel import distinct, pair_keys
from gatsy.config.fields import end_of
from gatsy.config.privacy import has_listeners
from gatsy.config.schema import GraphConfig
from gatsy.config.sources import BaseSource, Listens
from gatsy.ingest.accounting import RowCounts
from gatsy.ingest.artists import Artists
from gatsy.ingest.contexts import group_contexts
from gatsy.ingest.credits import LISTED
from gatsy.ingest.identity import Vocabulary
from gatsy.ingest.inputs import Input
from gatsy.ingest.occurrences import Occurrences, sum_spellings, to_occurrences
from gatsy.ingest.run_inputs import RunInputs
from gatsy.ingest.sessions import is_one_listener, without_user
from gatsy.ingest.showing import unless_an_address
from gatsy.ingest.sources import formats_shown, never_filled, parser_for, source_rows, vocabulary_of
from gatsy.spark.packing import Cache, to_arrow

SAMPLE_ROWS = 100_000
_SAMPLE_BYTES = 32 << 20
_SHOWN = 5


@dataclass
class Preview:
    source: BaseSource
    counts: RowCounts
    first_rows: list[dict[str, Any]]
    occurrences: list[Occurrences]
    vocabulary: Vocabulary
    is_whole: bool


def previews(inputs: RunInputs) -> dict[str, Preview]:
    """By place. Rare artists are counted only where the sample is the whole source."""
    sources = {f"sources.{name}": source for name, source in inputs.run.config.sources.items()}
    found = {place: _parsed(inputs, place, source) for place, source in sources.items()}
    artists = Artists.gather(inputs, {place: each.vocabulary for place, each in found.items()})

    for place, preview in found.items():
        if preview.occurrences:
            translation = artists.identity.translations[place]
            occurrences = translation.apply(Occurrences.concatenate(preview.occurrences), preview.counts.dropped)
            _count_further(preview, occurrences, inputs.run.config.graph, end_of(inputs.run.as_of))
    return found


def _count_further(preview: Preview, found: Occurrences, graph: GraphConfig, now: float) -> None:
    """What the graph job drops once it knows the artists."""
    source = preview.source
    dropped = preview.counts.dropped
    if found.neighbor is not None:
        found.without(found.artist == found.neighbor, "own neighbor", dropped)
    if not source.is_log or not len(found.row):
        return
    contexts, _ = group_contexts(found, source, now, dropped)
    if not preview.is_whole:
        return
    if is_one_listener(source, int(contexts.listeners()[-1]) + 1):
        source = without_user(source)
        contexts, _ = group_contexts(found, source, now, Counter())

    fewest = max(graph.min_contexts, graph.min_listeners if has_listeners(source) else 1)
    artist = contexts.members.artist
    heard = distinct(pair_keys(contexts.listeners()[contexts.members.context], artist))
    dropped["rare artist"] += contexts.rows_lost(np.bincount(heard & 0xFFFFFFFF)[artist] < fewest)


def _parsed(inputs: RunInputs, place: str, source: BaseSource) -> Preview:
    tables, read = _sample(inputs, place, source)
    fitted: Any = read.request.spec
    counts = RowCounts()
    parser = parser_for(inputs, place, fitted)
    rows = [parser(table, counts).parse() for table in tables]
    if shown := formats_shown(place, source, counts):
        return _parsed(inputs, place, source.model_copy(update=shown))

    # A sample may lie wholly outside a window of time; that is no fault.
    if {"before since", "after until"} & (+counts.dropped).keys():
        counts.check_malformed(place, source.max_malformed, read.locate)
    else:
        read.check(counts, never_filled(read, counts))

    parts = [to_occurrences(table, place) for table in rows if table.num_rows]
    spellings = sum_spellings([each for _, written in parts for each in written])
    vocabulary = vocabulary_of(fitted, spellings, fitted.by_name)
    is_whole = counts.read < SAMPLE_ROWS and sum(table.nbytes for table in tables) <= _SAMPLE_BYTES

    first = [row for table in rows for row in table[:_SHOWN].to_pylist()][:_SHOWN]
    contexts = list(dict.fromkeys(row.get("context") for row in first))
    readable = [_readable(row, contexts, isinstance(source, Listens)) for row in first]
    return Preview(fitted, counts, readable, [found for found, _ in parts], vocabulary, is_whole)


def _sample(inputs: RunInputs, place: str, source: BaseSource) -> tuple[list[pa.Table], Input]:
    if not inputs.needs_spark(place):
        read = inputs.local(place, source)
        return list(_first(read.roles(), SAMPLE_ROWS)), read
    with Cache() as cache, inputs.discreetly(source):
        rows, read, _ = source_rows(inputs, cache, place, source, limit=SAMPLE_ROWS)
        return list(filter(len, [to_arrow(rows)])), read


def _first(tables: Iterator[pa.Table], rows: int) -> Iterator[pa.Table]:
    size = 0
    for table in tables:
        yield table[:rows]
        rows -= table.num_rows
        size += table.nbytes
        if rows <= 0 or size > _SAMPLE_BYTES:
            return


def _readable(row: dict[str, Any], contexts: list[int | None], timed: bool) -> dict[str, Any]:
    """Listeners are numbered in their order. A hash would confirm a guess."""
    del row["row"]
    if "terms" in row:
        row["terms"] = len(row.pop("counts"))
    if "context" in row:
        row["context"] = f"#{contexts.index(row['context']) + 1}"
    if timed:
        row.pop("weight", None)
        row["time (UTC)"] = f"{datetime.fromtimestamp(row.pop('position'), UTC):%Y-%m-%d %H:%M:%S}"
    return {name: _joined(value) if isinstance(value, list) else value for name, value in row.items()}


def _joined(items: list[Any]) -> str:
    """Under a wrong mapping, the artists are listeners."""
    return " + ".join(unless_an_address(str(item).replace(LISTED, "")) for item in items[:6])
