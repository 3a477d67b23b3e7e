"""Config of the logs, given edges and features: one class for each kind."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator

from gatsy.config.fields import Column, ColumnList, Duration, Moment, listed, seconds
from gatsy.config.tables import ArtistColumns, Lookup, Table

MOST_FEATURES = 8192
MeasureName = Literal[
    "default",
    "count",
    "cosine",
    "weighted-cosine",
    "conditional",
    "correlation",
    "proximity",
    "proximity-normalized",
    "overlap",
    "popularity-damped",
    "log-cosine",
    "jaccard",
    "pmi",
    "llr",
    "bm25",
]


# What a source becomes: contexts that can be held out, term profiles, given edges, given vectors, or vectors that
# training makes from term profiles.
Gives = Literal["log", "terms", "edges", "features", "factors"]


class BaseSource(Table):
    table: str | None = None
    """A table of Spark's catalog (Hive, Iceberg, Delta), in place of `path`."""
    preset: str | None = None
    """A known layout, which supplies `columns` and the format's options."""
    weight: PositiveFloat = 1.0
    """This source's weight among the sources."""
    where: str | None = None
    """A Spark SQL condition on the input's columns. Other rows are counted out."""
    split: Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(listed)] | None = None
    """The text that separates several artists in one cell, or a list of such."""
    lookup: Lookup | None = None
    """A table that gives the artists of each `track`."""

    @model_validator(mode="after")
    def _is_in_one_place(self) -> Self:
        if self.path and self.table:
            raise ValueError("give either a `path` or a `table`")
        return self

    @model_validator(mode="after")
    def _names_its_artists(self) -> Self:
        roles = self.columns.roles().keys()
        if self.lookup is None and not roles & {"artist", "name"} and getattr(self, "method", "") != "mentions":
            raise ValueError("map `artist` or `name`, or add a `lookup` from tracks to artists")
        if self.lookup and "track" not in roles:
            raise ValueError("a `lookup` needs `columns.track`")
        if self.lookup and len(self.lookup.columns.track) != len(self.columns.roles()["track"]):
            raise ValueError("`columns.track` and `lookup.columns.track` need as many columns as each other")
        if self.lookup and not self.lookup.columns.roles().keys() & {"artist", "name"}:
            raise ValueError("map `artist` or `name` in `lookup.columns`")
        return self

    @property
    def by_name(self) -> bool:
        return "artist" not in (self.lookup or self).columns.roles()

    @property
    def gives(self) -> Gives:
        return "log"

    @property
    def is_log(self) -> bool:
        return self.gives == "log"


class CreditColumns(ArtistColumns):
    track: ColumnList | None = None
    """The track: the key into `lookup`, in one column or several."""


class Log(BaseSource):
    measure: MeasureName = "default"
    """How shared contexts become a score."""

    @property
    def by_proximity(self) -> bool:
        return self.measure.startswith("proximity")


class CollectionColumns(CreditColumns):
    context: ColumnList
    """The column or columns that identify a context."""
    weight: Column | None = None
    """How often the artist was played."""


class Collections(Log):
    kind: Literal["collections"]
    columns: CollectionColumns

    @model_validator(mode="after")
    def _needs_no_order(self) -> Self:
        if self.by_proximity:
            raise ValueError(f"the measure {self.measure} needs an order: use the kind `playlists` or `listens`")
        return self


class PlaylistColumns(CollectionColumns):
    position: Column | None = None
    """A number or time that orders the playlist. By default, the order of the rows."""


class OrderedLog(Log):
    time_format: str | None = None
    """`day-first`, `month-first`, `year-first`, `relative` or a `strptime` pattern, where the times do not show it."""

    @field_validator("time_format")
    @classmethod
    def _is_a_format(cls, value: str | None) -> str | None:
        if value not in (None, "day-first", "month-first", "year-first", "relative") and "%" not in str(value):
            raise ValueError("use day-first, month-first, year-first, relative, or a pattern such as %d/%m/%Y %H:%M")
        return value


class Playlists(OrderedLog):
    kind: Literal["playlists"]
    columns: PlaylistColumns

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.table and self.columns.position is None:
            raise ValueError("a catalog table has no row order: map `columns.position`, or use kind `collections`")
        return self


class ListenColumns(CreditColumns):
    user: ColumnList | None = None
    """The listener. Without it the log is one listener or station."""
    time: ColumnList
    """When the play happened. Several columns, such as a day and a clock, are joined by spaces."""
    played_ms: Column | None = None
    """How long it played, in milliseconds."""
    played_seconds: Column | None = None
    """How long it played, in seconds."""


class Listens(OrderedLog):
    kind: Literal["listens"]
    columns: ListenColumns
    gap: Duration = "30m"
    """A longer time between two plays starts a new session."""
    time_marks: Literal["start", "end"] | None = None
    """Which end of a play `time` is. With it and a played time, `gap` measures the silence between two plays."""
    min_played: Duration = "30s"
    """Shorter plays are counted out."""
    listener_cap: PositiveFloat = 1.0
    """The most that one listener adds to a pair's sum."""
    since: Moment | None = None
    """The first date or time to use, or an age such as `90d` before `--as-of`."""
    until: Moment | None = None
    """The last date to use, or the time or age to stop at."""
    partition: str | None = None
    """A date partition (`dt` for folders named `dt=2026-03-31`) by which files out of range are skipped."""
    half_life: Duration | None = None
    """The age at which a session counts half."""

    @model_validator(mode="after")
    def _can_be_dated(self) -> Self:
        if self.time_format == "relative" and (self.since or self.until or self.half_life or self.partition):
            raise ValueError("relative times have no date, which `since`, `until`, `half_life` and `partition` need")
        if self.half_life and not seconds(self.half_life):
            raise ValueError("`half_life` must be longer than zero")
        return self


class EdgeColumns(ArtistColumns):
    neighbor: Column
    """The other artist: an id if `artist` is mapped, else a name."""
    neighbor_name: Column | None = None
    """The other artist's name, where `neighbor` is an id."""
    weight: Column | None = None
    """How similar the two are; with a `measure`, the pages that name both."""
    pages: ColumnList | None = None
    """With a `measure`, two columns: the pages that name the artist, and those that name the neighbor."""


class Edges(BaseSource):
    kind: Literal["edges"]
    columns: EdgeColumns
    directed: bool = False
    """Whether a row says nothing about the reverse pair."""
    measure: Literal["conditional", "overlap"] | None = None
    """For a table of page counts: the survey's equation 9 or 8."""

    @model_validator(mode="after")
    def _has_its_counts(self) -> Self:
        counted = self.measure and self.columns.weight and len(self.columns.pages or []) == 2
        if (self.measure or self.columns.pages) and not counted:
            raise ValueError("page counts need a `measure`, `columns.weight` and two `columns.pages`")
        return self

    @property
    def gives(self) -> Gives:
        return "edges"


class FeatureColumns(CreditColumns):
    values: ColumnList
    """Up to 8,192 numeric columns, or one column of vectors."""

    @model_validator(mode="after")
    def _are_not_too_many(self) -> Self:
        if len(self.values) > MOST_FEATURES:
            raise ValueError(
                f"`values` has {len(self.values):,} columns, and the limit is {MOST_FEATURES:,}. "
                "Put them in one column of vectors"
            )
        return self


class Features(BaseSource):
    kind: Literal["features"]
    columns: FeatureColumns

    @property
    def gives(self) -> Gives:
        return "features"
