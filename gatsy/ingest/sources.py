"""One pass over a source: its occurrences, kept on the executors, and the account of its rows."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from gatsy.arrays.batches import joined
from gatsy.config.sources import BaseSource, Listens
from gatsy.config.tables import Table
from gatsy.config.texts import Documents
from gatsy.errors import InputError
from gatsy.ingest import lookup
from gatsy.ingest.accounting import COUNTS, RowCounts
from gatsy.ingest.documents import analyzer
from gatsy.ingest.frozen import frozen_files
from gatsy.ingest.identity import Identity, Vocabulary
from gatsy.ingest.inputs import Input
from gatsy.ingest.numbers import settle_decimal
from gatsy.ingest.occurrences import SPELLINGS, Occurrences, common_width, sum_spellings, to_occurrences
from gatsy.ingest.parsing import RowParser
from gatsy.ingest.reading import map_files
from gatsy.ingest.run_inputs import RunInputs
from gatsy.ingest.times import settle_order
from gatsy.spark.packing import Batches, Cache, collect_sums, map_batches, packed
from gatsy.spark.session import sql_settings

Parser = Callable[[pa.Table, RowCounts], RowParser]
# The driver sums the spellings of an input up to this size. Spark sums those of a larger one.
_COLLECTED_BYTES = 512 << 20
# Array operations pay only on many rows at a time, and Spark's batches are small.
_BATCH_ROWS = 1 << 19
_BATCH_BYTES = 32 << 20
OCCURRENCES = Occurrences.schema(pa.int64())
# A task's last row has its account and its spellings.
_PARSED = pa.schema(
    [
        *OCCURRENCES,
        ("size", pa.int64()),
        ("width", pa.int32()),
        *COUNTS,
        *((field.name, pa.list_(field.type)) for field in SPELLINGS),
    ]
)


@dataclass(frozen=True)
class Ingested:
    source: BaseSource
    """The source as it was read: with its preset's layout, and the formats that its values showed."""
    occurrences: DataFrame
    size: int
    """The number of occurrences."""
    spellings: pa.Table
    by_name: bool
    counts: RowCounts
    notes: dict[str, Any]
    """For the manifest."""


def ingest(inputs: RunInputs, cache: Cache, place: str, source: BaseSource, known: Identity | None = None) -> Ingested:
    """`known` holds the artists whose names documents are searched for."""
    assert inputs.spark
    # A batch that Spark hands to Python must stay under 2 GB, and a document may be large.
    batches = {"spark.sql.execution.arrow.maxRecordsPerBatch": "256" if isinstance(source, Documents) else "32768"}
    with sql_settings(inputs.spark, batches), inputs.discreetly(source):
        notes = _files_read(inputs, place, source)
        if inputs.needs_spark(place) or place in inputs.frames:
            rows, read, lookup_counts = source_rows(inputs, cache, place, source)
            notes |= {"lookup": lookup_counts.summary()} if lookup_counts else {}
        else:
            rows = None
            read = inputs.local(place, source)
        fitted: Any = read.request.spec
        parser = parser_for(inputs, place, fitted, known)
        parsed = cache.keep(parse_files(inputs.spark, read, parser) if rows is None else parse_rows(rows, parser))

        is_small = read.size <= _COLLECTED_BYTES and not source.lookup
        report, spellings = collect_sums(parsed.drop(*OCCURRENCES.names), ["spelling", "name"], ["rows"], is_small)

    counts = RowCounts.summed(report)
    if shown := formats_shown(place, source, counts):
        return ingest(inputs, cache, place, source.model_copy(update=shown), known)
    read.check(counts, never_filled(read, counts))
    common_width(place, set(report["width"].drop_null().to_pylist()))

    occurrences = parsed.where("size > 0").select(*OCCURRENCES.names)
    size = sum(report["size"].drop_null().to_pylist())
    # Mentions come as the ids of known artists.
    by_name = fitted.by_name and not (known and source.is_log)
    return Ingested(fitted, occurrences, size, spellings, by_name, counts, notes)


def parser_for(inputs: RunInputs, place: str, source: BaseSource, known: Identity | None = None) -> Parser:
    run = inputs.run
    text_analyzer = analyzer(inputs, place, source, known)
    return functools.partial(RowParser, place, source, run.as_of, run.config.block.placeholders, text_analyzer)


def vocabulary_of(source: BaseSource, spellings: pa.Table, by_name: bool) -> Vocabulary:
    # A document's artists are split as it is read, and those that it mentions come as ids.
    return Vocabulary(spellings, by_name, None if isinstance(source, Documents) else source.split or [])


def vocabularies(ingested: dict[str, Ingested]) -> dict[str, Vocabulary]:
    return {
        f"sources.{name}": vocabulary_of(each.source, each.spellings, each.by_name) for name, each in ingested.items()
    }


def _files_read(inputs: RunInputs, place: str, source: BaseSource) -> dict[str, Any]:
    if not source.path:
        return {}
    files = len(inputs.files(place))
    return {"files": files, "files_out_of_range": len(frozen_files(inputs.run, place)) - files}


def source_rows(
    inputs: RunInputs, cache: Cache, place: str, source: BaseSource, limit: int | None = None
) -> tuple[DataFrame, Input, RowCounts | None]:
    """The source's roles, with the artists from its lookup. Also the lookup's own rows."""
    rows, read = inputs.roles(place, source)
    rows = rows.limit(limit) if limit else rows
    if not source.lookup:
        return rows, read, None

    table, read_lookup = inputs.roles(f"{place}.lookup", source.lookup)
    table = cache.keep(lookup.without_uncredited(lookup.keyed(table)), packed=False)
    counts = lookup.count_rows(table)
    read_lookup.check(counts, [] if counts.used else list(read_lookup.request.settings()))
    return lookup.with_lookup(lookup.keyed(rows), table), read, counts


def parse_rows(rows: DataFrame, parser: Parser) -> DataFrame:
    """From a column for each role to packed occurrences."""

    def parse_rows(batches: Batches) -> Iterator[pa.Table]:
        return _parsed((pa.Table.from_batches([batch]) for batch in batches), parser)

    return map_batches(rows, parse_rows, _PARSED)


def parse_files(spark: SparkSession, files: Input, parser: Parser) -> DataFrame:
    """`read_files`, `map_roles` and `parse_rows` in one task. With no SQL between them, no row need enter the JVM."""

    def parse_files(share: Input) -> Iterator[pa.Table]:
        return _parsed(share.roles(), parser)

    return map_files(spark, files, parse_files, _PARSED)


def _parsed(tables: Iterable[pa.Table], parser: Parser) -> Iterator[pa.Table]:
    counts = RowCounts()
    spellings: list[pa.Table] = []
    for table in joined(tables, _BATCH_ROWS, _BATCH_BYTES):
        parsing = parser(table, counts)
        found, written = to_occurrences(parsing.parse(), parsing.place)
        spellings += written
        if len(spellings) > 16:
            spellings = [sum_spellings(spellings)]
        if len(found.row):
            width = None if found.values is None else found.values.shape[1]
            yield packed(_PARSED, **vars(found), size=len(found.row), width=width)
    summed = sum_spellings(spellings)
    yield packed(_PARSED, **vars(counts), **{name: summed[name] for name in SPELLINGS.names})


def never_filled(read: Input, counts: RowCounts) -> list[str]:
    """The mapped columns in which the parser saw no value."""
    source = read.request.spec
    skipped = ("track", "artist", "name") if getattr(source, "lookup", None) and counts.used else ()
    mapping = read.request.mapping().items()
    return [column for role, column in mapping if f"has {role}" not in counts.clues and not role.startswith(skipped)]


def formats_shown(place: str, source: Table, counts: RowCounts) -> dict[str, str]:
    """The options to read again with, if the values turned out to be written otherwise than was assumed."""
    shown = {}
    clues = counts.clues
    if isinstance(source, Listens) and source.time_format is None and "early" in clues and "dated" not in clues:
        raise InputError(
            f"{place}: all of its times are numbers that are too small to be dates. If they are seconds from the log's "
            f"start, set {place}.time_format to relative. If they are a spreadsheet's days, save them as dates."
        )
    if source.decimal is None and settle_decimal(place, clues) == ",":
        shown["decimal"] = ","
    if getattr(source, "time_format", "") is None and (order := settle_order(place, clues)) != "day-first":
        shown["time_format"] = order
    return shown
