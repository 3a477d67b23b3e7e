"""One source on its way through the graph job, as the driver sees it."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from gatsy.config.fields import end_of
from gatsy.config.privacy import has_listeners
from gatsy.config.sources import Edges
from gatsy.errors import InputError
from gatsy.graph import given
from gatsy.graph.grouping import Usage, by_context, collect_usage, contexts_of, group_by_context, into_buckets
from gatsy.graph.influence import Influence, collect_discount
from gatsy.graph.linking import Linker, link
from gatsy.graph.measures import Measure, Whole, listener_cap, measure_of
from gatsy.graph.order import ORDER, sequences
from gatsy.graph.output import Output, files_in
from gatsy.graph.selection import select_terms
from gatsy.graph.tiling import Tiling
from gatsy.graph.views import (
    View,
    get_cooccurrence_views,
    get_order_views,
    get_training_source,
    has_order_graph,
    stored_views,
)
from gatsy.graph.weighing import Weigher, collect_totals, weigh_contexts
from gatsy.graph.weights import SourceFacts
from gatsy.ingest.accounting import dropped_in
from gatsy.ingest.artists import Artists
from gatsy.ingest.sessions import days_summary, is_one_listener, without_user
from gatsy.ingest.sources import Ingested
from gatsy.spark.packing import Cache, fits_the_driver
from gatsy.store import paths
from gatsy.store.base import Json
from gatsy.store.tables import tabulate_totals

BUCKET_ROWS = 4_000_000
# The artists times occurrences that one core correlates in an hour, at best.
CORRELATION_WORK = 4e12
# Small accounts count as fractions of a listener. One such account among the fewest listeners still passes.
_LENIENCE = 0.99


@dataclass(frozen=True)
class Job:
    """What the sources of one run share."""

    artists: Artists
    cache: Cache
    cores: int


class SourceGraph:
    def __init__(self, job: Job, name: str, ingested: Ingested) -> None:
        """Finds which artists the source has and, unless it gives edges or features, groups its contexts."""
        self.job = job
        self.name = name
        self.ingested = ingested
        self.place = f"sources.{name}"
        self.source = ingested.source
        self.config = job.artists.inputs.run.config
        self.translation = job.artists.identity.translations[self.place]
        self.notes = dict(ingested.notes)
        self.files: list[Json] = []

        self.buckets = job.cores * max(1, math.ceil(ingested.size / BUCKET_ROWS / job.cores))
        self.is_small = fits_the_driver(min(ingested.size, self.buckets * len(job.artists)))
        self.usage: Usage | None = None
        self.influence: Influence | None = None

        # Masks over all artists: whom the source's usable rows name, and who of those is common enough to stay.
        self.credited = np.isin(np.arange(len(job.artists)), self.translation.artists)
        self.present = self.credited
        if self.source.gives not in ("edges", "features"):
            self._group()

    def _group(self) -> None:
        count = len(self.job.artists)
        now = end_of(self.job.artists.inputs.run.as_of)
        ordered = measure_of(self.source).nearness is not None or has_order_graph(self.config, self.source)
        bucketed = into_buckets(self.ingested.occurrences, self.translation, by_context(self.buckets), self.buckets)
        grouped = group_by_context(bucketed, self.source, count, now, ordered, self.config.graph.max_context)
        report, usage = collect_usage(self.job.cache.keep(grouped), count, self.is_small)
        if is_one_listener(self.source, pc.sum(report["listeners"]).as_py()):
            self.source = without_user(self.source)
            self._group()
            return
        self._count(report)

        self.contexts = contexts_of(grouped)
        self.usage = usage
        self.notes |= {name: pc.sum(report[name]).as_py() for name in ("contexts", "listeners")}
        if has_listeners(self.source):
            self.influence = Influence.of(report, usage.log_amounts, usage.listeners)
        self.present = self._common_enough(usage)
        self.notes |= {"rare_artists": int(((usage.listeners > 0) & ~self.present).sum())} | days_summary(report)

    def _common_enough(self, usage: Usage) -> np.ndarray:
        graph = self.config.graph
        artists = np.count_nonzero(usage.listeners)
        present = usage.listeners >= (graph.min_contexts if self.source.is_log else 1)
        if self.influence and graph.min_listeners > 1:
            discount = collect_discount(self.contexts, self.influence, len(present), self.is_small)
            has_enough = usage.listeners - discount >= graph.min_listeners - _LENIENCE
            if not has_enough.any():
                raise InputError(
                    f"{self.place} has too few listeners ({self.notes['listeners']:,}): none of its {artists:,} "
                    f"artists has the {graph.min_listeners} that graph.min_listeners demands, so that no list gives a "
                    "listener away. Check its columns. If the log is public or your own, set graph.min_listeners to 1."
                )
            present &= has_enough
        if not present.any():
            raise InputError(
                f"the graph has no edges from {self.place}: none of its {artists:,} artists has {graph.min_contexts} "
                "contexts or listeners. Check its columns, or lower graph.min_contexts."
            )
        return present

    def write(self, kept: np.ndarray, table: pa.Table, output: Output) -> DataFrame | None:
        """The steps that write its lists or vectors. `kept` marks the artists of the graph, which `table` holds."""
        index = np.where(self.present, np.cumsum(kept) - 1, -1).astype(np.int32)
        occurrences = self.ingested.occurrences
        count = table.num_rows
        if isinstance(self.source, Edges):
            directed = given.direct_edges(occurrences, self.source, self.translation.to(index), count, self.buckets)
            return given.write_edges(directed, output)
        if self.usage is None:
            return given.write_features(occurrences, self.translation.to(index), count, self.buckets, output)
        return self._link(self.usage, kept, index, table, output)

    def _link(
        self, usage: Usage, kept: np.ndarray, index: np.ndarray, table: pa.Table, output: Output
    ) -> DataFrame | None:
        occurrences = (usage.occurrences * self.present)[kept]
        pairs = (usage.pairs * self.present)[kept]
        recipe = self.config.model.recipe
        weigher = Weigher(
            source=self.source,
            facts=self._facts(usage),
            index=index,
            hashes=table["hash"].to_numpy().view(np.uint64),
            output=output,
            seed=self.config.seed,
            max_context=self.config.graph.max_context,
            writes_terms=self.source.gives == "factors" or (self.source.gives == "terms" and recipe == "paper"),
        )
        measure = measure_of(self.source)
        tiling, work = self._tiling(measure, occurrences, pairs)
        self.notes |= {"tiles": list(tiling.shape), "pairs": int(work.sum())}
        weighed, report, totals = self._weigh_contexts(weigher)
        self._count(report)
        self.files += files_in(report)
        if self.source.gives == "factors":
            return None
        self.notes["thinned"] = pc.sum(report["thinned"]).as_py()

        # Where listeners are capped, a sum is at most the cap for each of them.
        cap = listener_cap(self.source)
        most = cap if math.isfinite(cap) else 1.0
        whole = Whole(self.notes["listeners"] * most, float(usage.listeners.max()) * most)
        allowed = table["allowed"].to_numpy()

        def link_views(frame: DataFrame, measure: Measure, views: list[View], entry_counts: np.ndarray) -> DataFrame:
            tiling, work = self._tiling(measure, entry_counts, pairs)
            graph_k, artist_count = self.config.graph.k, weigher.facts.artists
            linker = Linker(measure, cap, views, graph_k, tiling, totals["total"], allowed, whole, artist_count, output)
            return link(frame, linker, self._tile_tasks(tiling, entry_counts, work), self.job.cores)

        frames = []
        views = stored_views(self.config, self.source)
        training_source = get_training_source(self.config, self.source)
        if training_source != self.source:
            frames.append(link_views(weighed, measure, views, occurrences))
            weighed, _, totals = self._weigh_contexts(replace(weigher, source=training_source))
            views = []
        views += get_cooccurrence_views(self.config, self.source)
        frames.append(link_views(weighed, measure_of(training_source), views, occurrences))
        if has_order_graph(self.config, self.source):
            play_counts = (weigher.facts.rows * self.present)[kept]
            order_views = get_order_views(self.config, self.source)
            frames.append(link_views(sequences(self.contexts, weigher), ORDER, order_views, play_counts))
        if recipe != "none":
            self.files.append(output.write(paths.ARTIST_TOTALS, 0, tabulate_totals(totals)))
        return functools.reduce(DataFrame.union, frames)

    def _weigh_contexts(self, weigher: Weigher) -> tuple[DataFrame, pa.Table, dict[str, np.ndarray]]:
        """Return the weighted contexts, the tasks' report, and the artists' totals."""
        weighed = self.job.cache.keep(weigh_contexts(self.contexts, weigher))
        return weighed, *collect_totals(weighed, len(weigher.hashes), self.is_small)

    def _facts(self, usage: Usage) -> SourceFacts:
        return SourceFacts(
            artists=int(self.present.sum()),
            length=(usage.plays / usage.plays[self.present].mean()).astype(np.float32),
            rows=self.translation.rows(self.ingested.spellings, len(self.present)),
            selected=self._selected_terms(),
            influence=self.influence,
        )

    def summary(self, report: pa.Table) -> Json:
        """For the manifest, from the report of the steps that `write` gave."""
        own = report.filter(pc.field("source") == self.name)
        self._count(own)
        summary = self.ingested.counts.summary() | self.notes | {"artists": int(self.present.sum())}
        if tiles := own["tile"].drop_null().to_pylist():
            spans = [tile["seconds"] for tile in tiles]
            summary |= {
                "shuffled": sum(tile["occurrences"] for tile in tiles),
                "shuffled_bytes": sum(tile["bytes"] for tile in tiles),
                "slowest_tile_seconds": round(max(spans), 2),
                "skew": round(max(spans) / np.mean(spans), 2),
            }
        return summary

    def _count(self, report: pa.Table) -> None:
        self.ingested.counts.dropped.update(dropped_in(report))
        self.ingested.counts.check_used(self.place)

    def _tiling(self, measure: Measure, occurrences: np.ndarray, pairs: np.ndarray) -> tuple[Tiling, np.ndarray]:
        """Also the pairs that this measure visits for each artist."""
        graph = self.config.graph
        if measure.pairing == "window":
            pairs = occurrences * (2 * len(measure.nearness or ()) - 1)
        elif measure.pairing == "profiles":
            self._require_room_for_correlation(occurrences)
            pairs = (occurrences > 0) * (occurrences.sum() // 4)
            graph = graph.model_copy(update={"column_blocks": 1})
        views = stored_views(self.config, self.source) + get_cooccurrence_views(self.config, self.source)
        k = min(len(pairs), max(view.k for view in views))
        return Tiling.plan(occurrences, pairs, k, self.job.cores, graph), pairs

    def _tile_tasks(self, tiling: Tiling, occurrences: np.ndarray, pairs: np.ndarray) -> int:
        """A tile has a task of its own, unless the tiles are many and small."""
        down, across = tiling.shape
        if across == 1:
            return down
        copies = min(occurrences.sum() * (down + across), 2 * pairs.sum())
        return min(down * across, max(down, self.job.cores, math.ceil(copies / BUCKET_ROWS)))

    def _require_room_for_correlation(self, occurrences: np.ndarray) -> None:
        if occurrences.sum() > self.config.graph.task_rows:
            raise InputError(
                f"{self.place}.measure: correlation needs the whole log in each task, and this one has "
                f"{occurrences.sum():,} occurrences. Choose another measure, or raise graph.task_rows."
            )
        work = int(occurrences.sum()) * np.count_nonzero(occurrences)
        if work > CORRELATION_WORK * self.job.cores:
            raise InputError(
                f"{self.place}.measure: correlation would take over an hour on {self.job.cores} cores, since artists "
                f"times occurrences is {work:.1e}. Choose another measure, or raise graph.min_contexts."
            )

    def _selected_terms(self) -> np.ndarray | None:
        if not (count := getattr(self.source, "select", None)):
            return None
        labels = self.job.artists.labels["genre"].dictionary_encode().indices.fill_null(-1)
        terms = select_terms(self.contexts, np.where(self.present, labels, -1), count)
        if not len(terms):
            raise InputError(f"{self.place}.select: no term tells one genre from another. Check the artists' labels.")
        self.notes["selected_terms"] = len(terms)
        return terms
