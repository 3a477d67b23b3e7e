"""The config's top level."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from gatsy.config.fields import Duration, Location, Pattern, Section, Share, bare_path
from gatsy.config.sources import Collections, Edges, Features, Listens, Playlists
from gatsy.config.tables import Aliases, ArtistList, Table, Votes
from gatsy.config.texts import Documents, Tags

Source = Annotated[Collections | Playlists | Listens | Tags | Documents | Edges | Features, Field(discriminator="kind")]


class Block(Section):
    artists: list[str] = Field(default=[])
    """Ids, or names in any spelling."""
    patterns: list[Pattern] = Field(default=[])
    """Regular expressions, searched for in names (or ids without one) regardless of case."""
    placeholders: bool = True
    """Also drop Various Artists, `[unknown]`, the tag Unknown and their like."""


class Names(Section):
    apart: list[Annotated[list[str], Field(min_length=2)]] = Field(default=[])
    """Groups of names that are different artists, however alike they are spelled."""
    whole: list[str] = Field(default=[])
    """Names of one artist each, which no separator and no "feat." cuts."""


class GraphConfig(Section):
    k: PositiveInt = 50
    """Edges kept per artist and log."""
    min_contexts: PositiveInt = 2
    """An artist in fewer contexts (for listens, with fewer listeners) is left out of that log."""
    min_listeners: PositiveInt = 5
    """An artist with fewer listeners is left out of `collections`, and of `listens` that have a `user`."""
    max_context: Annotated[int, Field(ge=2)] = 2000
    """A context with more artists is thinned to this many."""
    task_rows: PositiveInt = 30_000_000
    """The most occurrences that a tile's columns hold; a task needs about 60 bytes for each."""
    row_blocks: PositiveInt | None = None
    """The row blocks of the artists x artists matrix. By default they follow from the cores and the log."""
    column_blocks: PositiveInt | None = None
    """Its column blocks. By default they follow from `task_rows`."""


class ModelConfig(Section):
    recipe: Literal["default", "paper", "none"] = "default"
    """`paper` is GATSY as published. `none` trains nothing and publishes the graph's own neighbors."""
    encoder: Literal["gat", "fc", "sage", "sage-bn", "gcn", "gin"] = "gat"
    """With `recipe: paper`, its network or one of its baselines."""
    genre_loss: bool = False
    """With `recipe: paper`, add the genre head's loss to the triplet loss."""
    warm_start: bool = False
    """Start from the live run's embeddings or, with `recipe: paper`, its weights."""
    steps: PositiveInt | None = None
    """Training steps; `recipe: paper` may stop sooner. By default, the recipe's own budget."""
    batch: PositiveInt | None = None
    """With `recipe: paper`, anchors a step over all ranks (512). A default step covers every artist."""
    fanout: PositiveInt = 25
    """Neighbors sampled per artist and layer."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU where there is one, or follows `GATSY_DEVICE`."""

    @model_validator(mode="after")
    def _fits_the_recipe(self) -> Self:
        if self.recipe != "paper" and (self.encoder != "gat" or self.genre_loss):
            raise ValueError("`encoder` and `genre_loss` need `recipe: paper`")
        return self


class Genres(Section):
    votes: Votes
    """Tags with their votes, from which artists without a `genre` get one."""
    top: PositiveInt = 25
    """The commonest tags, which become the genres."""
    mapper: str | None = None
    """A sentence-transformers model, by name or folder, that maps rarer tags to genres (extra `genres`)."""


class NeighborsConfig(Section):
    k: Annotated[int, Field(ge=1, le=32767)] = 100
    """Neighbors published per artist."""
    min_confidence: Share = 0.0
    """Neighbors with a lower `confidence` are not published."""
    only: Annotated[ArtistList, BeforeValidator(bare_path)] | None = None
    """A file with a column `artist`: only these may be neighbors."""


class Gates(Section):
    max_lost_artists: Share = 0.2
    """The share of the live run's artists that a run may lack."""
    max_volume_drop: Share = 0.35
    """The share by which an input's rows, contexts or listeners may fall."""
    max_day_drop: Share = 0.5
    """The share by which the rows, sessions or listeners of one day of listens may fall."""
    max_lost_names: Share = 0.2
    """The share by which the artists that have a name may fall."""
    max_overlap_drop: Share = 0.5
    """The share by which the top tens that stay may fall short of a usual night's."""
    max_quality_drop: Share = 0.15
    """The share by which held-out nDCG@200 may fall."""
    max_lag_days: Annotated[int, Field(ge=0, le=36500)] = 1
    """How many days before `--as-of` the newest listen may be."""


class Network(Section):
    max_edges: NonNegativeInt = 0
    """`gatsy run` computes network statistics only for graphs up to this size, such as 2000000."""
    wait: Duration = "60s"
    """How long `gatsy run` waits for network statistics once the run is published."""


class Config(Section):
    store: Location
    """A folder or `s3://` address. Relative paths start at the config file."""
    sources: Annotated[dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Source], Field(min_length=1)]
    """The inputs, under names of your choosing."""
    artists: ArtistList | None = None
    """Display names, genre labels, a benchmark's split."""
    aliases: Annotated[Aliases, BeforeValidator(bare_path)] | None = None
    """Ids and names that stand for another artist."""
    genres: Genres | None = None
    names: Names = Names()
    block: Block = Block()
    """Artists to drop from every source."""
    graph: GraphConfig = GraphConfig()
    model: ModelConfig = ModelConfig()
    neighbors: NeighborsConfig = NeighborsConfig()
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0
    """Seeds the held-out parts and the model."""
    gates: Gates = Field(default=Gates(), exclude=True)
    network: Network = Field(default=Network(), exclude=True)
    spark: dict[str, str] = Field(default={}, exclude=True)
    """Settings of a local Spark, such as `spark.driver.memory: 8g`. They are not stored with a run."""

    @model_validator(mode="after")
    def _has_genres_to_learn(self) -> Self:
        has_labels = self.artists and self.artists.columns.genre
        if self.model.genre_loss and not (self.genres or has_labels):
            raise ValueError("`model.genre_loss` needs labels: map `artists.columns.genre`, or give `genres.votes`")
        for name, source in self.sources.items():
            if getattr(source, "select", None) and not has_labels:
                raise ValueError(f"`sources.{name}.select` needs labels: map `artists.columns.genre`")
        return self

    @model_validator(mode="after")
    def _has_a_confidence(self) -> Self:
        if self.neighbors.min_confidence and self.model.recipe == "none":
            raise ValueError("`neighbors.min_confidence` needs a trained recipe: `recipe: none` has no confidence")
        return self

    def tables(self) -> dict[str, Table]:
        """Every input, by its place in the config."""
        found: dict[str, Table | None] = {
            "artists": self.artists,
            "aliases": self.aliases,
            "genres.votes": self.genres.votes if self.genres else None,
            "neighbors.only": self.neighbors.only,
        }
        for name, source in self.sources.items():
            found |= {f"sources.{name}": source, f"sources.{name}.lookup": source.lookup}
            found[f"sources.{name}.dictionary"] = getattr(source, "dictionary", None)
        return {place: table for place, table in found.items() if table}
