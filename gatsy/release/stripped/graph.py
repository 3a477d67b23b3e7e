"""Which of a stored run's artists and edges stay."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from gatsy.config import Config
from gatsy.config.privacy import pair_floor
from gatsy.store import paths
from gatsy.store.base import Json, Store
from gatsy.store.lists import linked_edges
from gatsy.store.runs import unprotected_sources
from gatsy.store.tables import read_parts, read_table


@dataclass(frozen=True)
class StrippedGraph:
    """Arrays are by the original's index, and the tables that it gives by the copy's."""

    store: Store
    original: Json
    """The run's manifest."""
    min_listeners: int

    @cached_property
    def config(self) -> Config:
        return Config.model_validate(self.original["config"])

    @cached_property
    def artists(self) -> pa.Table:
        return read_table(self.store, self.original["files"], paths.ARTISTS)

    @cached_property
    def rare(self) -> dict[str, np.ndarray]:
        """For each source of listeners, the artists that it has and must lose."""
        counts = {name: self.artists[f"contexts.{name}"].to_numpy() for name in unprotected_sources(self.original)}
        fewest = max(self.min_listeners, self.config.graph.min_contexts)
        return {name: (listeners > 0) & (listeners < fewest) for name, listeners in counts.items()}

    @cached_property
    def withheld(self) -> np.ndarray:
        """Who is rare in some source."""
        return np.logical_or.reduce(list(self.rare.values()))

    @cached_property
    def kept(self) -> np.ndarray:
        """Who stays in the graph: only a rare artist that no other source has goes."""
        kept = np.logical_or.reduce([~self.withheld, *map(self.present, self.config.sources)])
        if "split" in self.artists.column_names:
            kept |= self.artists["split"].is_valid().to_numpy()
        return kept

    @cached_property
    def index(self) -> np.ndarray:
        """Each artist's index in the copy, or -1."""
        return np.where(self.kept, np.cumsum(self.kept) - 1, -1).astype(np.int32)

    def present(self, name: str) -> np.ndarray:
        """Who stays in the source."""
        if f"contexts.{name}" in self.artists.column_names:
            fewest = self.config.graph.min_contexts if self.config.sources[name].is_log else 1
            return (self.artists[f"contexts.{name}"].to_numpy() >= fewest) & ~self.rare.get(name, np.False_)

        present = np.zeros(self.artists.num_rows, bool)
        for folder, column in ((paths.EDGES, "artist"), (paths.EDGES, "neighbor"), (paths.FEATURES, "artist")):
            for part in self.parts(paths.of_source(folder, name), [column]):
                present[part[column].to_numpy()] = True
        return present

    def parts(self, folder: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """As the original has them."""
        return read_parts(self.store, self.original["files"], folder, columns)

    def edges(self, folder: str, name: str) -> Iterator[pa.Table]:
        """A source's parts, in graph/edges or graph/allowed."""
        for part in self.parts(paths.of_source(folder, name)):
            if name in self.rare:
                artist, neighbor = (part[end].to_numpy() for end in ("artist", "neighbor"))
                is_common = part["shared"].to_numpy() >= pair_floor(self.config.sources[name], self.min_listeners)
                part = part.filter(is_common & ~self.rare[name][artist] & ~self.rare[name][neighbor])
            yield self.renumbered(part, "artist", "neighbor")

    def renumbered(self, table: pa.Table, *columns: str) -> pa.Table:
        """The rows whose `columns` are all indexes of artists that stay."""
        table = table.filter(np.logical_and.reduce([self.kept[table[column].to_numpy()] for column in columns]))
        for column in columns:
            table = with_column(table, column, self.index[table[column].to_numpy()])
        return table

    def degrees(self) -> np.ndarray:
        """By the copy's index, in the fused and undirected graph."""
        pairs = [np.zeros(0, np.int64)]
        for name, source in self.config.sources.items():
            for part in self.edges(paths.EDGES, name):
                artist, neighbor, _ = linked_edges(part, source.kind, self.config.graph.k)
                pairs.append(np.minimum(artist, neighbor).astype(np.int64) << 32 | np.maximum(artist, neighbor))
        distinct = np.unique(np.concatenate(pairs))
        return np.bincount(np.concatenate([distinct >> 32, distinct & 0xFFFFFFFF]), minlength=int(self.kept.sum()))


def with_column(table: pa.Table, name: str, values: np.ndarray) -> pa.Table:
    field = table.schema.field(name)
    return table.set_column(table.schema.get_field_index(name), field, pa.array(values).cast(field.type))
