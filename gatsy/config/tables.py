"""Config of the inputs: where each table is, how it is written, and what its columns mean."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from gatsy.config.fields import Column, ColumnList, Encoding, Locations, Section, Share, listed

# Columns that come from where a file is, not from what it holds.
PATH_COLUMNS = ("_file", "_stem", "_folder")


class Columns(Section):
    """Maps each role to the input's column, or columns."""

    def roles(self) -> dict[str, list[str]]:
        return {role: [to] if isinstance(to, str) else to for role, to in self if to is not None}


class ArtistColumns(Columns):
    artist: Column | None = None
    """The artist's exact id."""
    name: Column | None = None
    """The artist's name. Without `artist`, spellings of one name are one artist."""

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not self.roles().keys() & {"artist", "name", "track"}:
            raise ValueError("map `artist` (an exact id) or `name`")
        return self


class Table(Section):
    path: Locations | None = None
    """A file, folder, glob or list of them, local or `s3://`. Without it, `gatsy.build` takes a frame."""
    files: list[Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(listed)]] = Field(default=[])
    """Which of a folder's files to read: the first of these globs, or lists of globs, that matches any."""
    columns: Columns
    format: Literal["csv", "json", "jsonl", "parquet"] | None = None
    """By default it follows from the file's name and first bytes. `csv` covers every separator."""
    delimiter: Annotated[str, Field(pattern=r"^[\x01-\x7f]{1,16}$")] | None = None
    """By default the comma, tab, semicolon or bar under which the columns are found."""
    header: bool | PositiveInt | list[str] | None = None
    """`false`, the header's line number, or the column names of a file without one."""
    encoding: Encoding = "utf-8"
    """The encoding of text files."""
    quoted: bool = True
    """`false` if a double quote is always an ordinary character."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where the numbers do not show it."""
    max_malformed: Share = 0.01
    """The share of malformed rows past which the run stops."""

    _one_or_several = field_validator("files", mode="before")(listed)

    @property
    def needs_frame(self) -> bool:
        """Whether the config leaves it to the caller of `gatsy.build`."""
        return not self.path and not getattr(self, "table", None)

    @field_validator("delimiter", mode="before")
    @classmethod
    def _spelled_tab(cls, value: Any) -> Any:
        return "\t" if value in ("\\t", "tab") else value

    @field_validator("header", mode="before")
    @classmethod
    def _line_number(cls, value: Any) -> Any:
        return int(value) if isinstance(value, str) and value.isdigit() else value


class ListedColumns(ArtistColumns):
    genre: Column | None = None
    """A genre label."""
    split: Column | None = None
    """`train`, `val` or `test`, for a benchmark on given edges."""


class ArtistList(Table):
    columns: ListedColumns = ListedColumns(artist="artist")


class AliasColumns(Columns):
    alias: Column = "alias"
    """An id or name to give up."""
    artist: Column = "artist"
    """The id or name that takes its place."""


class Aliases(Table):
    columns: AliasColumns = AliasColumns()


class VoteColumns(Columns):
    artist: Column = "artist"
    """The artist's id."""
    tag: Column = "tag"
    """The tag's text."""
    votes: Column | None = None
    """Its votes. By default each row is one."""


class Votes(Table):
    columns: VoteColumns = VoteColumns()


class PairColumns(Columns):
    artist: Column = "artist"
    neighbor: Column = "neighbor"


class Pairs(Table):
    """Similar pairs, for `gatsy evaluate`."""

    columns: PairColumns = PairColumns()


class RankedColumns(Columns):
    artist: Column = "artist"
    rank: Column = "rank"
    neighbor: Column = "neighbor"


class NeighborTable(Table):
    """Another table, for `gatsy evaluate`."""

    columns: RankedColumns = RankedColumns()


class LookupColumns(Columns):
    track: ColumnList
    """The key that the source's `track` holds, in as many columns."""
    artist: Column | None = None
    """The exact id of an artist of that track. Several rows credit several artists."""
    name: Column | None = None
    """That artist's name."""


class Lookup(Table):
    columns: LookupColumns


class DictionaryColumns(Columns):
    term: Column = "term"


class Dictionary(Table):
    """A term on each line."""

    columns: DictionaryColumns = DictionaryColumns()
    header: bool | PositiveInt | list[str] | None = Field(default=["term"])
